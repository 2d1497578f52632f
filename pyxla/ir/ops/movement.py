"""Operations that make or move elements without computing on them."""

from __future__ import annotations

from typing import NamedTuple

from pyxla.errors import VerifyError
from pyxla.ir import require
from pyxla.ir.element_type import ElementType
from pyxla.ir.literal import Literal
from pyxla.ir.op import Ints, Op, Shapes, attribute, braces, span
from pyxla.ir.shape import Shape
from pyxla.ir.traits import Fusible, Movement, Storage, Update, View


class Range(NamedTuple):
    """The indices start, start + stride, ... below limit."""

    start: int
    limit: int
    stride: int = 1


class Padding(NamedTuple):
    """How many elements go before, after and between those of a dimension. A negative edge cuts."""

    low: int = 0
    high: int = 0
    interior: int = 0


class Constant(Storage, opcode="constant", arity=0):
    """A fixed value; None if the file left it out as `{...}`."""

    literal: Literal | None

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        return declared if self.literal is None else self.literal.shape


class Iota(Fusible, opcode="iota", arity=0):
    """Each element is its own index along `dimension`."""

    dimension: int = attribute("iota_dimension", "dimensions")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.axes("iota_dimension", [self.dimension], declared)
        return declared


class Copy(Op, opcode="copy", arity=1):
    """The same value in storage of its own, perhaps with another layout."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        return operands[0].without_layout()


class Bitcast(Storage, opcode="bitcast", arity=1):
    """The operand's storage, read with the declared shape and layout."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.arrays([*operands, declared])
        return declared


class Reshape(View, opcode="reshape", arity=1):
    """The same elements in row-major order, with the declared dimensions."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.arrays([*operands, declared])
        if operands[0].size != declared.size:
            raise VerifyError(f"the shapes {operands[0]} and {declared} must have the same number of elements")
        return operands[0].with_dimensions(declared.dimensions)


class Broadcast(View, opcode="broadcast", arity=1):
    """Dimension i of the operand is dimension `dimensions[i]` of the result; along the others it repeats."""

    dimensions: Ints = attribute("dimensions", default=())

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        (operand,) = operands
        require.arrays([operand, declared])
        require.axes("dimensions", self.dimensions, declared)
        if tuple(declared.dimensions[d] for d in self.dimensions) != operand.dimensions:
            raise VerifyError(f"dimensions={braces(self.dimensions)} of {declared} must be those of {operand}")
        return operand.with_dimensions(declared.dimensions)


class Transpose(View, opcode="transpose", arity=1):
    """Dimension i of the result is dimension `permutation[i]` of the operand."""

    permutation: Ints = attribute("dimensions")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        (operand,) = operands
        if sorted(self.permutation) != list(range(operand.rank)):
            raise VerifyError(f"dimensions={braces(self.permutation)} must name each dimension of {operand} once")
        return operand.with_dimensions(tuple(operand.dimensions[d] for d in self.permutation))


class Reverse(View, opcode="reverse", arity=1):
    """The operand backwards along `dimensions`."""

    dimensions: Ints = attribute("dimensions")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.axes("dimensions", self.dimensions, operands[0])
        return operands[0].without_layout()


class Slice(View, opcode="slice", arity=1):
    """A fixed range of each dimension."""

    ranges: tuple[Range, ...] = attribute("slice", "slice_dimensions")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        (operand,) = operands
        require.one_each("slice", self.ranges, operand)
        for (start, limit, stride), size in zip(self.ranges, operand.dimensions, strict=True):
            if not 0 <= start <= limit <= size or stride < 1:
                raise VerifyError(f"the range [{start}:{limit}:{stride}] is outside the bounds of {operand}")
        return operand.with_dimensions(tuple(len(range(*each)) for each in self.ranges))


class Concatenate(Movement, opcode="concatenate", at_least=1):
    """The operands one after another along `dimension`."""

    dimension: int = attribute("dimensions")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        first, axis = operands[0], self.dimension
        require.axes("dimensions", [axis], first)
        before, after = first.dimensions[:axis], first.dimensions[axis + 1 :]
        for each in operands:
            rest = each.element_type, each.rank, each.dimensions[:axis], each.dimensions[axis + 1 :]
            if rest != (first.element_type, first.rank, before, after):
                raise VerifyError(f"the shapes {first} and {each} may differ only in dimension {axis}")
        return first.with_dimensions((*before, sum(each.dimensions[axis] for each in operands), *after))


class Pad(Movement, opcode="pad", arity=2):
    """The first operand, with the second, a scalar, around and between its elements."""

    padding: tuple[Padding, ...] = attribute("padding", "padding_config", default=())

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        operand, value = operands
        require.compatible("the padding value", value, Shape(operand.element_type))
        require.one_each("padding", self.padding, operand)
        pairs = zip(self.padding, operand.dimensions, strict=True)
        dimensions = tuple(low + span(size, interior + 1) + high for (low, high, interior), size in pairs)
        if any(size < 0 for size in dimensions) or any(each.interior < 0 for each in self.padding):
            raise VerifyError(f"the padding gives {operand} a negative dimension, or is negative between elements")
        return operand.with_dimensions(dimensions)


def _require_window(operand: Shape, sizes: Ints, starts: Shapes) -> None:
    require.one_each("the window", sizes, operand)
    require.one_each("the list of start indices", starts, operand)
    if not all(0 <= size <= whole for size, whole in zip(sizes, operand.dimensions, strict=True)):
        raise VerifyError(f"a window of {braces(sizes)} exceeds the dimensions of {operand}")
    for start in starts:
        if start.rank or not start.element_type.is_integer:
            raise VerifyError(f"a start index has the shape {start}, but must be an integer scalar")


class DynamicSlice(View, opcode="dynamic-slice", at_least=1):
    """A window of the first operand that starts at the others, moved back inside if it overhangs."""

    sizes: Ints = attribute("dynamic_slice_sizes")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        _require_window(operands[0], self.sizes, operands[1:])
        return operands[0].with_dimensions(self.sizes)


class DynamicUpdateSlice(Movement, Update, opcode="dynamic-update-slice", at_least=2):
    """The first operand, with the second written at the others, moved back inside if it overhangs."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        operand, update, *starts = operands
        require.compatible("the update", update, update.with_type(operand.element_type))
        _require_window(operand, update.dimensions, starts)
        return operand.without_layout()


class GetDimensionSize(Op, opcode="get-dimension-size", arity=1):
    """The size of one dimension of the operand."""

    dimension: int = attribute("dimensions")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.axes("dimensions", [self.dimension], operands[0])
        return Shape(ElementType.S32)
