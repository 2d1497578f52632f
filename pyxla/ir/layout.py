"""Layouts: how an array's elements are arranged in memory."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from pyxla.errors import VerifyError
from pyxla.ir.element_type import ElementType
from pyxla.ir.limits import MAX_RANK, MAX_TILES

if TYPE_CHECKING:
    from pyxla.ir.shape import Shape


def _commas(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))


def _spell_tile_size(size: int) -> str:
    if size == Tile.COMBINED:
        return "*"
    return str(size) if size >= 0 else f"Invalid value {size}"


@dataclass(frozen=True, slots=True)
class Tile:
    """A block of the most minor dimensions that is stored in one piece, major dimension first.

    A dimension equal to `Tile.COMBINED`, printed `*`, is merged into the next more minor one before tiling.
    """

    COMBINED: ClassVar[int] = -(2**63)

    dimensions: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "dimensions", tuple(self.dimensions))

    def __str__(self) -> str:
        return f"({','.join(map(_spell_tile_size, self.dimensions))})"

    def to_proto(self) -> bytes:
        """The serialized TileProto."""
        from pyxla.ir.shape_proto import SCHEMA

        return bytes(SCHEMA["TileProto"](dimensions=self.dimensions).SerializeToString())

    @staticmethod
    def from_proto(data: bytes) -> Tile:
        """Read a serialized TileProto."""
        from pyxla.ir.shape_proto import SCHEMA

        return Tile(tuple(SCHEMA.parse("TileProto", data).dimensions))

    def apply(self, extents: Sequence[int], index: Sequence[int]) -> tuple[list[int], list[int]]:
        """The extents of an array once it is cut into these tiles, and where `index` is among them.

        They say which tile, and then where in it: under (2,2), element (2,3) of [3,5] is (1,1,0,1) of [2,3,2,2].
        """
        missing = max(len(self.dimensions) - len(extents), 0)
        extents, index = [1] * missing + list(extents), [0] * missing + list(index)
        kept = len(extents) - len(self.dimensions)
        outer_extents, outer_index = extents[:kept], index[:kept]
        inner_extents, inner_index = [], []
        extent, position = 1, 0
        for size, next_extent, next_position in zip(self.dimensions, extents[kept:], index[kept:], strict=True):
            extent, position = extent * next_extent, position * next_extent + next_position
            if size != Tile.COMBINED:
                outer_extents.append(-(-extent // size))
                outer_index.append(position // size)
                inner_extents.append(size)
                inner_index.append(position % size)
                extent, position = 1, 0
        return outer_extents + inner_extents, outer_index + inner_index


class Format(enum.Enum):
    """How a layout stores elements. The values are those of the protobuf enum."""

    INVALID = 0
    DENSE = 1
    SPARSE = 2


@dataclass(frozen=True, slots=True)
class Layout:
    """The order of an array's dimensions in memory, from the fastest varying to the slowest, and their tiling.

    `element_size_in_bits` is 0 where an element takes its type's whole bytes. The array is padded at its end to a
    multiple of `tail_padding_alignment` elements. Each of `split_configs` is a dimension and the indices at which it
    is divided between memories.
    """

    Format: ClassVar = Format

    minor_to_major: tuple[int, ...] = ()
    tiles: tuple[Tile, ...] = ()
    element_size_in_bits: int = 0
    memory_space: int = 0
    format: _Format = Format.DENSE
    max_sparse_elements: int = 0
    tail_padding_alignment: int = 1
    index_type: ElementType | None = None
    pointer_type: ElementType | None = None
    split_configs: tuple[tuple[int, tuple[int, ...]], ...] = ()
    physical_shape: Shape | None = None
    dynamic_shape_metadata_prefix_bytes: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "minor_to_major", tuple(self.minor_to_major))
        object.__setattr__(self, "tiles", tuple(self.tiles))
        if self.tiles and self.format is Format.SPARSE:
            raise VerifyError("a sparse layout cannot have tiles")

    @staticmethod
    def row_major(rank: int) -> Layout:
        """The layout in which the last dimension varies fastest."""
        return Layout(tuple(reversed(range(rank))))

    @staticmethod
    def parse(text: str) -> Layout:
        """Read a spelling such as `{1,0:T(8,128)}`, `sparse{10}` or `invalid{}`."""
        from pyxla.ir.shape_text import parse_layout

        return parse_layout(text)

    def to_proto(self) -> bytes:
        """The serialized LayoutProto."""
        from pyxla.ir.shape_proto import SCHEMA, write_layout

        message = SCHEMA["LayoutProto"]()
        write_layout(self, message)
        return bytes(message.SerializeToString())

    @staticmethod
    def from_proto(data: bytes) -> Layout:
        """Read a serialized LayoutProto, of today or of the years when it had a format."""
        from pyxla.ir.shape_proto import SCHEMA, read_layout

        return read_layout(SCHEMA.parse("LayoutProto", data))

    @property
    def is_only_an_order(self) -> bool:
        """Whether it stores an array in as many bytes as NumPy does, by having nothing that could change that."""
        is_padded = self.tiles or self.element_size_in_bits or self.tail_padding_alignment != 1
        return self.format is _DENSE and not is_padded

    def equals(self, other: Layout, ignore_tiles: bool = False, ignore_element_size: bool = False) -> bool:
        """Whether the layouts are equal in all that is not ignored."""
        tiles = self.tiles if ignore_tiles and other.format is self.format else other.tiles
        bits = self.element_size_in_bits if ignore_element_size else other.element_size_in_bits
        return self == replace(other, tiles=tiles, element_size_in_bits=bits)

    def check(self, rank: int) -> None:
        """Raise a VerifyError unless an array of that rank can have this layout."""
        if self.format is Format.DENSE and sorted(self.minor_to_major) != list(range(rank)):
            raise VerifyError(f"the layout {self} must name each of {rank} dimensions once")
        if len(self.tiles) > MAX_TILES or any(len(tile.dimensions) > MAX_RANK for tile in self.tiles):
            raise VerifyError(f"a layout may have at most {MAX_TILES} tiles of {MAX_RANK} dimensions")
        for tile in self.tiles:
            sizes = tile.dimensions
            if not sizes or sizes[-1] <= 0 or any(size <= 0 and size != Tile.COMBINED for size in sizes):
                raise VerifyError(f"the tile {tile} must have positive dimensions, or * before one")
        if self.tail_padding_alignment < 1 or min(self.element_size_in_bits, self.max_sparse_elements) < 0:
            raise VerifyError(f"the layout {self} has a size that is not positive")

    def slot_count(self, dimensions: Sequence[int]) -> int:
        """How many elements an array of those dimensions has room for, padding included."""
        if self.format is Format.SPARSE:
            return self.max_sparse_elements
        extents, _ = self._tiled(dimensions, [0] * len(dimensions))
        return -(-math.prod(extents) // self.tail_padding_alignment) * self.tail_padding_alignment

    def slot(self, dimensions: Sequence[int], index: Sequence[int]) -> int:
        """How many elements, padding included, lie before the one at `index`."""
        slot = 0
        for extent, position in zip(*self._tiled(dimensions, index), strict=True):
            slot = slot * extent + position
        return slot

    def _tiled(self, dimensions: Sequence[int], index: Sequence[int]) -> tuple[list[int], list[int]]:
        if self.format is not Format.DENSE:
            raise VerifyError(f"elements have no fixed positions under the layout {self}")
        self.check(len(dimensions))
        order = self.minor_to_major[::-1]
        extents, positions = [dimensions[d] for d in order], [index[d] for d in order]
        for tile in self.tiles:
            extents, positions = tile.apply(extents, positions)
        return extents, positions

    def __str__(self) -> str:
        if self.format is Format.SPARSE:
            return f"sparse{{{self.max_sparse_elements}}}"
        if self.format is Format.INVALID:
            return "invalid{}"
        details = "T" + "".join(map(str, self.tiles)) if self.tiles else ""
        for key, value in (
            ("L", None if self.tail_padding_alignment == 1 else self.tail_padding_alignment),
            ("#", self.index_type),
            ("*", self.pointer_type),
            ("E", self.element_size_in_bits),
            ("S", self.memory_space),
            ("SC", ")(".join(f"{dimension}:{_commas(indices)}" for dimension, indices in self.split_configs)),
            ("P", self.physical_shape),
            ("M", self.dynamic_shape_metadata_prefix_bytes),
        ):
            if value:
                details += f"{key}({value})"
        return f"{{{_commas(self.minor_to_major)}{':' if details else ''}{details}}}"

    def __repr__(self) -> str:
        return f"Layout.parse({str(self)!r})"


_Format = Format  # Inside Layout, the name `Format` is its class attribute.
_DENSE = Format.DENSE  # A global is faster to reach than an enum's member.
