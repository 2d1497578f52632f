"""Operations whose result at an index depends only on the operands at that index.

None of these rules looks at an instruction's dimensions, so a reducer can run on whole arrays at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from pyxla.interpreter.evaluation import Evaluator, rule
from pyxla.interpreter.fma import fused_multiply_add
from pyxla.interpreter.numbers import Array, bits_of, convert, precise, reinterpret, total_order, widen
from pyxla.ir import ElementType, Instruction, ops

Functions = dict[str, Callable[..., Any]]


def _sign(x: Array) -> Any:
    if x.dtype.kind == "c":
        size = np.abs(precise(x))
        return np.where(size == 0, x, _complex(x.real / size, x.imag / size))
    return np.where(x == 0, x, np.sign(x))


def _round_half_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _complex(real: Array, imag: Array) -> Array:
    # real + 1j * imag would turn an infinite imaginary part into NaN.
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.promote_types(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


def _maximum(x: Array, y: Array) -> Any:
    """NumPy gives either of two zeros, but XLA has -0 below +0."""
    larger = np.maximum(x, y)
    return np.where(x == y, np.where(np.signbit(x), y, x), larger) if x.dtype.kind == "f" else larger


def _minimum(x: Array, y: Array) -> Any:
    smaller = np.minimum(x, y)
    return np.where(x == y, np.where(np.signbit(x), x, y), smaller) if x.dtype.kind == "f" else smaller


def _quotient(x: Array, y: Array) -> Any:
    """NumPy's complex division overlooks the sign of a zero divisor, and gives NaN for some infinite ones."""
    if x.dtype.kind != "c":
        return x / y
    by_zero = _complex(x.real / y.real, x.imag / y.real)
    return np.where(y == 0, by_zero, np.where(np.isinf(y) & np.isfinite(x), 0, x / y))


def _log1p(z: Array) -> Any:
    if z.dtype.kind != "c":
        return np.log1p(z)
    x, y = z.real, z.imag
    near_zero = np.log1p(x * (2 + x) + y * y) / 2
    return _complex(np.where(np.abs(z) < 0.5, near_zero, np.log(np.hypot(1 + x, y))), np.arctan2(y, 1 + x))


def _expm1(z: Array) -> Any:
    return np.where(np.abs(z.real) < 1, np.expm1(z), np.exp(z) - 1) if z.dtype.kind == "c" else np.expm1(z)


def _rsqrt(z: Array) -> Any:
    root = np.sqrt(z)
    return np.where(np.isinf(root), 0, 1 / root)


def _atan2(y: Array, x: Array) -> Any:
    return -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)) if x.dtype.kind == "c" else np.arctan2(y, x)


# In the operands' own precision, these are exact or correctly rounded.
_ROUNDED_ONCE: Functions = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "fma": fused_multiply_add,
    "negate": np.negative,
    "abs": np.abs,
    "sign": _sign,
    "maximum": _maximum,
    "minimum": _minimum,
    "remainder": np.fmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "ceil": np.ceil,
    "floor": np.floor,
    "round-nearest-even": np.rint,
    "round-nearest-afz": _round_half_away,
    "is-finite": np.isfinite,
    "real": np.real,
    "imag": np.imag,
    "complex": _complex,
}

_IN_DOUBLE_PRECISION: Functions = {
    "divide": _quotient,
    # NumPy takes the square root for a broadcast 0.5, which differs at minus infinity.
    "power": lambda x, y: np.power(x, np.array(y, ndmin=1)).reshape(np.broadcast(x, y).shape),
    "sqrt": np.sqrt,
    "rsqrt": _rsqrt,
    "cbrt": lambda x: np.power(x, 1 / 3) if x.dtype.kind == "c" else np.cbrt(x),
    "exponential": np.exp,
    "exponential-minus-one": _expm1,
    "exp2": np.exp2,
    "log": np.log,
    "log2": np.log2,
    "log-plus-one": _log1p,
    "logistic": lambda x: np.where(x.real < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x))),
    "erf": lambda x: np.fromiter(map(math.erf, x.flat), np.float64, x.size).reshape(x.shape),
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan2": _atan2,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
}


def _unsigned(bits: int, x: Array) -> Array:
    return np.asarray(x.astype(f"u{x.dtype.itemsize}") & ((1 << bits) - 1))


def _signed(bits: int, x: Array) -> Array:
    spare = 8 * x.dtype.itemsize - bits
    return np.asarray((x.astype(f"i{x.dtype.itemsize}") << spare) >> spare)


def _divide(bits: int, x: Array, y: Array) -> Any:
    """Toward zero; by zero, all ones."""
    return np.where(y == 0, ~np.zeros_like(x), (x - np.fmod(x, y)) // y)


def _power(bits: int, base: Array, exponent: Array) -> Any:
    """A negative power is a fraction, and so zero, unless the base is 1 or -1."""
    result, square = np.ones_like(base), base
    for bit in range(bits):
        result, square = np.where((exponent >> bit) & 1, result * square, result), square * square
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, result)


def _count_leading_zeros(bits: int, x: Array) -> Any:
    smeared = _unsigned(bits, x)
    for step in range((bits - 1).bit_length()):
        smeared = smeared | (smeared >> (1 << step))
    return bits - np.bitwise_count(smeared)


def _mulhi(bits: int, x: Array, y: Array) -> Any:
    return np.asarray((x.astype(object) * y.astype(object)) >> bits, object).astype(x.dtype)


