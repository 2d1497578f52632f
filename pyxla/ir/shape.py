"""Shapes: the type of every value in a program."""

from __future__ import annotations

import builtins
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pyxla.errors import ArgumentError, VerifyError
from pyxla.ir.element_type import ElementType
from pyxla.ir.layout import Layout
from pyxla.ir.limits import MAX_BYTES, MAX_RANK

_TUPLE = ElementType.TUPLE


@dataclass(frozen=True, slots=True)
class Shape:
    """An array's element type, dimensions and layout, or a tuple of the shapes in `elements`.

    No layout means row-major. `dynamic` is empty, or says for each dimension whether its length is only a bound.
    An array that `is_pinned`, spelled `b(f32[2])`, is one of XLA's mutable buffers, which custom calls pass along.
    Making a shape checks nothing, since compilers make millions; `check` does, and so does every reader.
    """

    element_type: ElementType
    dimensions: builtins.tuple[int, ...] = ()
    layout: Layout | None = None
    elements: builtins.tuple[Shape, ...] = ()
    dynamic: builtins.tuple[bool, ...] = ()
    is_pinned: bool = False

    @staticmethod
    def tuple(elements: Iterable[Shape]) -> Shape:
        """The shape of a tuple of those shapes."""
        return Shape(_TUPLE, (), None, tuple(elements))

    @staticmethod
    def parse(text: str) -> Shape:
        """Read a spelling such as `f32[3,5]{1,0}` or `(s32[], pred[2])`."""
        from pyxla.ir.shape_text import parse_shape

        return parse_shape(text)

    @property
    def is_tuple(self) -> bool:
        return self.element_type is _TUPLE

    @property
    def is_array(self) -> bool:
        return self.element_type.is_array

    @property
    def is_token(self) -> bool:
        return self.element_type is ElementType.TOKEN

    @property
    def rank(self) -> int:
        return len(self.dimensions)

    @property
    def size(self) -> int:
        """The number of elements of an array: 1 for a scalar."""
        return math.prod(self.dimensions)

    @property
    def is_row_major(self) -> bool:
        """Whether every array in the shape is stored as NumPy would store it."""
        layout = self.layout
        if layout is None:
            return all(element.is_row_major for element in self.elements)
        return (
            layout.format is Layout.Format.DENSE
            and layout.minor_to_major == tuple(range(self.rank - 1, -1, -1))
            and not layout.tiles
            and layout.tail_padding_alignment == 1
            and layout.element_size_in_bits in (0, 8 * self.element_type.byte_width)
        )

    @property
    def byte_size(self) -> int:
        """The bytes that the arrays take under their layouts, padding included."""
        if self.elements:
            return sum(element.byte_size for element in self.elements)
        layout, width = self.layout, self.element_type.byte_width
        if layout is None or layout.is_only_an_order or not width:
            return math.prod(self.dimensions) * width
        return (layout.slot_count(self.dimensions) * (layout.element_size_in_bits or 8 * width) + 7) // 8

    @property
    def unpadded_byte_size(self) -> int:
        """The bytes of the elements alone, each at its type's own width."""
        if self.elements:
            return sum(element.unpadded_byte_size for element in self.elements)
        return (self.size * self.element_type.bits + 7) // 8

    def linear_index(self, index: Sequence[int]) -> int:
        """The position in memory, counted in elements, of the element at `index`."""
        fits = len(index) == self.rank and all(0 <= i < d for i, d in zip(index, self.dimensions, strict=True))
        if not (self.is_array and fits):
            raise ArgumentError(f"{self} has no element at index {tuple(index)}")
        return (self.layout or Layout.row_major(self.rank)).slot(self.dimensions, [int(i) for i in index])

    def with_type(self, element_type: ElementType) -> Shape:
        """The row-major array of the same dimensions and another type."""
        return Shape(element_type, self.dimensions)

    def with_dimensions(self, dimensions: Iterable[int]) -> Shape:
        """The row-major array of the same type and other dimensions."""
        return Shape(self.element_type, tuple(dimensions))

    def without_layout(self) -> Shape:
        """This shape with no layout anywhere in it; the same object if it had none."""
        if self.layout is not None:
            return Shape(self.element_type, self.dimensions, None, (), self.dynamic, self.is_pinned)
        if not self.elements:
            return self
        elements = tuple([element.without_layout() for element in self.elements])
        return self if elements == self.elements else Shape.tuple(elements)

    def compatible(self, other: Shape) -> bool:
        """Whether the shapes are equal but for layouts and dynamic marks."""
        return self is other or (
            self.element_type is other.element_type
            and self.dimensions == other.dimensions
            and len(self.elements) == len(other.elements)
            and all(map(Shape.compatible, self.elements, other.elements))
        )

    def leaves(self) -> list[builtins.tuple[builtins.tuple[int, ...], Shape]]:
        """Each shape in this one that is not a tuple, in order, with the path of indices that leads to it."""
        if self.element_type is not _TUPLE:
            return [((), self)]
        return [((i, *path), leaf) for i, element in enumerate(self.elements) for path, leaf in element.leaves()]

    def at(self, path: Iterable[int]) -> Shape:
        """The shape that a path of tuple indices leads to."""
        shape = self
        for i in path:
            if not 0 <= i < len(shape.elements):
                raise VerifyError(f"{shape} has no element {i}")
            shape = shape.elements[i]
        return shape

    def check(self) -> None:
        """Raise a VerifyError unless the dimensions are within the limits and the layout fits them."""
        for element in self.elements:
            element.check()
        if not isinstance(self.dimensions, tuple):
            raise VerifyError(f"the dimensions of {self} must be a tuple, not a {type(self.dimensions).__name__}")
        if self.rank > MAX_RANK:
            raise VerifyError(f"an array may have at most {MAX_RANK} dimensions, not {self.rank}")
        if self.dimensions and not self.is_array:
            raise VerifyError(f"a {self.element_type} has no dimensions")
        if any(d < 0 for d in self.dimensions):
            raise VerifyError(f"{self} has a negative dimension")
        if math.prod(d or 1 for d in self.dimensions) * self.element_type.byte_width > MAX_BYTES:
            raise VerifyError(f"{self} is too large: an array must take less than 2**63 bytes")
        if self.layout is not None:
            self.layout.check(self.rank)

    def __str__(self) -> str:
        if self.element_type is _TUPLE:
            return f"({', '.join(map(str, self.elements))})"
        dimensions: Iterable[str] = map(str, self.dimensions)
        if self.dynamic:
            dimensions = (f"<={d}" if bounded else d for d, bounded in zip(dimensions, self.dynamic, strict=True))
        layout = "" if self.layout is None else str(self.layout)
        text = f"{self.element_type}[{','.join(dimensions)}]{'' if layout == '{}' else layout}"
        return f"b({text})" if self.is_pinned else text

    def __repr__(self) -> str:
        return f"Shape.parse({str(self)!r})"
