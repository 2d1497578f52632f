"""The NumPy meaning of every operation: the `interpreter` backend, and the constant folder's arithmetic.

It runs a module as written and uses no pass, so that it can judge the compiled backend.
"""

# Importing a family of operations registers its rules.
from pyxla.evaluator import contractions, control, elementwise, indexing, movement, numerical, reductions  # noqa: F401
from pyxla.evaluator.host import call_on_host
from pyxla.evaluator.machine import Value, evaluate, evaluate_instruction
from pyxla.evaluator.runnable import require_runnable
from pyxla.ir.ops.control import HOST_CALLBACK

__all__ = ["HOST_CALLBACK", "Value", "call_on_host", "evaluate", "evaluate_instruction", "require_runnable"]
