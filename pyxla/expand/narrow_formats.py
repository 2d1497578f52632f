"""Between the bits of a narrow type and its value in a wider one, in integer and f32 arithmetic without a branch.

Narrow floats compute in f32, and integers of under a byte in 8 bits. No step needs a subnormal f32 to survive
arithmetic, since compiled code flushes those.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import ml_dtypes
import numpy as np

from pyxla.expand.elementwise import round_off, unsigned
from pyxla.formulas.term import Term, where
from pyxla.ir import ElementType
from pyxla.ir.element_type import integer_range

F32, F64, S32, U32 = ElementType.F32, ElementType.F64, ElementType.S32, ElementType.U32
_MANTISSA, _BIAS, _INFINITY, _NAN = 23, 127, 0x7F80_0000, 0x7FC0_0000  # of f32


class _Format(NamedTuple):
    """A float with a sign bit and subnormals. `largest`, `overflow` and `nan` are bit patterns."""

    dropped: int  # how many fewer mantissa bits it has than f32
    rebias: int  # what its exponent field lacks, at the place of f32's
    smallest_normal: float
    smallest: float
    sign: int
    largest: int
    overflow: int  # infinity; without one, NaN; without either, the largest
    nan: int

    @property
    def has_negative_zero(self) -> bool:
        """If not, that pattern is the only NaN."""
        return self.nan != self.sign or self.overflow == self.largest


@functools.cache
def _format_of(dtype: ElementType) -> _Format:
    info = ml_dtypes.finfo(dtype.dtype)
    with np.errstate(all="ignore"):
        patterns = np.array([info.max, np.inf, np.nan], np.float32).astype(dtype.dtype).view(unsigned(dtype.bits).dtype)
    largest, overflow, nan = map(int, patterns)
    return _Format(
        dropped=_MANTISSA - info.nmant,
        rebias=(_BIAS - 1 + info.minexp) << _MANTISSA,
        smallest_normal=float(info.smallest_normal),
        smallest=float(info.smallest_subnormal),
        sign=1 << (dtype.bits - 1),
        largest=largest,
        overflow=overflow,
        nan=nan,
    )


def wide_type(dtype: ElementType) -> ElementType:
    """The type in which a narrow one computes."""
    return F32 if dtype.is_float else ElementType.integer(8, dtype.is_signed)


def decode(bits: Term, dtype: ElementType) -> Term:
    """The value, exactly."""
    if dtype.is_integer:
        return extend(bits, dtype.bits, dtype.is_signed)
    code = bits.convert(S32)
    if dtype is ElementType.BF16:
        return (code << 16).bitcast(F32)
    if dtype is ElementType.F8E8M0FNU:  # an exponent alone
        return where(code.equals(0xFF), _NAN, (code << _MANTISSA).at_least(1 << (_MANTISSA - 1))).bitcast(F32)
    form = _format_of(dtype)
    magnitude = code & (form.sign - 1)
    subnormal = (magnitude.convert(F32) * form.smallest).bitcast(S32)
    value = where(magnitude < (1 << (_MANTISSA - form.dropped)), subnormal, (magnitude << form.dropped) + form.rebias)
    if not form.has_negative_zero:
        value = where(code.equals(form.nan), _NAN, value)
    elif form.overflow != form.largest:
        value = where(magnitude > form.largest, value | (_NAN if form.overflow == form.nan else _INFINITY), value)
    return (value | ((code & form.sign) << (32 - dtype.bits))).bitcast(F32)


def extend(bits: Term, width: int, signed: bool) -> Term:
    """The integer in the low `width` bits of a byte."""
    if not signed:
        return bits & ((1 << width) - 1)
    return (bits.convert(ElementType.S8) << (8 - width)).shift_signed(8 - width)


def encode(x: Term, dtype: ElementType) -> Term:
    """The bits of `x` converted to `dtype`, from any type that kernels compute in."""
    storage = unsigned(dtype.bits)
    if dtype.is_integer:
        if x.element_type.is_float:
            x = saturate(x.convert(wide_type(dtype)), dtype)
        return x.convert(storage) & ((1 << dtype.bits) - 1)
    x = _to_f32(x, dtype)
    bits = x.bitcast(S32)
    if dtype is ElementType.BF16:
        return where(x.differs(x), (bits >> 16) | 0x40, round_off(bits, 16)).convert(storage)
    if dtype is ElementType.F8E8M0FNU:
        exponent = where(bits >= (3 << (_MANTISSA - 2)), (bits + (1 << (_MANTISSA - 1))) >> _MANTISSA, 0)
        return where((bits > 0) & (bits < _INFINITY), exponent, 0xFF).convert(storage)

    form = _format_of(dtype)
    magnitude = bits & 0x7FFF_FFFF
    # Adding a number whose last place is the smallest subnormal lets the processor do the rounding.
    anchor = np.float32(form.smallest * 2**_MANTISSA)
    subnormal = (magnitude.bitcast(F32) + float(anchor)).bitcast(S32) - int(anchor.view(np.int32))
    normal = round_off(magnitude - form.rebias, form.dropped).at_most(form.overflow)
    code = where(magnitude.bitcast(F32) < form.smallest_normal, subnormal, normal)
    if form.nan != form.overflow:
        code = where(magnitude > _INFINITY, form.nan, code)
    signed = code | ((bits >> (32 - dtype.bits)) & form.sign)
    return (signed if form.has_negative_zero else where(code.equals(0), 0, signed)).convert(storage)


def saturate(x: Term, dtype: ElementType) -> Term:
    """An 8-bit integer, brought into the range of a narrower one."""
    low, high = integer_range(dtype)
    return x.at_least(low).at_most(high)


def _to_f32(x: Term, dtype: ElementType) -> Term:
    """As in XLA, only an f64 goes straight to an 8-bit float. Its f32 is odd if inexact, and so is no tie."""
    nearest = x.convert(F32)
    if x.element_type is not F64 or dtype.bits > 8:
        return nearest
    back = nearest.convert(F64)
    toward_zero = nearest.bitcast(U32) - (abs(back) > abs(x)).convert(U32)
    return (toward_zero | back.differs(x).convert(U32)).bitcast(F32)
