"""Conversions between element types."""

from __future__ import annotations

import math

import ml_dtypes

from pyxla import ElementType, VerifyError
from pyxla_onnx.site import Site, rule
from pyxla_tensors.tensor import Tensor


def to_float(x: Tensor, dtype: ElementType, saturate: bool) -> Tensor:
    """With `saturate`, a float of 8 bits gets its largest value for what is larger. Narrower floats always do."""
    if dtype.bits < 8 or (dtype.bits == 8 and saturate):
        largest = float(ml_dtypes.finfo(dtype.dtype).max)
        x = (x if x.dtype is ElementType.F64 else x.astype(ElementType.F32)).clip(-largest, largest)
    return x.astype(dtype)


def _to_power_of_two(site: Site, x: Tensor) -> Tensor:
    """An e8m0 is the exponent of an f32, which rounding carries into. Its value 255 is NaN."""
    x = abs(x.astype(ElementType.F32))
    carry = site.choose("round_mode", {"up": (1 << 23) - 1, "nearest": 1 << 22, "down": 0})
    bits = x.view(ElementType.U32)
    exponent = (bits + carry) >> 23
    if site.get("round_mode") == "up":  # The least value, 2^-127, is a subnormal f32.
        exponent = (bits <= 1 << 22).where(0, exponent)
    if site.get("saturate"):
        exponent = exponent.minimum(254)
    else:
        exponent = ((bits < 1 << 22) | (x > math.ldexp(1, 127))).where(255, exponent)
    return x.differs(x).where(255, exponent).astype(ElementType.U8).view(ElementType.F8E8M0FNU)


@rule("Cast CastLike")
def _cast(site: Site, x: Tensor, like: Tensor | None = None) -> Tensor:
    dtype = site.dtype("to") if like is None else like.dtype
    if dtype is x.dtype:
        return x
    if dtype is ElementType.PRED:
        return x.widened().differs(0)
    if dtype is ElementType.F8E8M0FNU:
        return _to_power_of_two(site, x)
    if dtype.is_float:
        return to_float(x, dtype, site.get("saturate", True))
    if x.dtype.is_float and dtype.bits < 8:  # Out of range is undefined, and onnx's reference gives 0.
        limits, x = ml_dtypes.iinfo(dtype.dtype), x.widened()
        x = ((x > int(limits.min) - 1) & (x < int(limits.max) + 1)).where(x, 0)
    elif x.dtype.is_float and dtype.bits < 32:
        x = x.astype(ElementType.S32)  # ONNX's runtimes wrap these, where HLO saturates.
    return x.astype(dtype)


@rule("BitCast")
def _bitcast(site: Site, x: Tensor) -> Tensor:
    dtype = site.dtype("to")
    source = x.astype(ElementType.U8) if x.dtype is ElementType.PRED else x
    target = ElementType.U8 if dtype is ElementType.PRED else dtype
    if source.dtype.bits != target.bits:
        raise VerifyError(f"{x.dtype} and {dtype} differ in width")
    return source.view(target).astype(dtype)
