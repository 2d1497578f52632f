"""Matmuls, einsum and determinants."""

from __future__ import annotations

import re

from pyxla import ElementType, VerifyError
from pyxla_onnx.integer import Dequantized, integer_matmul
from pyxla_onnx.site import Site, rule
from pyxla_tensors.linear_algebra import determinant_factors, einsum, matmul
from pyxla_tensors.tensor import Tensor


def _in_integers(a: Tensor, b: Tensor) -> Tensor | None:
    """The matmul in f32, if both operands come from int8 in a way that lets their scales be taken out."""
    if not (isinstance(a, Dequantized) and isinstance(b, Dequantized) and min(a.rank, b.rank) >= 2):
        return None
    if not (a.can_be_summed([-1]) and b.can_be_summed([-2])):
        return None
    return integer_matmul(a.integers, a.zero, b.integers, b.zero).astype(ElementType.F32) * (a.scale * b.scale)


@rule("MatMul")
def _matmul(site: Site, a: Tensor, b: Tensor) -> Tensor:
    return (_in_integers(a, b) or matmul(a, b)).astype(a.dtype)


@rule("Gemm")
def _gemm(site: Site, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    if not a.rank or b.rank != 2:
        raise VerifyError(f"cannot multiply {a.instruction.shape} by {b.instruction.shape}")
    left, right = a.rank - 1 - bool(site.get("transA") and a.rank > 1), int(bool(site.get("transB")))
    y = _in_integers(a.moveaxis(left, -1), b.moveaxis(right, 0)) or a.dot(b, ([left], [right]), dtype=a.widened().dtype)
    alpha, beta = site.get("alpha"), site.get("beta")
    if a.dtype.is_integer and not (alpha.is_integer() and beta.is_integer()):
        y = y.astype(ElementType.F64)
    y = y if alpha == 1 else y * alpha
    if c is not None and beta != 0:
        c = c.astype(y.dtype).broadcast_to(y.shape)
        y += c if beta == 1 else c * beta
    return y.astype(a.dtype)


@rule("Einsum")
def _einsum(site: Site, *operands: Tensor) -> Tensor:
    """With no arrow, the result has any ellipsis, and then the letters that occur once, in their order."""
    equation = site.get("equation")
    if "->" not in equation:
        once = sorted(letter for letter in re.findall("[a-zA-Z]", equation) if equation.count(letter) == 1)
        equation += "->" + "..." * ("..." in equation) + "".join(once)
    return einsum(equation, operands)


@rule("Det")
def _determinant(site: Site, x: Tensor) -> Tensor:
    if x.rank < 2 or x.shape[-1] != x.shape[-2]:
        raise VerifyError(f"{x.instruction.shape} must hold square matrices")
    return determinant_factors(x.widened()).reduce("multiply", [-1]).astype(x.dtype)
