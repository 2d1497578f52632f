"""Gather and scatter. Both see the array of windows with its batch dimensions first and its window dimensions last."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from pyxla.interpreter.combiner import Combiner
from pyxla.interpreter.evaluation import Evaluator, Value, rule
from pyxla.interpreter.numbers import Array, widen
from pyxla.ir import Instruction, ops


def _count_along(axis: int, size: int, rank: int) -> Array:
    return np.arange(size).reshape([size if d == axis else 1 for d in range(rank)])


def _starts(windows: ops.Windows, operand_rank: int, indices: Array, rank: int) -> list[Array]:
    """For each dimension of the operand, where each window starts."""
    vector = windows.index_vector_dim
    indices = widen(indices if vector < indices.ndim else indices[..., None])
    if indices.dtype == np.uint64:
        indices = np.minimum(indices, 2**63 - 1)
    vectors = np.moveaxis(indices, vector, 0).astype(np.int64)
    vectors = vectors.reshape(vectors.shape + (1,) * len(windows.window_dims))
    starts = [np.zeros((1,) * rank, np.int64)] * operand_rank
    for entry, d in enumerate(windows.start_dims):
        starts[d] = vectors[entry]
    for d, partner in zip(windows.operand_batching_dims, windows.indices_batching_dims, strict=True):
        axis = partner - 1 if partner > vector else partner  # the array of windows lacks the vectors' dimension
        starts[d] = _count_along(axis, indices.shape[partner], rank)
    return starts


def _offsets(windows: ops.Windows, operand_rank: int, dimensions: Sequence[int]) -> list[Array]:
    """For each dimension of the operand, how far each element lies from the start of its window."""
    rank, offsets = len(dimensions), [np.zeros((), np.int64)] * operand_rank
    for axis, d in enumerate(windows.operand_window_dims(operand_rank), rank - len(windows.window_dims)):
        offsets[d] = _count_along(axis, dimensions[axis], rank)
    return offsets


def _windows_last(windows: ops.Windows, rank: int) -> list[int]:
    return [*(d for d in range(rank) if d not in windows.window_dims), *windows.window_dims]


@rule(ops.Gather, copies=3)
def _gather(evaluator: Evaluator, op: ops.Gather, instruction: Instruction, x: Array, indices: Array) -> Array:
    shape, windows = instruction.shape, op.windows
    if not (shape.size and x.size):
        return np.zeros(shape.dimensions, x.dtype)
    order = _windows_last(windows, shape.rank)
    dimensions = [shape.dimensions[d] for d in order]
    starts, offsets = _starts(windows, x.ndim, indices, shape.rank), _offsets(windows, x.ndim, dimensions)
    index = [
        np.clip(start, 0, extent - max(size, 1)) + offset
        for start, offset, extent, size in zip(starts, offsets, x.shape, op.slice_sizes, strict=True)
    ]
    return np.broadcast_to(x[tuple(index)], dimensions).transpose(np.argsort(order))


@rule(ops.Scatter, copies=8)
def _scatter(evaluator: Evaluator, op: ops.Scatter, instruction: Instruction, *operands: Array) -> Value:
    count, windows = len(operands) // 2, op.windows
    arrays, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    extents, rank = arrays[0].shape, updates[0].ndim
    updates = tuple(each.transpose(_windows_last(windows, rank)) for each in updates)
    dimensions = updates[0].shape
    starts, offsets = _starts(windows, len(extents), indices, rank), _offsets(windows, len(extents), dimensions)
    position, fits = np.zeros((), np.int64), [np.ones(dimensions, bool)]
    for start, offset, extent in zip(starts, offsets, extents, strict=True):
        position = position * extent + start + offset
        fits.append((start >= 0) & (start <= extent - offset.size))
    kept = functools.reduce(np.logical_and, fits)
    positions = np.broadcast_to(position, dimensions)[kept]
    return Combiner(evaluator, op.combiner).scatter(arrays, positions, [each[kept] for each in updates])
