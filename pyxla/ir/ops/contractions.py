"""Sums of products."""

from __future__ import annotations

from dataclasses import dataclass

from pyxla.errors import VerifyError
from pyxla.ir import require
from pyxla.ir.op import Ints, Op, Shapes, attribute, braces
from pyxla.ir.ops.reductions import Window
from pyxla.ir.shape import Shape
from pyxla.ir.traits import Contraction

_DOT = "dot_dimension_numbers."


class DotDimensions(Op):
    """The result has the batch dimensions, then the other dimensions of the left operand, then those of the right."""

    lhs_contracting: Ints = attribute("lhs_contracting_dims", _DOT + "lhs_contracting_dimensions", ())
    rhs_contracting: Ints = attribute("rhs_contracting_dims", _DOT + "rhs_contracting_dimensions", ())
    lhs_batch: Ints = attribute("lhs_batch_dims", _DOT + "lhs_batch_dimensions", ())
    rhs_batch: Ints = attribute("rhs_batch_dims", _DOT + "rhs_batch_dimensions", ())

    @property
    def dot(self) -> Dot:
        return Dot(self.lhs_contracting, self.rhs_contracting, self.lhs_batch, self.rhs_batch)

    def lhs_free(self, rank: int) -> Ints:
        return tuple(d for d in range(rank) if d not in self.lhs_contracting and d not in self.lhs_batch)

    def rhs_free(self, rank: int) -> Ints:
        return tuple(d for d in range(rank) if d not in self.rhs_contracting and d not in self.rhs_batch)


class Dot(DotDimensions, Contraction, opcode="dot", arity=2):
    """Products summed over the contracting dimensions, in the declared element type."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        lhs, rhs = operands
        require.arrays([lhs, rhs, declared])
        require.axes("the left batch and contracting dimensions", self.lhs_batch + self.lhs_contracting, lhs)
        require.axes("the right batch and contracting dimensions", self.rhs_batch + self.rhs_contracting, rhs)
        for left, right in (self.lhs_batch, self.rhs_batch), (self.lhs_contracting, self.rhs_contracting):
            if [lhs.dimensions[d] for d in left] != [rhs.dimensions[d] for d in right]:
                raise VerifyError(f"dimensions {braces(left)} of {lhs} must equal dimensions {braces(right)} of {rhs}")
        dimensions = [lhs.dimensions[d] for d in self.lhs_batch + self.lhs_free(lhs.rank)]
        return declared.with_dimensions((*dimensions, *(rhs.dimensions[d] for d in self.rhs_free(rhs.rank))))


@dataclass(frozen=True, slots=True)
class ConvolutionDimensions:
    """Which dimension of the input, the kernel and the output plays which part."""

    input_batch: int
    input_feature: int
    input_spatial: Ints
    kernel_input_feature: int
    kernel_output_feature: int
    kernel_spatial: Ints
    output_batch: int
    output_feature: int
    output_spatial: Ints


class Convolution(Contraction, opcode="convolution", arity=2):
    """The dot product of the kernel, the second operand, with each position of a window over the first.

    With groups, the g-th part of the output features sees only the g-th part of the input's features or batch.
    """

    dimensions: ConvolutionDimensions = attribute("dim_labels", "convolution_dimension_numbers")
    window: Window = attribute("window", default=())
    feature_group_count: int = attribute("feature_group_count", default=1)
    batch_group_count: int = attribute("batch_group_count", default=1)

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        image, kernel = operands
        require.arrays([image, kernel, declared])
        d, rank = self.dimensions, len(self.window) + 2
        output_order = (d.output_batch, d.output_feature, *d.output_spatial)
        orders = (
            (d.input_batch, d.input_feature, *d.input_spatial),
            (d.kernel_input_feature, d.kernel_output_feature, *d.kernel_spatial),
            output_order,
        )
        if image.rank != rank or kernel.rank != rank or any(sorted(each) != list(range(rank)) for each in orders):
            raise VerifyError(f"dim_labels and the window must name each dimension of {image} and {kernel} once")
        batch, features, *extents = (image.dimensions[each] for each in orders[0])
        inputs, outputs, *sizes = (kernel.dimensions[each] for each in orders[1])
        if sizes != [each.size for each in self.window]:
            raise VerifyError(f"the window must have the size of the kernel's spatial dimensions, {braces(sizes)}")
        by_feature, by_batch = self.feature_group_count, self.batch_group_count
        if min(by_feature, by_batch) != 1:
            raise VerifyError("one of feature_group_count and batch_group_count must be 1, and the other positive")
        if inputs * by_feature != features or outputs % (by_feature * by_batch) or batch % by_batch:
            raise VerifyError(f"the dimensions of {image} and {kernel} do not fit {by_feature * by_batch} group(s)")
        positions = (each.positions(extent) for each, extent in zip(self.window, extents, strict=True))
        placed = sorted(zip(output_order, (batch // by_batch, outputs, *positions), strict=True))
        return declared.with_dimensions(tuple(size for _, size in placed))
