"""Quantizing and dequantizing, and the operators that take quantized tensors."""

from __future__ import annotations

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from pyxla import ElementType, UnsupportedError, VerifyError
from pyxla_onnx.integer import Dequantized, integer_convolution, integer_matmul
from pyxla_onnx.rules.casts import to_float
from pyxla_onnx.rules.convolution import window_of, with_bias
from pyxla_onnx.site import Site, rule
from pyxla_tensors.tensor import Tensor, concatenate

_F32, _S8, _U8 = ElementType.F32, ElementType.S8, ElementType.U8


def _spread(site: Site, x: Tensor, parameter: Tensor) -> Tensor:
    """A scale or a zero point with the rank of x: one for all, for each index along an axis, or for each block."""
    if parameter.size == 1:
        return parameter.reshape([1] * x.rank)
    axis, block = x.axis(site.get("axis", 1)), site.get("block_size", 0)
    if not block:
        return parameter.reshape([x.shape[axis]]).along(axis, x.rank)
    before, count, after = x.shape[:axis], parameter.shape[axis], x.shape[axis + 1 :]
    repeated = parameter.expand_dims(axis + 1).broadcast_to((*before, count, block, *after))
    return repeated.reshape((*before, count * block, *after)).slice(axis, 0, x.shape[axis])


def _rounded(x: Tensor, zero: Tensor) -> Tensor:
    """The integers nearest to x, about a zero point of their type."""
    limits = ml_dtypes.iinfo(zero.dtype.dtype)
    moved = x.widened().apply("round-nearest-even") + zero.astype(x.widened().dtype)
    return moved.clip(int(limits.min), int(limits.max)).astype(zero.dtype)


@rule("QuantizeLinear")
def quantize(site: Site, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    zero = _spread(site, x, zero or site.constant(0, site.dtype("output_dtype", _U8)))
    precision = site.dtype("precision", scale.dtype if scale.dtype.is_float and scale.dtype.bits >= 16 else _F32)
    steps = x.astype(precision) / _spread(site, x, scale).astype(precision)
    if zero.dtype.is_integer:
        return _rounded(steps, zero)
    return to_float(steps.widened() + zero.astype(steps.widened().dtype), zero.dtype, site.get("saturate", True))


@rule("DequantizeLinear")
def dequantize(site: Site, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    dtype, scale = site.dtype("output_dtype", scale.dtype), _spread(site, x, scale).astype(_F32)
    zero = _spread(site, x, zero or x.like(0))
    is_centered = zero.value is not None and not zero.value.any()
    y = ((x.astype(_F32) if is_centered else x.astype(_F32) - zero.astype(_F32)) * scale).astype(dtype)
    return Dequantized(site.build, y.instruction, x, scale, zero) if x.dtype in (_S8, _U8) else y


@rule("DynamicQuantizeLinear")
def _quantize_to_fit(site: Site, x: Tensor) -> list[Tensor]:
    low, high = x.reduce("minimum").minimum(0), x.reduce("maximum").maximum(0)
    scale = low.equals(high).where(1, (high - low) / 255)
    zero = _rounded(-low / scale, site.constant(0, _U8))
    return [_rounded(x / scale, zero), scale, zero]


def _of_rows(parameter: Tensor) -> Tensor:
    """A vector that goes with the left operand of a matmul has one element for each row."""
    return parameter.expand_dims(1) if parameter.rank == 1 else parameter


def _of_matrices(a: Tensor, b: Tensor, product: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """A vector on the left is a row, and on the right a column."""
    y = product(a.expand_dims(0) if a.rank == 1 else a, b.expand_dims(1) if b.rank == 1 else b)
    return y.reshape((*y.shape[:-2], *y.shape[-2:-1] * (a.rank > 1), *y.shape[-1:] * (b.rank > 1)))


@rule("MatMulInteger")
def _matmul_integer(
    site: Site, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return _of_matrices(a, b, lambda a, b: integer_matmul(a, _of_rows(a_zero or a.like(0)), b, b_zero or b.like(0)))


@rule("QLinearMatMul")
def _quantized_matmul(site: Site, *inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    if not all(each.dtype.is_integer for each in (a, b, zero)):
        raise UnsupportedError("pyxla supports it for integers, and not for floats of 8 bits")
    factor = _of_rows(a_scale).astype(_F32) * b_scale.astype(_F32) / scale.astype(_F32)

    def product(a: Tensor, b: Tensor) -> Tensor:
        return _rounded(integer_matmul(a, _of_rows(a_zero), b, b_zero).astype(_F32) * factor, zero)

    return _of_matrices(a, b, product)


@rule("ConvInteger")
def _convolve_integers(
    site: Site, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None
) -> Tensor:
    window = window_of(site, x.shape[2:], w.shape[2:])
    return integer_convolution(x, x_zero or x.like(0), w, w_zero or w.like(0), window, site.get("group"))


@rule("QLinearConv")
def _quantized_convolution(site: Site, *inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    total = with_bias(_convolve_integers(site, x, w, x_zero, w_zero), bias[0] if bias else None)
    return _rounded(total.astype(_F32) * (x_scale * w_scale / scale).along(1, x.rank), zero)


# The bits of a weight, and whether a block has a second f16 after its scale. All have 32 weights to a block.
_GGUF = {f"gguf:q{bits}_{second}": (bits, second) for bits in (4, 5, 8) for second in (0, 1)}


@rule("DequantizePacked")
def _dequantize_packed(site: Site, x: Tensor) -> Tensor:
    (bits, has_second), shape = site.choose("format", _GGUF), site.get("shape")
    if shape[-1] % 32:
        raise VerifyError(f"the rows of {list(shape)} are not whole blocks of 32")
    head, size = 2 + 2 * has_second, 2 + 2 * has_second + 4 * bits
    blocks = x.reshape((math.prod(shape) // 32, size))
    floats = blocks.slice(1, 0, head).reshape((blocks.shape[0], head // 2, 2)).view(ElementType.F16).astype(_F32)
    if bits == 8:
        y = blocks.slice(1, head, size).view(_S8).astype(_F32) * floats.slice(1, 0, 1)
    else:
        nibbles = blocks.slice(1, size - 16, size)
        weights = concatenate([nibbles & 15, nibbles >> 4], 1)
        if bits == 5:
            fifths = blocks.slice(1, head, head + 4).expand_dims(2) >> np.arange(8)
            weights |= (fifths.reshape(weights.shape) & 1) << 4
        y = (weights.astype(_F32) - (0 if has_second else 2 ** (bits - 1))) * floats.slice(1, 0, 1)
        y = y + floats.slice(1, 1, 2) if has_second else y
    return y.reshape(shape).astype(site.dtype("output_dtype"))
