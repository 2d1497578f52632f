"""The `interpreter` backend: the evaluator, behind the same hook as any other backend."""

from __future__ import annotations

import numpy as np

from pyxla import native
from pyxla.formulas.compound import COMPOUND_OPS, write_out
from pyxla.interpreter.evaluation import Evaluator, leaves, nest, run
from pyxla.interpreter.host import expander, host_function
from pyxla.interpreter.numbers import Array
from pyxla.interpreter.runnable import require_runnable
from pyxla.ir import Module, ops
from pyxla.ir.irregular import regularize
from pyxla.plugin import Backend, Program, hookimpl


def interpret(module: Module, *, threads: int | None = None) -> Program:
    """A program that evaluates the module as written. It starts no thread, whatever `threads` allows."""
    module = regularize(module)
    require_runnable(module)
    evaluator = Evaluator(module)
    for computation in module.computations:  # so that what cannot run is refused now, not in the middle of a run
        for instruction in computation.instructions:
            if isinstance(instruction.op, COMPOUND_OPS):
                evaluator.expansion(instruction, write_out)
            elif isinstance(instruction.op, ops.CustomCall):
                if expand := expander(instruction.op):
                    evaluator.expansion(instruction, expand)
                else:
                    host_function(module, instruction)
    result_bytes = module.entry.root.shape.without_layout().byte_size

    def program(*arrays: Array) -> list[Array]:
        native.require_memory(result_bytes, f"the result of {module.name}")
        given = map(np.asarray, arrays)
        result = run(evaluator, module.entry, [nest(each.shape, given) for each in module.entry.parameters])
        # The result may be a view that takes no memory yet, and the run has used some.
        native.require_memory(result_bytes, f"the result of {module.name}")
        return [np.array(leaf, order="C") for leaf in leaves(result)]

    return program


@hookimpl
def pyxla_backends() -> list[Backend]:
    return [Backend("interpreter", interpret)]
