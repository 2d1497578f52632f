"""Elementwise operations that are spelled with simpler ones, so that kernels need not know them.

The rule sees only the types that kernels compute in: the others are lowered to those first.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import ml_dtypes

from pyxla.formulas.term import Term, where
from pyxla.ir import Builder, ElementType, Instruction, ops

_PRED = ElementType.PRED
_LOGICAL = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}


def expand_elementwise(build: Builder, instruction: Instruction) -> Instruction | None:
    """The rule."""
    operands, target = instruction.operands, instruction.shape.element_type
    source = operands[0].shape.element_type
    match instruction.op:
        case ops.Elementwise(function) if source is _PRED and function not in ("and", "or", "xor", "not"):
            if function in _LOGICAL:
                return build.apply(_LOGICAL[function], *operands)
            as_bytes = [build.convert(each, ElementType.U8) for each in operands]
            return build.convert(build.apply(function, *as_bytes), _PRED)
        case ops.Elementwise(function) if function in _FORMULAS and not (function == "power" and source.is_float):
            return _FORMULAS[function](*(Term(build, each) for each in operands)).instruction
        case ops.Compare(direction, "TOTALORDER"):
            x, y = (_total_order(Term(build, each)).instruction for each in operands)
            return build.compare(x, direction, y)
        case ops.Select() if operands[0].shape.rank < instruction.shape.rank:
            return build.select(*operands)
        case ops.Clamp():
            return build.clamp(*operands)
        case ops.ReducePrecision() as op:
            bits = Term(build, operands[0]).bitcast(unsigned(source.bits))
            return reduce_precision(bits, source, op).bitcast(source).instruction
        case ops.StochasticConvert() if source.is_float and target.is_integer:
            return _round_at_random(*(Term(build, each) for each in operands)).convert(target).instruction
        case ops.BitcastConvert() if source.bits != target.bits or _PRED in (source, target):
            bits = to_bits(Term(build, operands[0]))
            return from_bits(regroup(bits, source.bits, target.bits), target).instruction
    return None


def unsigned(bits: int) -> ElementType:
    """The narrowest unsigned type of whole bytes that holds so many bits."""
    return ElementType.integer(max(bits, 8), signed=False)


def to_bits(x: Term) -> Term:
    dtype = x.element_type
    return x.convert(ElementType.U8) if dtype is _PRED else x.bitcast(unsigned(dtype.bits))


def from_bits(bits: Term, dtype: ElementType) -> Term:
    return bits.convert(dtype) if dtype is _PRED else bits.bitcast(dtype)


def regroup(bits: Term, old: int, new: int) -> Term:
    """Unsigned elements of `old` bits as elements of `new` bits. A last dimension lists the narrower, lowest first."""
    if old == new:
        return bits
    build, dimensions = bits.build, bits.instruction.shape.dimensions
    if old > new:
        spread = build.broadcast(bits.instruction, (*dimensions, old // new), range(len(dimensions)))
        shifts = Term(build, build.iota(spread.shape, len(dimensions))) * new
        return ((Term(build, spread) >> shifts) & ((1 << new) - 1)).convert(unsigned(new))
    wide = (bits & ((1 << old) - 1)).convert(unsigned(new))
    shifts = Term(build, build.iota(wide.instruction.shape, len(dimensions) - 1)) * old
    return Term(build, build.reduce((wide << shifts).instruction, 0, [len(dimensions) - 1], "or"))


def reduce_precision(bits: Term, dtype: ElementType, op: ops.ReducePrecision) -> Term:
    """The operation on the bits of an IEEE float."""
    info, sign = ml_dtypes.finfo(dtype.dtype), 1 << (dtype.bits - 1)
    infinity, magnitude = sign - (1 << info.nmant), bits & (sign - 1)
    rounded = magnitude
    if (dropped := info.nmant - op.mantissa_bits) > 0:
        rounded = round_off(magnitude, dropped) << dropped
    if op.exponent_bits < info.nexp:
        bias, reach = 2 ** (info.nexp - 1) - 1, 2 ** (op.exponent_bits - 1) - 1
        rounded = where(rounded < ((bias - reach + 1) << info.nmant), 0, rounded)
        rounded = where(rounded >= ((bias + reach + 1) << info.nmant), infinity, rounded)
    return where(magnitude > infinity, bits, rounded | (bits & sign))


def round_off(bits: Term, count: int) -> Term:
    """`bits / 2**count`, to the nearest and ties to even. In a float, a carry moves on into the exponent."""
    return (bits + ((bits >> count) & 1) + ((1 << (count - 1)) - 1)) >> count


def _total_order(x: Term) -> Term:
    if not x.element_type.is_float:
        return x
    width = x.element_type.bits
    bits = x.bitcast(ElementType.integer(width, signed=True))
    return bits ^ (bits.shift_signed(width - 1) >> 1)


def _sign(x: Term) -> Term:
    return x.at_most(1) if x.element_type.is_unsigned else where(x > 0, 1, where(x < 0, -1, x))


def _round_half_away(x: Term) -> Term:
    # floor(x + 0.5) would be wrong just below a half, where the sum itself rounds up.
    whole = abs(x).apply("floor")
    return where(abs(x) - whole >= 0.5, whole + 1, whole).with_sign_of(x)


def _round_at_random(x: Term, random: Term) -> Term:
    whole = abs(x).apply("floor")
    fraction = ((abs(x) - whole) * 2.0**random.element_type.bits).convert(random.element_type)
    return where(random < fraction, whole + 1, whole).with_sign_of(x)


def _exp2(x: Term) -> Term:
    """The whole part goes straight into the exponent, so a whole `x` gives an exact power of two."""
    dtype = x.element_type
    info = ml_dtypes.finfo(dtype.dtype)
    x = x.at_least(-1.5 * info.maxexp).at_most(1.5 * info.maxexp)
    whole = x.apply("round-nearest-even")
    result = ((x - whole) * math.log(2)).apply("exponential")
    # In two halves, the power overflows and underflows just when the result does.
    exponent = whole.convert(ElementType.S32).convert(ElementType.integer(dtype.bits, signed=True))
    half = exponent.shift_signed(1)
    for part in half, exponent - half:
        result *= ((part + (info.maxexp - 1)) << info.nmant).bitcast(dtype)
    return result


def _log2(x: Term) -> Term:
    """A power of two has no mantissa bits, and must give a whole number."""
    mantissa = to_bits(x) & ((1 << ml_dtypes.finfo(x.element_type.dtype).nmant) - 1)
    result = x.apply("log") * math.log2(math.e)
    return where(mantissa.equals(0), result.apply("round-nearest-even"), result)


def _integer_power(base: Term, exponent: Term) -> Term:
    result, square = base.filled(1), base
    for bit in range(base.element_type.bits):
        result, square = where((exponent & (1 << bit)).differs(0), result * square, result), square * square
    # A negative power is a fraction, and so zero, unless the base is 1 or -1.
    return where((exponent < 0) & abs(base).differs(1), 0, result) if base.element_type.is_signed else result


def _mulhi(x: Term, y: Term) -> Term:
    dtype = x.element_type
    if dtype.bits < 64:
        wide = ElementType.integer(2 * dtype.bits, dtype.is_signed)
        return ((x.convert(wide) * y.convert(wide)) >> dtype.bits).convert(dtype)
    # Long multiplication with two digits of 32 bits.
    digit = 2**32 - 1
    carried = (x >> 32) * (y & digit) + (((x & digit) * (y & digit)) >> 32)
    middle = (x & digit) * (y >> 32) + (carried & digit)
    high = (x >> 32) * (y >> 32) + (carried >> 32) + (middle >> 32)
    return high - where(x < 0, y, 0) - where(y < 0, x, 0) if dtype.is_signed else high


_FORMULAS: dict[str, Callable[..., Term]] = {
    "sign": _sign,
    "is-finite": lambda x: abs(x) < math.inf,
    "round-nearest-afz": _round_half_away,
    "logistic": lambda x: 1 / (1 + (-x).apply("exponential")),
    "exp2": _exp2,
    "log2": _log2,
    "real": lambda x: x,
    "imag": lambda x: x.filled(0),
    "power": _integer_power,
    "mulhi": _mulhi,
}
