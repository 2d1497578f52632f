"""Elementwise instructions as scalar expressions. Where C leaves a case undefined, XLA's result is spelled out here."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyxla.analysis.ranges import Interval, outcome
from pyxla.ir import Computation, ElementType, Instruction, ops
from pyxla.loops.index import Index
from pyxla.loops.scalar import PRED, Apply, Const, Number, Scalar, number, select, storage_type


def elementwise(instruction: Instruction, operands: Sequence[Scalar]) -> Scalar:
    """The element of an elementwise instruction, given those of its operands."""
    result = storage_type(instruction.shape.element_type)
    match instruction.op:
        case ops.Elementwise(function):
            return apply(function, *operands)
        case ops.Compare(direction) if known := _compare_positions(direction, *operands):
            return known
        case ops.Compare(direction):
            return compare(direction, *operands)
        case ops.Select():
            return _softplus(*operands) or select(*operands)
        case ops.ReducePrecision():  # to its own precision; any other has been expanded
            return Apply("rounded", result, *operands)
        case ops.Convert() if instruction.shape.element_type is ElementType.F16:
            return Apply("to_f16", result, *operands)
        case ops.Convert() if instruction.operands[0].shape.element_type is ElementType.F16:
            return Apply("from_f16", result, *operands)
        case ops.Convert():
            return convert(operands[0], result)
    assert isinstance(instruction.op, ops.BitcastConvert), instruction
    return _reinterpret(operands[0], result)


def call(function: Computation, arguments: Sequence[Scalar]) -> list[Scalar]:
    """The results of a computation on scalars, such as a reducer."""
    values = dict(zip(function.parameters, arguments, strict=True))
    for each in function.instructions:
        if isinstance(each.op, ops.Constant) and each.op.literal:
            values[each] = Const(each.shape.element_type, each.op.literal.view()[()])
        elif not isinstance(each.op, (ops.Parameter, ops.Tuple)):
            values[each] = elementwise(each, [values[operand] for operand in each.operands])
    return [values[each] for each in (function.root.operands if function.root.shape.is_tuple else [function.root])]


def apply(function: str, *operands: Scalar) -> Scalar:
    """An elementwise opcode."""
    x = operands[0]
    if x.type.is_integer:
        if known := _on_positions(function, *operands):
            return known
        if function in ("divide", "remainder"):
            return _divide(function, *operands)
        if function.startswith("shift"):
            return _shift(function, *operands)
        if function in ("maximum", "minimum"):
            return Apply("larger" if function == "maximum" else "smaller", x.type, *operands)
        if function == "abs":
            return select(_compare(x, "LT", 0), Apply("negate", x.type, x), x) if x.type.is_signed else x
    elif function in ("maximum", "minimum"):
        for bound, other in operands, operands[::-1]:
            if isinstance(bound, Const) and not np.isnan(bound.value):
                return _bounded(other, bound, function == "maximum")
    elif function == "power" and _is_modest_exponent(operands[1]):
        return Apply("modest-power", x.type, *operands)
    elif function == "log-plus-one" and (inner := _argument(x, "exponential", "negate", "abs")):
        # In two steps, each short enough for the processor to overlap with those of the next vectors.
        return Apply("softplus_series", x.type, Apply("softplus_quotient", x.type, inner))
    return Apply(function, x.type, *operands)


def convert(x: Scalar, target: ElementType) -> Scalar:
    """A float that an integer type cannot hold becomes the nearest that it can."""
    if x.type is target:
        return x
    if isinstance(x, Number) and (same := _as_number(target, x.index)):
        return same
    if x.type is PRED:
        return select(x, Const(target, 1), Const(target, 0))
    if target is PRED:
        return _compare(x, "NE", 0)
    if x.type.is_unsigned and x.type.bits < target.bits and _is_converted_from(target, x) and target.is_integer:
        return Apply("and", target, *x.children(), Const(target, 2**x.type.bits - 1))  # it need not change lanes twice
    if not (x.type.is_float and target.is_integer):
        return Apply("convert", target, x)
    limits = np.iinfo(target.dtype)
    if target.bits <= np.finfo(x.type.dtype).nmant:  # both limits are floats, so a clamp will do
        x, low, high = _unclamped(x, limits.min, limits.max), Const(x.type, limits.min), Const(x.type, limits.max)
        clamped = Apply("smaller", x.type, Apply("larger", x.type, x, low), high)  # NaN gives the lower limit
        return Apply(
            "convert", target, select(compare("EQ", x, x), clamped, Const(x.type, 0)) if limits.min else clamped
        )
    too_high = _compare(x, "GE", float(limits.max + 1))
    above_low = select(_compare(x, "LT", float(limits.min)), Const(x.type, float(limits.min)), x)
    in_range = select(_compare(x, "LT", float(limits.max + 1)), above_low, Const(x.type, 0))  # NaN gives 0 too
    return select(too_high, Const(target, limits.max), Apply("convert", target, in_range))


def _unclamped(x: Scalar, low: int, high: int) -> Scalar:
    """Without what `_bounded` has put around it, as far as a clamp to these limits does the same."""
    match x:
        case Apply(function="larger", operands=[Const(value=bound), inner]) if bound <= low:
            return _unclamped(inner, low, high)
        case Apply(function="smaller", operands=[Const(value=bound), inner]) if bound >= high:
            return _unclamped(inner, low, high)
        case Apply(function="select", operands=[Apply(function="LE") as test, Const() as bound, inner]):
            return _unclamped(inner, low, high) if (*test.operands,) == (inner, bound) and bound.value <= low else x
    return x


def widen(x: Scalar, dtype: ElementType, accumulator: ElementType) -> Scalar:
    """An operand of a contraction, which stands for a number of `dtype`, in the accumulator's type."""
    if dtype is not ElementType.BF16:
        return convert(x, accumulator)
    bits = convert(x, ElementType.U32)
    return Apply("bitcast", accumulator, Apply("shift-left", bits.type, bits, Const(bits.type, 16)))


