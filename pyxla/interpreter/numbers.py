"""Element types in NumPy: their bits, their conversions, and the wider types in which the narrow ones compute."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from pyxla.ir import ElementType
from pyxla.ir.element_type import integer_range

Array = npt.NDArray[Any]

_WIDE_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_IEEE_BYTES = (ElementType.F8E3M4, ElementType.F8E4M3, ElementType.F8E5M2)


def widen(x: Array) -> Array:
    """The same values in a type that NumPy computes in: f32 for narrower floats, 8 bits for narrower integers."""
    if x.dtype.kind in "biuc" or x.dtype in _WIDE_FLOATS:
        return x
    kind = ElementType.of(x.dtype)
    if kind.is_float:
        return x.astype(np.float32)
    return x.astype(np.int8 if kind.is_signed else np.uint8)


def precise(x: Array) -> Array:
    """Floats in double precision, so that a long or delicate computation rounds only once; `widen` for the rest."""
    x = widen(x)
    return x.astype(np.promote_types(x.dtype, np.float64), copy=False) if x.dtype.kind in "fc" else x


def convert(x: Array, target: ElementType) -> Array:
    """XLA's conversion: integers wrap, floats round to the nearest, and casts from floats saturate."""
    if x.dtype == target.dtype and target.bits > 1:  # a 1-bit integer may share its dtype with the 8-bit one
        return x
    x = widen(np.asarray(x))
    if target is ElementType.PRED:
        return np.asarray(x != 0)
    if x.dtype.kind == "c" and not target.is_complex:
        x = x.real
    if target.is_integer:
        x = _saturate(x, target) if x.dtype.kind == "f" else x
        if target.bits < 8:
            spare = 8 - target.bits
            x = np.asarray((x.astype(np.int8 if target.is_signed else np.uint8) << spare) >> spare)
    elif target.bits < 32:
        # XLA goes from f64 straight to the 8-bit floats, but to the 16-bit ones by way of f32.
        x = _round_to_odd(x) if x.dtype == np.float64 and target.bits <= 8 else x.astype(np.float32, copy=False)
    return x.astype(target.dtype)


def _saturate(x: Array, target: ElementType) -> Array:
    low, high = integer_range(target)
    too_high = x >= float(high + 1)  # a power of two, which a float holds exactly
    inside = np.where(too_high | np.isnan(x), 0, np.maximum(x, float(low)))
    holder = np.dtype(f"{'i' if target.is_signed else 'u'}{target.byte_width}")
    return np.where(too_high, holder.type(high), inside.astype(holder))


def _round_to_odd(exact: Array) -> Array:
    """An f64 as f32, with the last bit set if inexact. Rounding that to fewer bits is as good as rounding once."""
    nearest = exact.astype(np.float32)
    toward_zero = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(exact))
    return np.asarray(toward_zero | ((nearest != exact) & ~np.isnan(exact))).view(np.float32)


def bits_of(x: Array, kind: ElementType) -> Array:
    """The bits of each real element, as an unsigned integer."""
    bits = x.view(f"u{kind.byte_width}")
    return np.asarray(bits & ((1 << kind.bits) - 1)) if kind.bits < 8 else bits


def total_order(x: Array) -> Array:
    """Integers that are ordered as the elements are in XLA's total order: -NaN < -inf < -0 < +0 < +inf < +NaN."""
    if ElementType.of(x.dtype) not in _IEEE_BYTES:  # widening those would make all their NaNs alike
        x = widen(x)
        if x.dtype.kind != "f":
            return x
    return _flip_negatives(x.view(f"i{x.dtype.itemsize}"))


def _flip_negatives(bits: Array) -> Array:
    """Between sign and magnitude, as in a float, and an integer of the same order. It is its own inverse."""
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def to_ranks(x: Array, extreme: np.ufunc) -> Array:
    """Integers on which NumPy's maximum or minimum does what XLA's does on floats: NaN wins, and -0 is below +0."""
    x = widen(x)
    winning_nan = np.copysign(x.dtype.type(np.nan), 1 if extreme is np.maximum else -1)
    return total_order(np.where(np.isnan(x), winning_nan, x))


def from_ranks(ranks: Array) -> Array:
    x = _flip_negatives(np.asarray(ranks)).view(f"f{ranks.dtype.itemsize}")
    return np.where(np.isnan(x), np.nan, x)


def reinterpret(x: Array, kind: ElementType, dimensions: tuple[int, ...]) -> Array:
    """The row-major bytes of `x`, read as another array."""
    return np.ascontiguousarray(x).reshape(-1).view(np.uint8).view(kind.dtype).reshape(dimensions)
