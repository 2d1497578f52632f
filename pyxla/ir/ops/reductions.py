"""Operations that combine or order elements with a computation of the user's."""

from __future__ import annotations

from dataclasses import dataclass

from pyxla.errors import VerifyError
from pyxla.ir import require
from pyxla.ir.element_type import ElementType
from pyxla.ir.instruction import Computation
from pyxla.ir.op import Ints, Op, Shapes, attribute, one_or_tuple, span
from pyxla.ir.shape import Shape
from pyxla.ir.traits import Reducing

_PRED = Shape(ElementType.PRED)


@dataclass(frozen=True, slots=True)
class WindowDimension:
    """How a window slides along one dimension of an array, which is first dilated and then padded."""

    size: int = 1
    stride: int = 1
    padding_low: int = 0
    padding_high: int = 0
    base_dilation: int = 1
    window_dilation: int = 1
    reversal: bool = False

    def positions(self, extent: int) -> int:
        """How many windows fit along `extent` elements."""
        if min(self.stride, self.base_dilation, self.window_dilation) < 1 or self.size < 0:
            raise VerifyError("a window's strides and dilations must be positive, and its size not negative")
        padded = self.padding_low + span(extent, self.base_dilation) + self.padding_high
        width = span(self.size, self.window_dilation)
        return 0 if width > padded else (padded - width) // self.stride + 1


Window = tuple[WindowDimension, ...]


def _window_positions(window: Window, operand: Shape) -> Ints:
    require.one_each("window", window, operand)
    return tuple(each.positions(extent) for each, extent in zip(window, operand.dimensions, strict=True))


def _reduced_types(reducer: Computation, operands: Shapes) -> list[ElementType]:
    """Check the operands (arrays..., initial values...) of a reduction."""
    count = len(operands) // 2
    if len(operands) != 2 * count or not count:
        raise VerifyError(f"a reduction needs arrays and as many initial values; it has {len(operands)} operands")
    require.same_dimensions(operands[:count])
    scalars = [Shape(each.element_type) for each in operands[:count]]
    for initial, scalar in zip(operands[count:], scalars, strict=True):
        require.compatible("an initial value", initial, scalar)
    require.call(reducer, scalars * 2, one_or_tuple(scalars))
    return [each.element_type for each in scalars]


class Reduce(Reducing, opcode="reduce"):
    """For the operands (arrays..., initial values...): the arrays combined along `dimensions`, in any order.

    `selects` is pyxla's own, and set by expansion: GT if the reducer makes this an argmax, LT for an argmin.
    """

    dimensions: Ints = attribute("dimensions")
    reducer: Computation = attribute("to_apply", "called_computation_ids")
    selects: str = attribute("selects", "comparison_direction", "")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        types = _reduced_types(self.reducer, operands)
        require.axes("dimensions", self.dimensions, operands[0])
        kept = tuple(size for d, size in enumerate(operands[0].dimensions) if d not in self.dimensions)
        return one_or_tuple([Shape(each, kept) for each in types])


class ReduceWindow(Reducing, opcode="reduce-window"):
    """A reduction of each position of a sliding window. Padding and holes hold the initial value."""

    reducer: Computation = attribute("to_apply", "called_computation_ids")
    window: Window = attribute("window", default=())

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        types = _reduced_types(self.reducer, operands)
        return one_or_tuple([Shape(each, _window_positions(self.window, operands[0])) for each in types])


class SelectAndScatter(Op, opcode="select-and-scatter", arity=3):
    """For (operand, source, initial): each source element is combined into the element that its window selects."""

    select: Computation = attribute("select", "called_computation_ids")
    scatter: Computation = attribute("scatter", "called_computation_ids")
    window: Window = attribute("window", default=())

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        operand, source, initial = operands
        require.arrays(operands)
        scalar = Shape(source.element_type)
        require.compatible("the source", source, source.with_dimensions(_window_positions(self.window, operand)))
        require.compatible("the initial value", initial, scalar)
        require.call(self.select, [Shape(operand.element_type)] * 2, _PRED)
        require.call(self.scatter, [scalar] * 2, scalar)
        return operand.with_type(source.element_type)


class Sort(Op, opcode="sort", at_least=1):
    """The operands sorted together along `dimension`. `less` takes two elements of each operand in turn."""

    dimension: int = attribute("dimensions")
    less: Computation = attribute("to_apply", "called_computation_ids")
    is_stable: bool = attribute("is_stable", default=False)

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.same_dimensions(operands)
        require.axes("dimensions", [self.dimension], operands[0])
        require.call(self.less, [Shape(each.element_type) for each in operands for _ in range(2)], _PRED)
        return one_or_tuple([each.without_layout() for each in operands])


class TopK(Op, opcode="topk", arity=1):
    """The k largest (or smallest) along the last dimension in total order, and their indices. Ties keep their order."""

    k: int = attribute("k")
    largest: bool = attribute("largest", default=True)

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        (operand,) = operands
        if not operand.rank or not 0 <= self.k <= operand.dimensions[-1]:
            raise VerifyError(f"k={self.k} exceeds the last dimension of {operand}")
        values = operand.with_dimensions((*operand.dimensions[:-1], self.k))
        return Shape.tuple([values, values.with_type(ElementType.S32)])
