"""Cheaper indices for gathers: unsigned ones where it fills, and one for each of many points where it has several.

`grid[y, x]` becomes `cells[clamp(y) * width + clamp(x)]`. That arithmetic is then plain elementwise work, which runs in
vectors, and the indices need not be put side by side in memory.
"""

from __future__ import annotations

import math
from dataclasses import replace

from pyxla.analysis.patterns import uniform_value
from pyxla.ir import Builder, ElementType, Instruction, ops

_MANY_WINDOWS = 256
_VISITS = 4  # of each element, which repay a copy of the array


def simplify_gather(build: Builder, gather: Instruction) -> Instruction | None:
    op = gather.op
    if not isinstance(op, ops.Gather) or len(op.start_index_map) < 2:
        return None
    source, indices = gather.operands
    axes, sizes = sorted(op.start_index_map), source.shape.dimensions
    cells = math.prod(sizes[axis] for axis in axes)
    is_of_points = set(axes) <= set(op.collapsed_slice_dims) and 0 < cells < 2**31
    if not is_of_points or indices.shape.size < _MANY_WINDOWS * len(axes) or not _merge_freely(source, axes):
        return None

    first, last = axes[0], axes[-1]
    cell = _clamped_start(build, op, indices, first, sizes[first])
    for axis in axes[1:]:
        cell = build.add(build.multiply(cell, sizes[axis]), _clamped_start(build, op, indices, axis, sizes[axis]))

    def renumbered(dimensions: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(d if d <= first else d - (last - first) for d in dimensions if d not in axes[1:])

    merged = replace(
        op,
        start_index_map=(first,),
        collapsed_slice_dims=renumbered(op.collapsed_slice_dims),
        operand_batching_dims=renumbered(op.operand_batching_dims),
        slice_sizes=op.slice_sizes[:first] + op.slice_sizes[last:],
        indices_are_sorted=False,
    )
    return build.emit(merged, build.reshape(source, [*sizes[:first], cells, *sizes[last + 1 :]]), cell)


def simplify_filling_gather(build: Builder, select: Instruction) -> Instruction | None:
    """A gather that fills tests `0 <= i and i <= last`. For an unsigned index, the test and the clamp are half that."""
    inside, gather, fill = select.operands
    both = inside.operands[0] if isinstance(inside.op, ops.Reshape) else inside
    if not isinstance(gather.op, ops.Gather) or gather.op.offset_dims or both.opcode != "and":
        return None
    (source, indices), (above, below) = gather.operands, both.operands
    if (above.op, below.op) != (ops.Compare("GE"), ops.Compare("LE")) or not indices.shape.element_type.is_signed:
        return None
    (x, low), (y, last) = above.operands, below.operands
    if not x is y is indices or uniform_value(low) != 0 or (uniform_value(last) or 0) <= 0:
        return None
    unsigned = build.convert(indices, ElementType.integer(indices.shape.element_type.bits, signed=False))
    (size, *rest), value = source.shape.dimensions, uniform_value(fill)
    if (
        not rest
        and value is not None
        and fill.operands
        and uniform_value(last) == size - 1
        and gather.shape.size >= _VISITS * size
    ):
        return build.emit(
            gather.op, build.pad(source, fill.operands[0], [(0, 1)]), unsigned
        )  # the clamp finds the fill
    inside = build.reshape(build.compare(unsigned, "LE", int(uniform_value(last))), inside.shape.dimensions)
    return build.select(inside, build.emit(gather.op, source, unsigned), fill)


def _merge_freely(source: Instruction, axes: list[int]) -> bool:
    """Whether the axes follow each other, in memory too. If not, each read would have to divide the index again."""
    if axes != list(range(axes[0], axes[0] + len(axes))):
        return False
    if isinstance(source.op, ops.Transpose):
        return _merge_freely(source.operands[0], [source.op.permutation[axis] for axis in axes])
    return isinstance(source.op, ops.Reshape) or not isinstance(source.op, (ops.View, ops.Iota))


def _clamped_start(build: Builder, op: ops.Gather, indices: Instruction, axis: int, size: int) -> Instruction:
    place = op.start_index_map.index(axis)
    start = build.slice_along(indices, op.index_vector_dim, place, place + 1)
    if start.shape.element_type.bits < 32:  # the bound may not fit it
        start = build.convert(start, ElementType.S32)
    return build.convert(build.minimum(build.maximum(start, 0), size - 1), ElementType.S32)
