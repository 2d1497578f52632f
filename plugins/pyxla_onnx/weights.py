"""Weights that a rule wants in another order are rearranged while loading, and not at each call."""

from __future__ import annotations

import numpy as np

from pyxla.plugin import ops
from pyxla_tensors.tensor import Array, Tensor

_MOVES = ops.Transpose | ops.Reshape | ops.Reverse | ops.Slice | ops.Concatenate
_MOST_MOVES, _MOST_ELEMENTS = 8, 2**31


def stored(x: Tensor, moves: int = _MOST_MOVES) -> Array | None:
    """The value of a constant of any size, also after its elements were moved. Mostly that is a view."""
    op = x.instruction.op
    if isinstance(op, ops.Constant) and op.literal is not None:
        return op.literal.view()
    if not isinstance(op, _MOVES) or not moves or not 0 < x.size <= _MOST_ELEMENTS:
        return None
    sources = []
    for operand in x.instruction.operands:
        if (source := stored(x.wrap(operand), moves - 1)) is None:
            return None
        sources.append(source)
    source = sources[0]
    match op:
        case ops.Concatenate(axis):
            return np.concatenate(sources, axis)
        case ops.Transpose(order):
            return source.transpose(order)
        case ops.Reverse(axes):
            return source[tuple(slice(None, None, -1 if d in axes else 1) for d in range(x.rank))]
        case ops.Slice(ranges):
            return source[tuple(slice(*each) for each in ranges)]
    return source.reshape(x.shape)


def rearranged(x: Tensor) -> Tensor:
    """x as a constant of its own, if it is one with its elements moved."""
    if isinstance(x.instruction.op, ops.Constant) or (value := stored(x)) is None:
        return x
    return Tensor.constant(x.build, value)