def _is_converted_from(source: ElementType, x: Scalar) -> bool:
    return isinstance(x, Apply) and x.function == "convert" and x.operands[0].type is source


def _argument(x: Scalar, *functions: str) -> Scalar | None:
    """The y, if x is these functions of it, the outermost first."""
    for function in functions:
        if not isinstance(x, Apply) or x.function != function:
            return None
        x = x.operands[0]
    return x


def _softplus(is_nan: Scalar, nan: Scalar, total: Scalar) -> Scalar | None:
    """JAX's `isnan(x) ? x + 0 : max(x, 0) + rest(x)`. The rest is NaN then too, and hides the sign of a zero."""
    match is_nan, nan, total:
        case (
            Apply(function="NE", operands=[x, y]),
            Apply(function="add", operands=[z, _]),
            Apply(function="add", operands=[Apply(function="select") as positive, rest]),
        ) if x is y is z is _argument(rest, "softplus_series", "softplus_quotient"):
            match positive.operands:
                case [Apply(function="LE", operands=[u, Const(value=0)]), Const(value=0) as zero, v] if u is v is x:
                    return Apply("add", x.type, Apply("larger", x.type, zero, x), rest)
    return None


def _bounded(x: Scalar, bound: Const, below: bool) -> Scalar:
    """Against a constant, one comparison gets NaN right, and also that -0 is less than 0."""
    if bound.value == (-np.inf if below else np.inf):
        return x
    if bound.value == 0 and np.signbit(bound.value) != below:
        return select(Apply("LE" if below else "GE", PRED, x, bound), bound, x)
    return Apply("larger" if below else "smaller", x.type, bound, x)  # x, unless the bound is strictly beyond it


def _is_modest_exponent(exponent: Scalar) -> bool:
    """Whether a logarithm of ordinary precision will do: its error is not magnified, and no result need be exact."""
    return isinstance(exponent, Const) and abs(exponent.value) <= 2.5 and float(exponent.value) * 32 % 1 != 0


def _as_index(x: Scalar) -> Index | None:
    if isinstance(x, Number):
        return x.index
    return Index(int(x.value)) if isinstance(x, Const) else None


