"""Rewrites scatters, which go one update at a time, into forms that fuse or that threads can share.

scatter(x, constant([2]), y)     =>     dynamic-update-slice(x, y, 2)
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from pyxla.analysis.patterns import monoid_of
from pyxla.ir import Builder, ElementType, Instruction, ops
from pyxla.machine import Machine
from pyxla.optimize.simplify.fold_constants import known_value

_TINY = 16  # elements, which are all chosen at once
_PARTS, _PARTS_IF_LARGE = 4, 2


def simplify_scatter(build: Builder, scatter: Instruction, machine: Machine) -> Instruction | None:
    op = scatter.op
    if not isinstance(op, ops.Scatter) or len(scatter.operands) != 3:
        return None
    return (
        _at_known_place(build, scatter, op) or _one_a_row(build, scatter, op) or _in_parts(build, scatter, op, machine)
    )


def simplify_masked_scatter(build: Builder, select: Instruction) -> Instruction | None:
    """A vmapped loop or branch keeps the old array where its condition fails. An index of -1 does so in place."""
    mask, on_true, on_false = select.operands
    scatter, old = (on_true, on_false) if on_false in on_true.operands[:1] else (on_false, on_true)
    op = scatter.op
    if not (isinstance(op, ops.Scatter) and scatter.operands[0] is old and isinstance(mask.op, ops.Broadcast)):
        return None
    _, indices, updates = scatter.operands
    batch = dict(zip(op.operand_batching_dims, op.indices_batching_dims, strict=True))
    can_drop = op.start_index_map and indices.shape.element_type.is_signed and batch.keys() >= {*mask.op.dimensions}
    if not can_drop or updates.shape.size >= old.shape.size:
        return None
    holds = build.broadcast(mask.operands[0], indices.shape.dimensions, [batch[d] for d in mask.op.dimensions])
    kept = build.select(holds, indices, -1) if scatter is on_true else build.select(holds, -1, indices)
    return build.emit(replace(op, indices_are_sorted=False, unique_indices=False), old, kept, updates)


def _combined(build: Builder, op: ops.Scatter, old: Instruction, update: Instruction) -> Instruction | None:
    if monoid := monoid_of(op.combiner):
        return build.apply(monoid.function, old, update)
    return update if op.combiner.root is op.combiner.parameters[1] else None


def _at_known_place(build: Builder, scatter: Instruction, op: ops.Scatter) -> Instruction | None:
    """`x.at[1:-1].set(y)` and its kin arrive as a scatter of one window."""
    whole, indices, update = scatter.operands
    if op.operand_batching_dims or indices.shape.size != len(op.start_index_map):
        return None
    if (known := known_value(indices)) is None:
        return None
    given = dict(zip(op.start_index_map, map(int, known.flat), strict=True))
    along = dict(zip(op.windows.operand_window_dims(whole.shape.rank), op.update_window_dims, strict=True))
    starts = [given.get(d, 0) for d in range(whole.shape.rank)]
    sizes = [update.shape.dimensions[along[d]] if d in along else 1 for d in range(whole.shape.rank)]
    if not all(0 <= s <= extent - size for s, size, extent in zip(starts, sizes, whole.shape.dimensions, strict=True)):
        return whole
    if math.prod(sizes) != update.shape.size or max(starts, default=0) >= 2**31:
        return None
    new = _combined(build, op, build.dynamic_slice(whole, starts, sizes), build.reshape(update, sizes))
    return new and build.dynamic_update_slice(whole, new, starts)


def _one_a_row(build: Builder, scatter: Instruction, op: ops.Scatter) -> Instruction | None:
    """The gradient of picking one element of each row puts it into zeros, which is a choice at every element.

    So is an update of a tiny array, which can then stay in registers.
    """
    whole, indices, update = scatter.operands
    rows, sizes = sorted(op.operand_batching_dims), whole.shape.dimensions
    in_order = sorted(zip(op.operand_batching_dims, op.indices_batching_dims, strict=True))
    is_cheap = isinstance(whole.op, ops.Broadcast) or whole.shape.size <= _TINY
    if not is_cheap or len(op.start_index_map) != 1 or len(rows) + 1 != len(sizes):
        return None
    (axis,), row_sizes, dtype = op.start_index_map, [sizes[d] for d in rows], indices.shape.element_type
    if not indices.shape.size == update.shape.size == math.prod(row_sizes) or sizes[axis] > np.iinfo(dtype.dtype).max:
        return None
    if in_order != sorted(in_order, key=lambda pair: pair[1]):
        return None
    place, value = (build.broadcast(build.reshape(each, row_sizes), sizes, rows) for each in (indices, update))
    new = _combined(build, op, whole, value)
    return new and build.select(build.compare(build.iota(place.shape, axis), "EQ", place), new, whole)


def _in_parts(build: Builder, scatter: Instruction, op: ops.Scatter, machine: Machine) -> Instruction | None:
    """Many updates to each element, as in a histogram or a sparse product: each part of them gets its own array."""
    whole, indices, update = scatter.operands
    monoid, count = monoid_of(op.combiner), (indices.shape.dimensions or [0])[0]
    if not monoid or op.operand_batching_dims or op.index_vector_dim == 0 or 0 in op.update_window_dims:
        return None
    is_large = whole.shape.byte_size > 2 * machine.l1_bytes
    ways = _PARTS_IF_LARGE if is_large else _PARTS
    if update.shape.size < max(machine.many_updates, 2 * ways * whole.shape.size) or count < ways:
        return None
    if whole.shape.element_type is ElementType.PRED or (is_large and op.update_window_dims):
        return None
    if not whole.shape.rank or not whole.shape.size:
        return None

    def shifted(dimensions: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(d + 1 for d in dimensions)

    def parts(array: Instruction) -> Instruction:
        even = build.slice_along(array, 0, 0, count - count % ways)
        return build.reshape(even, (ways, count // ways, *array.shape.dimensions[1:]))

    batched = replace(
        op,
        update_window_dims=shifted(op.update_window_dims),
        inserted_window_dims=shifted(op.inserted_window_dims),
        start_index_map=shifted(op.start_index_map),
        index_vector_dim=op.index_vector_dim + 1,
        operand_batching_dims=(0,),
        indices_batching_dims=(0,),
    )
    dtype = whole.shape.element_type
    # Adding +0 would change a -0 that no update reaches.
    neutral = build.constant(-0.0 if monoid.function == "add" and dtype.is_float else monoid.identity, dtype)
    rows, *others = whole.shape.dimensions
    # Rows to spare keep threads out of each other's cache lines. An update that lands in them is dropped afterwards.
    spare = (
        math.ceil(2 * machine.cache_line_bytes * rows / whole.shape.byte_size) if 0 in op.inserted_window_dims else 0
    )
    apart = build.emit(batched, build.broadcast(neutral, (ways, rows + spare, *others)), parts(indices), parts(update))
    joined = build.reduce(build.slice_along(apart, 1, 0, rows), neutral, [0], monoid.function)
    total = build.apply(monoid.function, whole, joined)
    if count % ways == 0:
        return total
    return build.emit(op, total, *(build.slice_along(x, 0, count - count % ways, count) for x in (indices, update)))
