"""Custom calls that run as Python: host callbacks, and the `evaluate` form that a plugin gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyxla import registry
from pyxla.errors import Error, ExecutionError, UnsupportedError
from pyxla.interpreter.numbers import Array
from pyxla.ir import Instruction, Module, Rule, ops
from pyxla.ir.ops.control import HOST_CALLBACK


def expander(op: ops.CustomCall) -> Rule | None:
    """The expansion of a custom call, if it has one and no NumPy form."""
    meaning = None if op.target == HOST_CALLBACK else registry.custom_call(op.target)
    return meaning.expand if meaning and not meaning.evaluate else None


def host_function(module: Module | None, instruction: Instruction) -> Callable[..., Sequence[Any]]:
    """The function from the leaves of a custom call's operands to those of its result."""
    op = instruction.op
    assert isinstance(op, ops.CustomCall)
    if op.target == HOST_CALLBACK:
        callbacks = module.callbacks if module else ()
        if op.config not in map(str, range(len(callbacks))):
            raise UnsupportedError(
                f"{instruction.place}: this host callback calls a Python function that the module does not hold;"
                " a file cannot carry one, so run the function through pyxla.jit"
            )
        return callbacks[int(op.config)]
    meaning = registry.custom_call(op.target)
    if meaning is None or meaning.evaluate is None:
        raise UnsupportedError(f"{instruction.place}: no plugin gives the custom call {op.target!r} a NumPy form")
    return functools.partial(meaning.evaluate, instruction)


def call_on_host(module: Module | None, instruction: Instruction, leaves: Sequence[Array]) -> list[Array]:
    """Run a custom call in Python, and give its result's leaves. The function gets copies, and so may keep them."""
    function, op = host_function(module, instruction), instruction.op
    assert isinstance(op, ops.CustomCall)
    what = "the host callback" if op.target == HOST_CALLBACK else f"the custom call {op.target!r}"
    try:
        results = [np.array(each, order="C") for each in function(*[np.array(leaf, order="C") for leaf in leaves])]
    except Exception as error:
        if isinstance(error, Error) and op.target != HOST_CALLBACK:
            raise
        raise ExecutionError(f"{instruction.place}: {what} raised {type(error).__name__}: {error}") from error
    shapes = [leaf for _, leaf in instruction.shape.leaves()]
    if len(results) != len(shapes):
        raise ExecutionError(f"{instruction.place}: {what} gave {len(results)} results, but must give {len(shapes)}")
    for number, (result, shape) in enumerate(zip(results, shapes, strict=True)):
        if not shape.is_array:
            results[number] = np.zeros(0, bool)
        elif (result.dtype, result.shape) != (shape.element_type.dtype, shape.dimensions):
            raise ExecutionError(
                f"{instruction.place}: result {number} of {what} is {result.dtype}{list(result.shape)},"
                f" but must be {shape.without_layout()}"
            )
    return results
