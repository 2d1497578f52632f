"""The NumPy meaning of every operation: the `interpreter` backend, and the constant folder's arithmetic.

It runs a module as written and uses no pass, so that it can judge the compiled backend.
"""

# Importing a family of operations registers its rules.
from pyxla.interpreter import contractions, control, elementwise, indexing, movement, numerical, reductions  # noqa: F401
from pyxla.interpreter.evaluation import Value, evaluate, evaluate_instruction
from pyxla.interpreter.host import call_on_host
from pyxla.interpreter.runnable import require_runnable
from pyxla.ir.ops.control import HOST_CALLBACK

__all__ = ["HOST_CALLBACK", "Value", "call_on_host", "evaluate", "evaluate_instruction", "require_runnable"]
