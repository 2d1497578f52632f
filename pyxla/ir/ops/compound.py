"""Operations that abbreviate a few others. `pyxla.formulas.compound` writes each of them out."""

from __future__ import annotations

from pyxla.errors import VerifyError
from pyxla.ir import require
from pyxla.ir.element_type import ElementType
from pyxla.ir.instruction import Computation
from pyxla.ir.op import Ints, Op, Shapes, attribute, braces, one_or_tuple
from pyxla.ir.ops.contractions import DotDimensions
from pyxla.ir.shape import Shape

_RAGGED = "ragged_dot_dimension_numbers."
_DOT = _RAGGED + "dot_dimension_numbers."


def _without(shape: Shape, axis: int) -> Shape:
    return shape.with_dimensions(shape.dimensions[:axis] + shape.dimensions[axis + 1 :])


class Scan(Op, opcode="scan"):
    """For the operands (inputs..., carries...): a loop along `dimension`, which gives (outputs..., last carries...).

    `body` takes a slice of each input and the carries, and gives a slice of each output and the next carries.
    """

    dimension: int = attribute("dimensions")
    carry_count: int = attribute("num_carries")
    body: Computation = attribute("to_apply", "called_computation_ids")
    is_reverse: bool = attribute("is_reverse", default=False)

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.arrays(operands)
        if not 0 <= self.carry_count < len(operands):
            raise VerifyError(f"num_carries={self.carry_count} must leave an input among {len(operands)} operands")
        inputs, axis = operands[: len(operands) - self.carry_count], self.dimension
        carries = [each.without_layout() for each in operands[len(inputs) :]]
        for each in inputs:
            require.axes("dimensions", [axis], each)
            if each.dimensions[axis] != inputs[0].dimensions[axis]:
                raise VerifyError(f"the inputs {inputs[0]} and {each} must be equally long in dimension {axis}")
        returned = require.call(self.body, [*(_without(each, axis) for each in inputs), *carries])
        results = returned.elements if returned.is_tuple else (returned,)
        require.arrays(results)
        rows = results[: max(len(results) - len(carries), 0)]
        if not Shape.tuple(results[len(rows) :]).compatible(Shape.tuple(carries)) or any(x.rank < axis for x in rows):
            raise VerifyError(f"%{self.body.name} gives {returned}, not slices and then {Shape.tuple(carries)}")
        length = inputs[0].dimensions[axis]
        outputs = [row.with_dimensions((*row.dimensions[:axis], length, *row.dimensions[axis:])) for row in rows]
        return Shape.tuple(outputs + carries) if declared.is_tuple else one_or_tuple(outputs + carries)


class TupleSelect(Op, opcode="tuple-select", arity=3):
    """The second operand if the first, a scalar, is true; else the third. Only old dumps have it."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        condition, on_true, on_false = operands
        require.compatible("the condition", condition, Shape(ElementType.PRED))
        require.compatible("the third operand", on_false, on_true)
        require.arrays(leaf for _, leaf in on_true.leaves())
        return on_true.without_layout()


class RaggedDot(DotDimensions, opcode="ragged-dot", arity=3):
    """For (lhs, rhs, group sizes): a dot for each run of that many indices along the left operand's ragged dimension.

    If that dimension is free, run g meets slice g along the right operand's group dimension. If it is contracted, the
    result has a first dimension with the sum over each run. If it is a batch dimension, the runs change nothing.
    """

    lhs_contracting: Ints = attribute("lhs_contracting_dims", _DOT + "lhs_contracting_dimensions", ())
    rhs_contracting: Ints = attribute("rhs_contracting_dims", _DOT + "rhs_contracting_dimensions", ())
    lhs_batch: Ints = attribute("lhs_batch_dims", _DOT + "lhs_batch_dimensions", ())
    rhs_batch: Ints = attribute("rhs_batch_dims", _DOT + "rhs_batch_dimensions", ())
    lhs_ragged: Ints = attribute("lhs_ragged_dims", _RAGGED + "lhs_ragged_dimensions", ())
    rhs_group: Ints = attribute("rhs_group_dims", _RAGGED + "rhs_group_dimensions", ())

    def leading(self, rank: int) -> Ints:
        """The left operand's dimensions along which the group sizes may vary."""
        (axis,) = self.lhs_ragged
        peers = self.lhs_contracting if axis in self.lhs_contracting else self.lhs_free(rank)
        dimensions = self.lhs_batch + peers
        return dimensions[: dimensions.index(axis)]

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        lhs, rhs, sizes = operands
        result = self.dot.infer([lhs, rhs], declared)
        require.axes("lhs_ragged_dims", self.lhs_ragged, lhs)
        if len(self.lhs_ragged) != 1 or not sizes.rank or not sizes.element_type.is_integer:
            raise VerifyError("ragged-dot needs one ragged dimension, and integers as its group sizes")
        (axis,), (*leading, groups) = self.lhs_ragged, sizes.dimensions
        if leading and leading != [lhs.dimensions[d] for d in self.leading(lhs.rank)]:
            raise VerifyError(f"the group sizes {sizes} do not fit dimension {axis} of {lhs}")
        free = self.rhs_free(rhs.rank)
        wanted = [groups] if axis in self.lhs_free(lhs.rank) else []
        if not set(self.rhs_group) <= set(free) or [rhs.dimensions[d] for d in self.rhs_group] != wanted:
            raise VerifyError(f"rhs_group_dims={braces(self.rhs_group)} of {rhs} does not fit the group sizes {sizes}")
        if wanted:
            return _without(result, result.rank - len(free) + free.index(self.rhs_group[0]))
        return result.with_dimensions((groups, *result.dimensions)) if axis in self.lhs_contracting else result


class ScaledDot(DotDimensions, opcode="scaled-dot", arity=4):
    """For (lhs, rhs, left scales, right scales): the dot of the two, each cut into equal blocks with a scale apiece."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        if not all(each.element_type.is_float for each in operands):
            raise VerifyError(f"scaled-dot needs floats, not {Shape.tuple(operands)}")
        return self.dot.infer(operands[:2], declared)
