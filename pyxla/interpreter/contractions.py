"""Sums of products, as matrix multiplications. Floats are summed in double precision and rounded once."""

from __future__ import annotations

import math

import numpy as np

from pyxla.interpreter.evaluation import Evaluator, rule
from pyxla.interpreter.movement import pad
from pyxla.interpreter.numbers import Array, convert
from pyxla.interpreter.reductions import window_padding, window_slice
from pyxla.ir import ElementType, Instruction, ops


def _factors(instruction: Instruction, *operands: Array) -> list[Array]:
    """The operands in the type in which their products are summed."""
    dtypes = [each.shape.element_type for each in (instruction, *instruction.operands)]
    if any(each.is_complex for each in dtypes):
        dtype = ElementType.C128
    elif any(each.is_float for each in dtypes):
        dtype = ElementType.F64
    else:
        dtype = ElementType.S64  # wrapping at the end gives what wrapping at each step would
    return [convert(each, dtype) for each in operands]


def _grouped(x: Array, *groups: tuple[int, ...]) -> Array:
    """`x` with one dimension for each group of its dimensions."""
    sizes = [math.prod(x.shape[d] for d in group) for group in groups]
    return x.transpose([d for group in groups for d in group]).reshape(sizes)


@rule(ops.Dot, copies=10)
def _dot(evaluator: Evaluator, op: ops.Dot, instruction: Instruction, lhs: Array, rhs: Array) -> Array:
    lhs, rhs = _factors(instruction, lhs, rhs)
    lhs = _grouped(lhs, op.lhs_batch, op.lhs_free(lhs.ndim), op.lhs_contracting)
    rhs = _grouped(rhs, op.rhs_batch, op.rhs_contracting, op.rhs_free(rhs.ndim))
    return convert((lhs @ rhs).reshape(instruction.shape.dimensions), instruction.shape.element_type)


@rule(ops.Convolution, copies=12)
def _convolution(
    evaluator: Evaluator, op: ops.Convolution, instruction: Instruction, image: Array, kernel: Array
) -> Array:
    d, shape, groups = op.dimensions, instruction.shape, op.feature_group_count * op.batch_group_count
    if not (shape.size and kernel.size):
        return np.zeros(shape.dimensions, shape.element_type.dtype)
    output_order = (d.output_batch, *d.output_spatial, d.output_feature)
    batch, *positions, outputs = (shape.dimensions[each] for each in output_order)
    image, kernel = _factors(instruction, image, kernel)

    # The kernel becomes [offsets..., group, input, output], and the image [group, batch, positions..., input].
    kernel = kernel.transpose(*d.kernel_spatial, d.kernel_input_feature, d.kernel_output_feature)
    kernel = np.flip(kernel, tuple(axis for axis, each in enumerate(op.window) if each.reversal))
    *sizes, inputs, _ = kernel.shape
    kernel = kernel.reshape(*sizes, inputs, groups, outputs // groups).swapaxes(-2, -3)
    image = image.transpose(d.input_batch, *d.input_spatial, d.input_feature)
    image = pad(image, 0, [(0, 0, 0), *window_padding(op.window), (0, 0, 0)])
    if op.batch_group_count > 1:
        image = image.reshape(groups, batch, *image.shape[1:])
    else:
        image = np.moveaxis(image.reshape(*image.shape[:-1], groups, inputs), -2, 0)

    total = np.zeros((groups, batch * math.prod(positions), outputs // groups), image.dtype)
    for offsets in np.ndindex(*sizes):
        seen = image[:, :, *map(window_slice, op.window, offsets, positions)]
        total += seen.reshape(groups, -1, inputs) @ kernel[offsets]
    result = total.swapaxes(0, 1).reshape(batch, *positions, outputs)
    return convert(result.transpose(np.argsort(output_order)), shape.element_type)