def _shift_right_arithmetic(bits: int, x: Array, count: Array) -> Any:
    return _signed(bits, x) >> np.minimum(_unsigned(bits, count), bits - 1).astype(np.int8)


# Each takes the width first. NumPy, like XLA, gives zero for a shift of an unsigned integer by its width or more.
_ON_INTEGERS: Functions = {
    "divide": _divide,
    "remainder": lambda bits, x, y: np.where(y == 0, x, np.fmod(x, y)),
    "power": _power,
    "mulhi": _mulhi,
    "popcnt": lambda bits, x: np.bitwise_count(_unsigned(bits, x)),
    "count-leading-zeros": _count_leading_zeros,
    "shift-left": lambda bits, x, count: _unsigned(bits, x) << _unsigned(bits, count),
    "shift-right-logical": lambda bits, x, count: _unsigned(bits, x) >> _unsigned(bits, count),
    "shift-right-arithmetic": _shift_right_arithmetic,
}

_COMPARISONS: Functions = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}


@rule(ops.Elementwise, copies=6)
def _elementwise(evaluator: Evaluator, op: ops.Elementwise, instruction: Instruction, *operands: Array) -> Array:
    function, dtype = op.function, instruction.shape.element_type
    if operands[0].dtype.kind == "b" and function not in ("and", "or", "xor", "not"):
        operands = tuple(each.astype(np.uint8) for each in operands)
    if function in _ON_INTEGERS and not (dtype.is_float or dtype.is_complex):
        result = _ON_INTEGERS[function](dtype.bits, *map(widen, operands))
    elif function in _IN_DOUBLE_PRECISION:
        result = _IN_DOUBLE_PRECISION[function](*map(precise, operands))
    else:
        result = _ROUNDED_ONCE[function](*map(widen, operands))
    return convert(result, dtype)


@rule(ops.Compare, copies=4)
def _compare(evaluator: Evaluator, op: ops.Compare, instruction: Instruction, x: Array, y: Array) -> Any:
    key = total_order if op.kind == "TOTALORDER" else widen
    return _COMPARISONS[op.direction](key(x), key(y))


@rule(ops.Select)
def _select(
    evaluator: Evaluator, op: ops.Select, instruction: Instruction, condition: Array, x: Array, y: Array
) -> Array:
    return np.where(condition, x, y)


@rule(ops.Clamp, copies=4)
def _clamp(evaluator: Evaluator, op: ops.Clamp, instruction: Instruction, low: Array, x: Array, high: Array) -> Array:
    return convert(_minimum(_maximum(widen(low), widen(x)), widen(high)), instruction.shape.element_type)


@rule(ops.Convert, copies=4)
def _convert(evaluator: Evaluator, op: ops.Convert, instruction: Instruction, x: Array) -> Array:
    return convert(x, instruction.shape.element_type)


@rule(ops.StochasticConvert, copies=10)
def _stochastic_convert(
    evaluator: Evaluator, op: ops.StochasticConvert, instruction: Instruction, x: Array, random: Array
) -> Array:
    x, bits = precise(x), instruction.operands[1].shape.element_type
    fraction, whole = np.modf(np.abs(x))
    rounds_up = widen(random) < widen(convert(np.ldexp(fraction, bits.bits), bits))
    return convert(np.copysign(whole + rounds_up, x), instruction.shape.element_type)


@rule(ops.BitcastConvert, copies=3)
def _bitcast_convert(evaluator: Evaluator, op: ops.BitcastConvert, instruction: Instruction, x: Array) -> Array:
    source, target = instruction.operands[0].shape.element_type, instruction.shape.element_type
    dimensions = x.shape if source.bits == target.bits else instruction.shape.dimensions
    if min(source.bits, target.bits) >= 8:
        return reinterpret(x, target, dimensions)
    # NumPy gives each sub-byte element a byte of its own, so go through single bits.
    source_bytes = reinterpret(x, ElementType.U8, (x.size, source.byte_width))
    bits = np.unpackbits(source_bytes, axis=1, count=source.bits, bitorder="little")
    return reinterpret(np.packbits(bits.reshape(-1, target.bits), axis=1, bitorder="little"), target, dimensions)


@rule(ops.ReducePrecision, copies=6)
def _reduce_precision(evaluator: Evaluator, op: ops.ReducePrecision, instruction: Instruction, x: Array) -> Array:
    dtype = instruction.shape.element_type
    held = dtype if dtype.bits >= 16 else ElementType.F32
    x, info = convert(x, held), ml_dtypes.finfo(held.dtype)
    result = x
    if (dropped := info.nmant - op.mantissa_bits) > 0:
        bits = bits_of(x, held)
        half, is_odd = 2 ** (dropped - 1), (bits >> dropped) & 1
        bits = bits + is_odd + (half - 1)  # a tie carries only into an odd number
        result = np.asarray((bits >> dropped) << dropped).view(held.dtype)
    result = widen(result)
    if op.exponent_bits < info.nexp:
        bias, size = 2 ** (op.exponent_bits - 1) - 1, np.abs(result)
        size = np.where(size >= 2.0 ** (bias + 1), np.inf, np.where(size < 2.0 ** (1 - bias), 0, size))
        result = np.copysign(size, result)
    return convert(np.where(np.isnan(widen(x)), widen(x), result), dtype)


@rule(ops.Map)
def _map(evaluator: Evaluator, op: ops.Map, instruction: Instruction, *operands: Array) -> Array:
    return evaluator.map(op.function, operands)[0]
