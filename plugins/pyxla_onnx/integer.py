"""Matmuls and convolutions of quantized tensors, in integers.

The operands stay s8 or u8 and the result is s32, which is what int8 kernels take. The zero points come off afterwards:

    sum((a - za) (b - zb)) = sum(a b) - zb sum(a) - za (sum(b) - K zb)

where the sums of constant weights are found while loading, and a term whose zero point is 0 is left out.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyxla import ElementType
from pyxla.plugin import ops
from pyxla_onnx.weights import stored
from pyxla_tensors.linear_algebra import matmul
from pyxla_tensors.tensor import Tensor
from pyxla_tensors.windows import Window, convolve, pool

_S32 = ElementType.S32
_MOST_TERMS = 2**31 // 255**2


@dataclass(frozen=True, eq=False)
class Dequantized(Tensor):
    """The result of DequantizeLinear, which remembers its integers. The scale and zero point broadcast to those.

    A matmul or a convolution of two of these takes the integers instead, and the floats are then dead code.
    """

    integers: Tensor
    scale: Tensor
    zero: Tensor

    def transpose(self, permutation: Iterable[int]) -> Dequantized:
        order = list(permutation)
        parts = (each.transpose(order) for each in (self.integers, self.scale, self.zero))
        return Dequantized(self.build, super().transpose(order).instruction, *parts)

    def can_be_summed(self, axes: Sequence[int]) -> bool:
        """Whether the scale is the same along those axes, and a sum of products along them fits an s32."""
        is_uniform = all(self.scale.shape[d] == self.zero.shape[d] == 1 for d in axes)
        return is_uniform and math.prod(self.shape[d] for d in axes) <= _MOST_TERMS


def _is(x: Tensor, number: int) -> bool:
    return x.value is not None and bool(np.all(x.value == number))


def _centered(weights: Tensor, zero: Tensor) -> tuple[Tensor, Tensor]:
    """Constant u8 weights about 128 are s8 weights about 0, which need no correction."""
    if weights.dtype is ElementType.U8 and _is(zero, 128) and (value := stored(weights)) is not None:
        return Tensor.constant(weights.build, (value ^ 128).view(np.int8)), zero.full(0)
    return weights, zero


def _sum(x: Tensor, axes: Sequence[int]) -> Tensor:
    if (value := stored(x)) is not None:
        return Tensor.constant(x.build, value.sum(tuple(axes), np.int32, keepdims=True))
    return x.astype(_S32).sum(axes, keep=True)


def integer_matmul(a: Tensor, a_zero: Tensor, b: Tensor, b_zero: Tensor) -> Tensor:
    """Of matrices, or stacks of them. The zero points may differ among the rows of `a` and the columns of `b`."""
    b, b_zero = _centered(b, b_zero)
    total, a_zero, b_zero = matmul(a, b, _S32), a_zero.astype(_S32), b_zero.astype(_S32)
    if not _is(b_zero, 0):
        total -= b_zero * _sum(a, [-1])
    if not _is(a_zero, 0):
        total -= a_zero * (_sum(b, [-2]) - b_zero * a.shape[-1])
    return total


def integer_convolution(x: Tensor, x_zero: Tensor, w: Tensor, w_zero: Tensor, window: Window, groups: int) -> Tensor:
    """The image has one zero point, and the kernel one for all output channels or one for each."""
    x_zero = x_zero.reshape(())
    w, w_zero = _centered(w, w_zero)
    if not _is(x_zero, 0):  # The padding stands for zeros, so it holds the zero point.
        x = x.pad([(0, 0), (0, 0), *((each.padding_low, each.padding_high) for each in window)], x_zero)
        window = tuple(replace(each, padding_low=0, padding_high=0) for each in window)
    total, w_zero = convolve(x, w, window, groups, _S32), w_zero.astype(_S32).along(1, x.rank)
    if not _is(w_zero, 0):
        batch, channels, *positions = total.shape
        by_group = x.astype(_S32).reshape((batch, groups, w.shape[1], *x.shape[2:])).sum([2], keep=True)
        covered = pool(by_group, "add", (*[ops.WindowDimension()] * 3, *window))
        total -= w_zero * covered.broadcast_to((batch, groups, channels // groups, *positions)).reshape(total.shape)
    if not _is(x_zero, 0):
        total -= x_zero.astype(_S32) * (_sum(w, range(1, w.rank)).along(1, x.rank) - w_zero * math.prod(w.shape[1:]))
    return total
