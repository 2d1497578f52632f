"""Makes argmax and argmin independent of the order in which their terms are combined."""

from __future__ import annotations

from dataclasses import replace

from pyxla.analysis.argmax import argmax_direction, orders_nans
from pyxla.ir import Builder, Instruction, ops


def expand_argmax(build: Builder, reduce: Instruction) -> Instruction | None:
    """Of two NaNs, JAX's reducer keeps the left one. That is the first only where terms are taken in order."""
    op = reduce.op
    assert isinstance(op, ops.Reduce)
    if not reduce.operands[0].shape.element_type.is_float or not (direction := argmax_direction(reduce)):
        return None
    if orders_nans(op.reducer):
        return None

    def better(inner: Builder, x: Instruction, i: Instruction, y: Instruction, j: Instruction) -> Instruction:
        is_nan, is_earlier = inner.compare(x, "NE", x), inner.compare(i, "LE", j)
        beats = inner.or_(inner.compare(x, direction, y), inner.and_(is_nan, inner.compare(y, "EQ", y)))
        stays = inner.or_(beats, inner.and_(is_earlier, inner.or_(is_nan, inner.compare(x, "EQ", y))))
        return inner.pack([inner.select(stays, x, y), inner.select(stays, i, j)])

    reducer = build.computation(op.reducer.name, [each.shape for each in op.reducer.parameters], better)
    return build.emit(replace(op, reducer=reducer), *reduce.operands)
