"""Literals: typed constants in libpyxla's storage."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from pyxla import native
from pyxla.errors import ArgumentError, VerifyError
from pyxla.ir.element_type import ElementType
from pyxla.ir.layout import Format, Layout
from pyxla.ir.shape import Shape
from pyxla.native import ffi

Index = int | Sequence[int]


class Literal:
    """An array, stored row-major, or a tuple of literals. Literals compare by identity.

    `Literal(shape)` is all zeros. A literal that is part of a module must not be changed.
    """

    __slots__ = ("_array", "_block", "elements", "shape")

    shape: Shape
    elements: builtins.tuple[Literal, ...]

    def __init__(self, shape: Shape) -> None:
        shape.check()
        self._allocate(shape.without_layout())
        self._block.view[:] = 0
        self.elements = tuple(map(Literal, shape.elements))

    def _allocate(self, shape: Shape) -> None:
        block = native.allocate(shape.size * shape.element_type.byte_width)
        dimensions = shape.dimensions if shape.is_array else (0,)
        self._array: npt.NDArray[Any] = np.ndarray(dimensions, shape.element_type.dtype, block.view)
        self._block, self.shape = block, shape

    @staticmethod
    def of(values: npt.ArrayLike, dtype: ElementType | npt.DTypeLike | None = None) -> Literal:
        """A literal that holds a copy of `values`, converted to `dtype` if one is given."""
        if isinstance(dtype, ElementType) and not dtype.is_array:
            raise ArgumentError(f"no array has the element type {dtype}")
        try:
            array = np.asarray(values, dtype.dtype if isinstance(dtype, ElementType) else dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(f"cannot make a literal of these values: {error}") from error
        literal = Literal.__new__(Literal)
        literal._allocate(Shape(dtype if isinstance(dtype, ElementType) else ElementType.of(array.dtype), array.shape))
        literal._array[...] = array
        literal.elements = ()
        return literal

    @staticmethod
    def tuple(elements: Iterable[Literal]) -> Literal:
        """The tuple of those literals, which it shares."""
        literal = Literal.__new__(Literal)
        literal.elements = tuple(elements)
        literal._allocate(Shape.tuple(element.shape for element in literal.elements))
        return literal

    @staticmethod
    def from_bytes(shape: Shape, data: bytes | bytearray | memoryview) -> Literal:
        """The array whose bytes, under the layout of `shape`, are `data`."""
        source = ffi.from_buffer(data)
        if len(source) != shape.byte_size:
            raise ArgumentError(f"{shape} takes {shape.byte_size} bytes, not {len(source)}")
        literal = Literal(shape)
        if shape.is_array and shape.is_row_major:
            literal._block.view[:] = np.frombuffer(ffi.buffer(source), np.uint8)
        else:
            _relayout(shape, source, literal.shape, ffi.from_buffer(literal._block.view))
        return literal

    def to_bytes(self, layout: Layout | None = None) -> bytes:
        """The array's bytes under a dense layout, row-major by default. Padding is zero."""
        if layout is None and self.shape.is_array:
            return self._block.view.tobytes()
        shape = Shape(self.shape.element_type, self.shape.dimensions, layout)
        try:
            shape.check()  # libpyxla cannot see how many dimensions a layout names
        except VerifyError as error:
            raise ArgumentError(f"cannot lay out {self.shape}: {error}") from None
        target = native.allocate(shape.byte_size).view
        _relayout(self.shape, ffi.from_buffer(self._block.view), shape, ffi.from_buffer(target))
        return target.tobytes()

    @property
    def element_count(self) -> int:
        """The number of elements: 1 for a scalar, and for a tuple the sum over its arrays."""
        return self._array.size + sum(element.element_count for element in self.elements)

    def same_shape(self, other: Literal, ignore_element_type: bool = False) -> bool:
        """Whether both have the same dimensions and, unless that is to be ignored, the same element type."""
        if not ignore_element_type:
            return self.shape.compatible(other.shape)
        if self.shape.is_tuple != other.shape.is_tuple or len(self.elements) != len(other.elements):
            return False
        pairs = zip(self.elements, other.elements, strict=True)
        return self.shape.dimensions == other.shape.dimensions and all(x.same_shape(y, True) for x, y in pairs)

    def view(self) -> npt.NDArray[Any]:
        """The elements, without a copy. A view keeps its storage alive; after `resize` it shows the old elements."""
        if self.shape.is_tuple:
            raise ArgumentError(f"a tuple has no elements of its own: take one of the `elements` of {self.shape}")
        return self._array.view()

    def resize(self, count: int | Sequence[int]) -> None:
        """Become a vector of `count` elements, or an array of those dimensions.

        Elements keep their row-major order, and new ones are zero.
        """
        old = self.view().reshape(-1)
        resized = Literal(self.shape.with_dimensions(_integers(count)))
        kept = min(old.size, resized.element_count)
        resized._array.reshape(-1)[:kept] = old[:kept]
        self.shape, self._block, self._array = resized.shape, resized._block, resized._array

    def get(self, index: Index, element_type: ElementType | None = None) -> Any:
        """The element at a flat or multi-dimensional index. An `element_type`, if given, must be the literal's."""
        element_type = element_type or self.shape.element_type
        value = np.zeros(1, element_type.dtype)
        self._access(native.binding()[1].pyxla_array_get, index, element_type, value)
        return value[0]

    def set(self, index: Index, value: Any, element_type: ElementType | None = None) -> None:
        """Write the element at a flat or multi-dimensional index. Floats are rounded; an integer must fit."""
        element_type = element_type or self.shape.element_type
        try:
            with np.errstate(all="ignore"):
                converted = np.array([value], element_type.dtype).reshape(1)
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(f"{value!r} is not a value of type {element_type}") from error
        if not (element_type.is_float or element_type.is_complex) and int(converted[0]) != value:
            raise ArgumentError(f"{value!r} is not a value of type {element_type}")
        self._access(native.binding()[1].pyxla_array_set, index, element_type, converted)

    def _access(self, function: Any, index: Index, element_type: ElementType, value: npt.NDArray[Any]) -> None:
        what = f"cannot access {element_type} element {index} of {self.shape}"
        block, shape, positions = self._block, self.shape, _integers(index)
        dimensions = shape.dimensions if np.ndim(index) else (shape.size,)
        if len(positions) != len(dimensions):
            raise ArgumentError(f"{what}: the index must have {len(dimensions)} dimensions")
        (types, lib), flat = native.binding(), ffi.new("int64_t *")
        native.check(lib.pyxla_flat_index(len(positions), dimensions, positions, flat), what)
        count = block.size // (shape.element_type.byte_width or 1)
        array = types.new("pyxla_array *", (block.pointer, count, shape.element_type.proto))
        native.check(function(array, element_type.proto, flat[0], ffi.from_buffer(value.view(np.uint8))), what)

    def __reduce__(self) -> builtins.tuple[Any, ...]:
        if self.shape.is_tuple:
            return Literal.tuple, (self.elements,)
        return (Literal.of, (self._array, self.shape.element_type)) if self.shape.is_array else (Literal, (self.shape,))

    def __repr__(self) -> str:
        contents = self.elements if self.shape.is_tuple else np.array2string(self._array, threshold=16, separator=", ")
        return f"Literal({self.shape}, {contents})"


