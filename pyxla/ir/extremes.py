"""Recognises argmax and argmin, which arrive as a reduction of values and positions with a reducer of many steps."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pyxla.ir import ops
from pyxla.ir.instruction import Computation, Instruction
from pyxla.ir.patterns import uniform_value

_STEPS: dict[str, Callable[..., Any]] = {
    **{name.upper(): getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "and": operator.and_,
    "or": operator.or_,
    "select": lambda condition, on_true, on_false: on_true if condition else on_false,
    "tuple": lambda *elements: elements,
}


def first_extreme(reduce: Instruction) -> str | None:
    """GT if the reduction gives the first greatest value and its position, LT for the first least; NaN wins in both."""
    op = reduce.op
    if not isinstance(op, ops.Reduce) or len(reduce.operands) != 4 or len(op.dimensions) != 1:
        return None
    if uniform_value(reduce.operands[3]) != 0 or not _counts_along(reduce.operands[1], op.dimensions[0]):
        return None
    return next((direction for direction in ("GT", "LT") if _keeps_first(op.reducer, _STEPS[direction])), None)


def _counts_along(positions: Instruction, axis: int) -> bool:
    if isinstance(positions.op, ops.Broadcast) and positions.op.dimensions == (axis,):
        positions, axis = positions.operands[0], 0
    kind, sizes = positions.shape.element_type, positions.shape.dimensions
    if not kind.is_integer or sizes[axis] > np.iinfo(kind.dtype).max:
        return False
    if isinstance(positions.op, ops.Constant) and positions.op.literal:
        return bool((np.moveaxis(positions.op.literal.view(), axis, -1) == np.arange(sizes[axis])).all())
    return positions.op == ops.Iota(axis)


def _keeps_first(reducer: Computation, beats: Callable[[float, float], bool]) -> bool:
    """A reducer that only compares and selects can tell no more cases apart than these, so trying them proves it."""
    samples = [1.0, 2.0, math.nan][: 3 if reducer.parameters[0].shape.element_type.is_float else 2]
    for old, new, later in itertools.product(samples, samples, (7, 8)):
        takes_new = not math.isnan(old) and (math.isnan(new) or beats(new, old))
        if repr(_outcome(reducer, old, 7, new, later)) != repr((new, later) if takes_new else (old, 7)):
            return False
    return True


def orders_nans(reducer: Computation) -> bool:
    """Whether the reducer of a `first_extreme` finds the earlier of two NaNs even if it is given the later first."""
    return repr(_outcome(reducer, math.nan, 8, math.nan, 7)) == repr((math.nan, 7))


def _outcome(reducer: Computation, *arguments: float) -> object:
    """None unless it only compares values with values and positions with positions, and selects."""
    values = dict[Instruction, Any](zip(reducer.parameters, arguments, strict=True))
    sides = {each: number % 2 for number, each in enumerate(reducer.parameters)}
    for each in reducer.instructions:
        name = each.op.direction if isinstance(each.op, ops.Compare) else each.opcode
        if isinstance(each.op, ops.Compare) and {sides.get(x, -1) for x in each.operands} not in ({0}, {1}):
            return None
        if each not in values:
            if name not in _STEPS:
                return None
            values[each] = _STEPS[name](*map(values.__getitem__, each.operands))
    return values[reducer.root]
