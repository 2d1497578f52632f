"""Recognises argmax and argmin, once, and makes them independent of the order in which their terms are combined.

reduce(x, iota, -inf, 0), to_apply=nine_comparisons     =>     reduce(x, iota, -inf, 0), selects=GT, to_apply=...
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from pyxla.analysis.patterns import COMPARISONS, uniform_value
from pyxla.ir import Builder, Computation, Instruction, ops
from pyxla.ir.element_type import integer_range

_EARLIER, _LATER = 7, 8  # two positions, unlike any of the sample values


def expand_argmax(build: Builder, reduce: Instruction) -> Instruction | None:
    """Of two NaNs, JAX's reducer keeps the left one. That is the first only where terms are taken in order."""
    op = reduce.op
    assert isinstance(op, ops.Reduce)
    direction = _direction(reduce) or ""
    if not direction or not reduce.operands[0].shape.element_type.is_float or _orders_nans(op.reducer):
        return None if op.selects == direction else build.emit(replace(op, selects=direction), *reduce.operands)

    def better(inner: Builder, x: Instruction, i: Instruction, y: Instruction, j: Instruction) -> Instruction:
        is_nan, is_earlier = inner.compare(x, "NE", x), inner.compare(i, "LE", j)
        beats = inner.or_(inner.compare(x, direction, y), inner.and_(is_nan, inner.compare(y, "EQ", y)))
        stays = inner.or_(beats, inner.and_(is_earlier, inner.or_(is_nan, inner.compare(x, "EQ", y))))
        return inner.pack([inner.select(stays, x, y), inner.select(stays, i, j)])

    reducer = build.computation(op.reducer.name, [each.shape for each in op.reducer.parameters], better)
    return build.emit(replace(op, reducer=reducer, selects=direction), *reduce.operands)


def _direction(reduce: Instruction) -> str | None:
    """GT if the reduction gives the first greatest value and its position, LT for the first least; NaN wins in both."""
    op = reduce.op
    if not isinstance(op, ops.Reduce) or len(reduce.operands) != 4 or len(op.dimensions) != 1:
        return None
    if uniform_value(reduce.operands[3]) != 0 or not _counts_along(reduce.operands[1], op.dimensions[0]):
        return None
    return next((direction for direction in ("GT", "LT") if _keeps_first(op.reducer, direction)), None)


def _counts_along(positions: Instruction, axis: int) -> bool:
    if isinstance(positions.op, ops.Broadcast) and positions.op.dimensions == (axis,):
        positions, axis = positions.operands[0], 0
    dtype, sizes = positions.shape.element_type, positions.shape.dimensions
    if not dtype.is_integer or sizes[axis] > integer_range(dtype)[1]:
        return False
    if isinstance(positions.op, ops.Constant) and positions.op.literal:
        return bool((np.moveaxis(positions.op.literal.view(), axis, -1) == np.arange(sizes[axis])).all())
    return positions.op == ops.Iota(axis)


def _keeps_first(reducer: Computation, direction: str) -> bool:
    """A reducer that only compares and selects can tell no more cases apart than these, so trying them proves it."""
    samples = [1.0, 2.0, math.nan] if reducer.parameters[0].shape.element_type.is_float else [1.0, 2.0]
    for old, new, position in itertools.product(samples, samples, (_EARLIER, _LATER)):
        takes_new = not math.isnan(old) and (math.isnan(new) or COMPARISONS[direction](new, old))
        if not _gives(reducer, (old, _EARLIER, new, position), (new, position) if takes_new else (old, _EARLIER)):
            return False
    return True


def _orders_nans(reducer: Computation) -> bool:
    """Whether an argmax's reducer finds the earlier of two NaNs even if it is given the later first."""
    return _gives(reducer, (math.nan, _LATER, math.nan, _EARLIER), (math.nan, _EARLIER))


def _gives(reducer: Computation, arguments: tuple[float, ...], expected: tuple[float, int]) -> bool:
    """False also if it does more than compare values with values and positions with positions, and select by that."""
    known = dict[Instruction, Any](zip(reducer.parameters, arguments, strict=True))
    values, positions = set(reducer.parameters[0::2]), set(reducer.parameters[1::2])
    for each in reducer.instructions:
        match each.op, [known[operand] for operand in each.operands]:
            case ops.Parameter(), _:
                pass
            case ops.Compare(direction, ""), [x, y] if set(each.operands) <= values or set(each.operands) <= positions:
                known[each] = COMPARISONS[direction](x, y)
            case ops.Elementwise("and"), [bool(x), bool(y)]:
                known[each] = x and y
            case ops.Elementwise("or"), [bool(x), bool(y)]:
                known[each] = x or y
            case ops.Select(), [bool(condition), on_true, on_false]:
                known[each] = on_true if condition else on_false
            case ops.Tuple(), elements:
                known[each] = tuple(elements)
            case _:
                return False
    return repr(known[reducer.root]) == repr(expected)  # as text, NaN equals NaN