def _as_number(dtype: ElementType, index: Index) -> Scalar | None:
    """None unless every value fits the type, and a 32-bit machine's indices."""
    if not dtype.is_integer or max(-index.low, index.high) >= 2**31:
        return None
    limits = np.iinfo(dtype.dtype)
    return number(dtype, index) if limits.min <= index.low and index.high <= limits.max else None


def _on_positions(function: str, *operands: Scalar) -> Scalar | None:
    """Arithmetic on iotas stays an index, whose bounds are known and whose width does not count."""
    x, y = _as_index(operands[0]), _as_index(operands[-1])
    if x is None or y is None or (x.is_constant and y.is_constant):
        return None
    if function in ("add", "subtract"):
        return _as_number(operands[0].type, x + y if function == "add" else x - y)
    if function == "multiply" and (x.is_constant or y.is_constant):
        return _as_number(operands[0].type, x * y.constant if y.is_constant else y * x.constant)
    if function == "shift-right-logical" and y.is_constant and x.low >= 0 and x.high.bit_length() <= y.constant:
        return Const(operands[0].type, 0)
    return None


def _compare_positions(direction: str, left: Scalar, right: Scalar) -> Scalar | None:
    """The outcome, where the bounds of two iotas settle it."""
    if not (isinstance(left, Number) or isinstance(right, Number)):
        return None
    if (x := _as_index(left)) is None or (y := _as_index(right)) is None:
        return None
    gap = x - y
    holds = outcome(direction, Interval(gap.low, gap.high), Interval(0, 0))
    return None if holds is None else Const(PRED, holds)


def compare(direction: str, x: Scalar, y: Scalar) -> Scalar:
    """Preds are compared by logic, since false is less than true, and in a vector's mask true is -1."""
    if x.type is not PRED:
        return Apply(direction, PRED, x, y)
    if direction in ("GT", "GE"):
        x, y = y, x
    not_x = Apply("not", PRED, x)
    if direction in ("EQ", "NE"):
        return Apply("xor", PRED, x if direction == "NE" else not_x, y)
    return Apply("and" if direction in ("LT", "GT") else "or", PRED, not_x, y)


def _compare(x: Scalar, direction: str, value: float) -> Scalar:
    if isinstance(x, Const) and direction == "EQ":
        return Const(PRED, x.value == value)
    return Apply(direction, PRED, x, Const(x.type, value))


def _reinterpret(x: Scalar, target: ElementType) -> Scalar:
    return convert(x, target) if target is x.type or PRED in (x.type, target) else Apply("bitcast", target, x)


def _divide(function: str, x: Scalar, y: Scalar) -> Scalar:
    """Division by 0 gives all ones and leaves the dividend. Division by -1 wraps."""
    dtype, by_zero = x.type, _compare(y, "EQ", 0)
    by_minus_one = _compare(y, "EQ", -1) if dtype.is_signed else Const(PRED, False)
    safe = select(by_zero, Const(dtype, 1), select(by_minus_one, Const(dtype, 1), y))
    result: Scalar = Apply(function, dtype, x, safe)
    if function == "remainder":
        return select(by_zero, x, result)
    result = select(by_minus_one, Apply("negate", dtype, x), result)
    return select(by_zero, Const(dtype, ~dtype.dtype.type(0)), result)


def _shift(function: str, x: Scalar, amount: Scalar) -> Scalar:
    """A shift by the width or more moves every bit out."""
    bits = x.type.bits
    dtype = ElementType.integer(bits, signed=function == "shift-right-arithmetic")
    if isinstance(amount, Const):
        fits: Scalar = Const(PRED, 0 <= amount.value < bits)
    else:
        fits = _compare(_reinterpret(amount, ElementType.integer(bits, signed=False)), "LT", bits)
    amount = _reinterpret(select(fits, amount, Const(x.type, bits - 1)), dtype)
    shifted = Apply("shift-left" if function == "shift-left" else "shift-right", dtype, _reinterpret(x, dtype), amount)
    return _reinterpret(shifted if dtype.is_signed else select(fits, shifted, Const(dtype, 0)), x.type)
