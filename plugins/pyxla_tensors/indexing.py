"""Gathers, scatters and cumulative reductions. A gather clamps a stray index, and a scatter drops it."""

from __future__ import annotations

import numpy as np

from pyxla import Builder, Shape
from pyxla.plugin import Instruction, ops
from pyxla_tensors.tensor import Tensor, neutral


def gather(x: Tensor, indices: Tensor, axis: int, batch: int = 0) -> Tensor:
    """The slices of x at `indices` along one axis. The first `batch` dimensions of both run together."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    shape = (*before, *indices.shape[batch:], *after)
    if not x.size or not indices.size:
        return x.full(0, shape)
    if not indices.rank:
        starts = [indices.instruction if d == axis else 0 for d in range(x.rank)]
        return x.wrap(x.build.dynamic_slice(x.instruction, starts, (*before, 1, *after))).reshape(shape)
    windows = (*range(batch, axis), *range(len(shape) - len(after), len(shape)))
    sizes, batching = (*[1] * batch, *before[batch:], 1, *after), tuple(range(batch))
    return x.emit(ops.Gather(windows, (axis,), (axis,), indices.rank, sizes, batching, batching), x, indices)


def gather_nd(x: Tensor, indices: Tensor, batch: int = 0) -> Tensor:
    """The slices of x at `indices`, whose last dimension runs along one index. `batch` is as for `gather`."""
    outer, end = indices.shape[:-1], batch + indices.shape[-1]
    if not x.size or not indices.size:
        return x.full(0, (*outer, *x.shape[end:]))
    indexed, batching = tuple(range(batch, end)), tuple(range(batch))
    windows, sizes = tuple(range(len(outer), len(outer) + x.rank - end)), (*[1] * end, *x.shape[end:])
    return x.emit(ops.Gather(windows, indexed, indexed, len(outer), sizes, batching, batching), x, indices)


def scatter(x: Tensor, indices: Tensor, updates: Tensor, function: str = "") -> Tensor:
    """x with slices replaced by `updates`, or combined with them. The last dimension of `indices` is one index."""
    depth = indices.shape[-1]
    shape = (*indices.shape[:-1], *x.shape[depth:])
    updates = updates.reshape(shape) if updates.rank else updates.broadcast_to(shape)
    if not x.size or not updates.size:
        return x
    if function:
        combine = x.build.reducer(function, x.dtype)
    else:
        combine = x.build.computation("replace", [Shape(x.dtype)] * 2, lambda build, old, new: new)
    indexed, windows = tuple(range(depth)), tuple(range(indices.rank - 1, len(shape)))
    return x.emit(ops.Scatter(combine, windows, indexed, indexed, indices.rank - 1), x, indices, updates)


def reverse_sequences(x: Tensor, lengths: Tensor, along: int, batch: int) -> Tensor:
    """x with the first `lengths[i]` steps of each sequence i in reverse."""
    order = [batch, along, *(d for d in range(x.rank) if d not in (batch, along))]
    steps, lengths = x.iota([x.shape[batch], x.shape[along]], 1, lengths.dtype), lengths.expand_dims(1)
    sources = (steps < lengths).where(lengths - 1 - steps, steps)
    return gather(x.transpose(order), sources, axis=1, batch=1).transpose(np.argsort(order).tolist())


def running(x: Tensor, function: str, axis: int, backwards: bool = False, exclusive: bool = False) -> Tensor:
    """The fold of the elements up to each one, with a function that `reduce` takes or with "log_add_exp"."""
    wide, extent = x.widened(), x.shape[axis]
    if not x.size:
        return x
    start = wide.like(neutral("maximum" if function == "log_add_exp" else function, x.dtype))
    if function == "log_add_exp":
        combine = x.build.computation(function, [start.instruction.shape] * 2, _log_add_exp)
    else:
        combine = x.build.reducer(function, wide.dtype)
    if exclusive:
        shift = (-1, 1) if backwards else (1, -1)
        wide = wide.pad([shift if d == axis else (0, 0) for d in range(x.rank)], start)
    sliding = ops.WindowDimension(extent, 1, *((0, extent - 1) if backwards else (extent - 1, 0)))
    window = tuple(sliding if d == axis else ops.WindowDimension() for d in range(x.rank))
    return x.emit(ops.ReduceWindow(combine, window), wide, start).astype(x.dtype)


def _log_add_exp(build: Builder, a: Instruction, b: Instruction) -> Instruction:
    high, gap = build.maximum(a, b), build.negate(build.abs(build.subtract(a, b)))
    gap = build.select(build.compare(a, "EQ", b), 0, gap)  # also for two infinities
    return build.add(high, build.apply("log-plus-one", build.exp(gap)))