def _integers(index: Any) -> list[int]:
    try:
        numbers = [operator.index(i) for i in (index if np.ndim(index) else [index])]
    except (TypeError, ValueError):
        raise ArgumentError(f"expected an integer or a sequence of integers, not {index!r}") from None
    if any(abs(number) >= 2**63 for number in numbers):
        raise ArgumentError(f"{index} does not fit in 64 bits")
    return numbers


def _relayout(source_shape: Shape, source: Any, target_shape: Shape, target: Any) -> None:
    types, lib = native.binding()
    owned: list[Any] = []  # A C struct does not keep alive what it points to.

    def describe(shape: Shape) -> Any:
        layout = shape.layout or Layout.row_major(shape.rank)
        bits = layout.element_size_in_bits or 8 * shape.element_type.byte_width
        needed = 1 if shape.element_type is ElementType.PRED else shape.element_type.bits
        if not shape.is_array or layout.format is not Format.DENSE or bits < needed:
            raise ArgumentError(f"{shape} is not an array in a dense layout with room for its elements")
        order = ffi.new("int64_t[]", layout.minor_to_major)
        ranks = ffi.new("int64_t[]", [len(tile.dimensions) for tile in layout.tiles])
        sizes = ffi.new("int64_t[]", [size for tile in layout.tiles for size in tile.dimensions])
        owned.extend((order, ranks, sizes))
        return types.new("pyxla_layout *", (order, len(layout.tiles), ranks, sizes, bits))

    origin = describe(source_shape), source, len(source)
    destination = describe(target_shape), target, len(target)
    status = lib.pyxla_relayout(source_shape.rank, source_shape.dimensions, *origin, *destination)
    native.check(status, f"cannot copy {source_shape} to {target_shape}")
