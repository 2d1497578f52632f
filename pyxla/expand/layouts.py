"""Dropping layouts. Only a `bitcast` can tell how an array is stored, so it alone turns into work."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyxla.errors import UnsupportedError
from pyxla.ir import Builder, ElementType, Instruction, Layout, Shape, Tile, ops

_TOKEN_STAND_IN = Shape(ElementType.PRED, (0,))
"""Program order already orders effects, so a token is just a value without data, as it is for callers."""


def plain_shape(shape: Shape) -> Shape:
    """The shape without layouts or marks of dynamic size, and with an empty array for each token."""
    if shape.is_tuple:
        return Shape.tuple(map(plain_shape, shape.elements))
    if shape.is_token:
        return _TOKEN_STAND_IN
    return shape if shape.layout is None and not shape.dynamic else Shape(shape.element_type, shape.dimensions)


class _Step(NamedTuple):
    """An array is padded at its high edges to `padded`, reshaped to `split`, and transposed by `permutation`."""

    dimensions: Sequence[int]
    padded: Sequence[int]
    split: Sequence[int]
    permutation: Sequence[int]

    @property
    def result(self) -> list[int]:
        return [self.split[d] for d in self.permutation]

    def apply(self, build: Builder, x: Instruction) -> Instruction:
        x = _resize(build, build.reshape(x, self.dimensions), self.padded)
        return build.transpose(build.reshape(x, self.split), self.permutation)

    def undo(self, build: Builder, x: Instruction) -> Instruction:
        inverse = sorted(range(len(self.permutation)), key=self.permutation.__getitem__)
        x = build.transpose(build.reshape(x, self.result), inverse)
        return _resize(build, build.reshape(x, self.padded), self.dimensions)


def expand_bitcast(build: Builder, bitcast: Instruction, x: Instruction) -> Instruction | None:
    """What `bitcast` gives if its operand has the value `x`: that in the order of its storage, then read back."""
    source, target = bitcast.operands[0].shape, bitcast.shape
    if source.compatible(target) and (source == target or not source.size):
        return x
    if not (source.is_array and target.is_array and source.size and target.size):
        return None
    dtypes = {source.element_type, target.element_type}
    if source.is_row_major and target.is_row_major and len(dtypes) == 2 and not all(map(_converts, dtypes)):
        return None  # already a bitcast of the core set
    storing, loading = _steps(source, bitcast), _steps(target, bitcast)
    for step in storing:
        x = step.apply(build, x)
    count, dtype = math.prod(loading[-1].split), target.element_type
    if x.shape.size * _stored_bits(source) != count * _stored_bits(target):
        raise UnsupportedError(f"{bitcast.place}: cannot bitcast {source} to {target}, which has another size in bytes")
    x = _reinterpret(build, x, Shape(dtype, (count,)))
    for step in reversed(loading):
        x = step.undo(build, x)
    return x


def _converts(dtype: ElementType) -> bool:
    """Whether `bitcast-convert` sees the bytes that hold an element of this type."""
    return dtype.bits >= 8 and not dtype.is_complex and dtype is not ElementType.PRED


def _stored_bits(shape: Shape) -> int:
    return (shape.layout and shape.layout.element_size_in_bits) or 8 * shape.element_type.byte_width


def _reinterpret(build: Builder, x: Instruction, target: Shape) -> Instruction:
    old, new = x.shape.element_type, target.element_type
    if old is new:
        return x
    if x.shape.size * old.bits != target.size * new.bits or old.is_complex or new.is_complex:
        return build.emit(ops.Bitcast(), x, shape=target)
    if old.bits < new.bits:
        x = build.reshape(x, (target.size, new.bits // old.bits))
    return build.bitcast_convert(x, new)


def _steps(shape: Shape, bitcast: Instruction) -> list[_Step]:
    """How an array's elements come into the order in which its layout stores them."""
    layout = shape.layout or Layout.row_major(shape.rank)
    if layout.format is not Layout.Format.DENSE:
        raise UnsupportedError(f"{bitcast.place}: cannot bitcast {shape}, whose elements have no fixed positions")
    steps = [_Step(shape.dimensions, shape.dimensions, shape.dimensions, layout.minor_to_major[::-1])]
    for tile in layout.tiles:
        steps.append(_tiling(steps[-1].result, tile))
    return steps


def _tiling(dimensions: list[int], tile: Tile) -> _Step:
    """A tile of (2, 2) pads [3, 5] to [4, 6], splits that into [2, 2, 3, 2], and moves the places in a tile last."""
    dimensions = [1] * (len(tile.dimensions) - len(dimensions)) + dimensions
    kept = len(dimensions) - len(tile.dimensions)
    merged, padded, split = dimensions[:kept], dimensions[:kept], dimensions[:kept]
    extent = 1
    for size, next_extent in zip(tile.dimensions, dimensions[kept:], strict=True):
        extent *= next_extent
        if size != Tile.COMBINED:
            count = -(-extent // size)
            merged.append(extent)
            padded.append(count * size)
            split += [count, size]
            extent = 1
    order = [*range(kept), *range(kept, len(split), 2), *range(kept + 1, len(split), 2)]
    return _Step(merged, padded, split, order)


def _resize(build: Builder, x: Instruction, dimensions: Sequence[int]) -> Instruction:
    changes = [(0, new - old) for old, new in zip(x.shape.dimensions, dimensions, strict=True)]
    return build.pad(x, 0, changes) if any(high for _, high in changes) else x
