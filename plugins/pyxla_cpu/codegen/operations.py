"""How C spells each function of scalars or vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pyxla import ElementType
from pyxla_cpu.codegen.code import Code, Value
from pyxla_cpu.codegen.library import Library, runtime_text, signed, unsigned
from pyxla_cpu.schedule.pairs import PAIRED_WIDTHS
from pyxla_cpu.targets import NARROWEST_VECTOR_BYTES, Target

PRED, F32, F64 = ElementType.PRED, ElementType.F32, ElementType.F64

_WRAPPING = {"add": "+", "subtract": "-", "multiply": "*", "shift-left": "<<"}
_INFIX = {**_WRAPPING, "divide": "/", "and": "&", "or": "|", "xor": "^", "shift-right": ">>"}
_COMPARISONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_LIBM_NAMES = {
    "abs": "fabs",
    "cosine": "cos",
    "exponential": "exp",
    "exponential-minus-one": "expm1",
    "log-plus-one": "log1p",
    "modest-power": "modest_pow",
    "power": "pow",
    "remainder": "fmod",
    "round-nearest-even": "rint",
    "sine": "sin",
    "count-leading-zeros": "clz",
}
# One lane of our own vector code is faster than a call to libm, which also spills every register.
_VECTOR_EVEN_FOR_ONE = {
    F32: {
        *("sqrt", "maximum", "minimum", "exp", "expm1", "log", "log1p", "logistic", "modest_pow"),
        *("sin", "cos", "tan", "tanh", "erf", "atan2", "softplus_quotient", "softplus_series"),
    },
    F64: {"sqrt", "tanh", "modest_pow", "softplus_quotient", "softplus_series"},
}


def literal(element_type: ElementType, value: Any) -> str:
    """A C constant with exactly that value."""
    if element_type.is_float:
        return _float_literal(element_type, value.tobytes())
    return _integer_literal(element_type, int(value))


def _integer_literal(element_type: ElementType, number: int) -> str:
    if element_type.is_unsigned:
        return f"{number}{'ull' if element_type.bits == 64 else 'u'}"
    if element_type.bits < 64 and abs(number) < 2**31:
        return f"({number})" if number < 0 else str(number)
    # C negates a positive constant, and the least integer has none in its type.
    suffix = "ll" if element_type.bits == 64 else ""
    return f"({number + 1}{suffix} - 1)" if number < 0 else f"{number}{suffix}"


@lru_cache(maxsize=1024)
def _float_literal(element_type: ElementType, content: bytes) -> str:
    value, suffix = np.frombuffer(content, element_type.dtype)[0], "f" if element_type is F32 else ""
    if math.isnan(value):
        quiet_bit = 1 << (np.finfo(value.dtype).nmant - 1)
        bits = int(value.view(unsigned(element_type.bits).dtype))
        text = f'__builtin_{"nan" if bits & quiet_bit else "nans"}{suffix}("{bits % quiet_bit:#x}")'
    elif math.isinf(value):
        text = f"__builtin_inf{suffix}()"
    else:
        # The fewest digits that give it back. NumPy's `str` has fewer still under some of its print options.
        text = f"{float(np.format_float_scientific(abs(value)))}{suffix}"
    return f"(-{text})" if np.signbit(value) else text


class Operations:
    def __init__(self, code: Code, library: Library, target: Target) -> None:
        self.code, self.library, self.target = code, library, target

    def define(self, text: str, element_type: ElementType, width: int, *uses: Value) -> Value:
        return self.code.define(self.library.type(element_type, width), text, element_type, width, uses)

    def mask_type(self, width: int) -> ElementType:
        """How a vector of pred is held where nothing else decides: in lanes that fill a register, if they can."""
        filling = 8 * self.target.vector_bytes // width
        return signed(min(max(filling, 8), 32 if width > 2 else 64))

    def held_type(self, element_type: ElementType, width: int) -> ElementType:
        return self.mask_type(width) if element_type is PRED and width > 1 else element_type

    def widened(self, x: Value, element_type: ElementType, width: int) -> Value:
        """`x` in every lane if it is a scalar; a mask with lanes of another size if it is one."""
        if width == 1:
            return x
        if x.width > 1:
            return x if x.type is element_type else self.convert(x, element_type)
        text = f"-({element_type}){x.text}" if x.type is PRED else x.text
        vector = self.library.type(element_type, width)
        # A row's short tail shares the splat of its whole vectors, which then is a single load.
        key = "splat", element_type, text
        wider = self.code.known.get(key)
        if wider and wider.width > width >= NARROWEST_VECTOR_BYTES // element_type.byte_width:
            return self.define(f"NARROW_SPLAT({vector}, {wider.text})", element_type, width, wider)
        splat = self.define(f"SPLAT({vector}, ({element_type}){text})", element_type, width, x)
        if not wider and text.isidentifier() and width * element_type.byte_width <= self.target.vector_bytes:
            self.code.remember(key, splat)
        return splat

    def lanes(self, texts: Sequence[str], element_type: ElementType, width: int, *uses: Value) -> Value:
        """A vector from its first lanes; the rest are 0."""
        vector = self.library.type(element_type, width)
        return self.define(f"({vector}){{{', '.join(texts)}}}", element_type, width, *uses)

    def shuffle(self, first: Value, second: Value, pattern: Sequence[int]) -> Value:
        if len(pattern) == 1:
            return self.define(f"{first.text}[{pattern[0]}]", first.type, 1, first)
        indices = self.library.type(signed(first.type.bits), first.width)
        text = f"SHUFFLE({indices}, {first.text}, {second.text}, {', '.join(map(str, pattern))})"
        return self.define(text, first.type, first.width, first, second)

    def alike(self, operands: Sequence[Value], element_type: ElementType, width: int) -> Sequence[Value]:
        """Operands that mean `element_type`, all held the same way."""
        if width == 1:
            return operands
        vectors = [each for each in operands if each.width > 1]
        held = vectors[0].type if vectors else self.held_type(element_type, width)
        return [self.widened(each, held, width) for each in operands]

    def apply(self, function: str, result: ElementType, operands: Sequence[Value], taking: ElementType) -> Value:
        """`taking` is what the last operand means, which for pred is not how it is held."""
        width = max([each.width for each in operands])
        if function == "select":
            return self._select(operands[0], *self.alike(operands[1:], result, width))
        if function == "convert":
            return self.convert(operands[0], result)
        if function == "rounded":
            return self.define(f"ROUNDED({operands[0].text}, {width})", result, width, *operands)
        if function in PAIRED_WIDTHS:
            self.library.definitions.setdefault("pair", runtime_text("pairs.h"))
            text = f"{function}({', '.join(each.text for each in operands)})"
            return self.define(text, result, PAIRED_WIDTHS[function], *operands)
        if function in ("to_f16", "from_f16"):
            return self._convert_half(function, operands[0], result)
        if function == "bitcast":
            return self._bitcast(operands[0], result)
        operands = self.alike(operands, taking, width)
        x, y, held = operands[0], operands[-1], operands[0].type
        if symbol := _COMPARISONS.get(function):
            return self._compare(x, symbol, y)
        if result.is_integer and (function in _WRAPPING or function == "negate"):
            return self._wrapping(function, x, y)
        if (
            function == "divide"
            and result.is_float
            and width * result.byte_width > self.target.divider_bytes
            and y.depth < x.depth
        ):
            return self._divide_by(x, y)
        if function in ("divide", "remainder") and result.is_integer and result.bits >= 32 and width >= 4:
            return self._call("quotient" if function == "divide" else "rest", operands)
        if function == "remainder" and result.is_integer:
            return self.define(f"{x.text} % {y.text}", held, width, x, y)
        if symbol := _INFIX.get(function):
            return self.define(f"{x.text} {symbol} {y.text}", held, width, x, y)
        if function == "negate":
            return self.define(f"-{x.text}", held, width, x)
        if function == "not":
            return self.define(f"!{x.text}" if held is PRED else f"~{x.text}", held, width, x)
        if function == "rsqrt":
            root = self._call("sqrt", operands)
            return self.apply("divide", result, [Value(literal(result, result.dtype.type(1)), result), root], result)
        return self._call(_LIBM_NAMES.get(function, function), operands)

    def convert(self, x: Value, target: ElementType) -> Value:
        """Compilers convert vectors well only between neighbouring sizes, and to floats from signed integers."""
        if x.width == 1:
            return self.define(f"({target}){x.text}", target, 1, x)
        if x.type is target:
            return x
        if x.type.is_float != target.is_float and min(x.type.bits, target.bits) < 32:
            x = self.convert(x, signed(32))
        text, step = x.text, x.type
        if target is F64:
            text, step = f"TO_F64({self.library.type(F64, x.width)}, {text})", F64
        while step is not target:
            step = _conversion_step(step, target)
            text = f"__builtin_convertvector({text}, {self.library.type(step, x.width)})"
        if instruction := self.target.conversion and self.target.conversion(x.type, target, x.width):
            text = instruction.format(V=self.library.type(target, x.width), x=x.text, portably=text)
        return self.define(text, target, x.width, x)

    def _convert_half(self, function: str, x: Value, target: ElementType) -> Value:
        width = x.width if x.width > 1 else NARROWEST_VECTOR_BYTES // F32.byte_width
        vector = self.widened(x, x.type, width)
        result = self.define(f"{self.library.function(function, F32, width)}({vector.text})", target, width, vector)
        return result if x.width > 1 else self.shuffle(result, result, [0])

    def _bitcast(self, x: Value, target: ElementType) -> Value:
        width = x.width * x.type.byte_width // target.byte_width
        if width == 1:
            return self.define(f"BITCAST({target}, {self.library.type(x.type, x.width)}, {x.text})", target, 1, x)
        return self.define(f"({self.library.type(target, width)}){x.text}", target, width, x)

    def _compare(self, x: Value, symbol: str, y: Value) -> Value:
        if x.width == 1:
            return self.define(f"{x.text} {symbol} {y.text}", PRED, 1, x, y)
        mask = signed(x.type.bits)
        return self.define(f"({self.library.type(mask, x.width)})({x.text} {symbol} {y.text})", mask, x.width, x, y)

    def _select(self, condition: Value, on_true: Value, on_false: Value) -> Value:
        dtype, width = on_true.type, on_true.width
        if condition.width == 1:
            text = f"{condition.text} ? {on_true.text} : {on_false.text}"
        else:
            condition = self.convert(condition, signed(dtype.bits))
            choose = dtype.is_float and self.library.function("choose", dtype, width)
            text = f"{choose or 'SELECT'}({condition.text}, {on_true.text}, {on_false.text})"
        return self.define(text, dtype, width, condition, on_true, on_false)

    def _divide_by(self, x: Value, divisor: Value) -> Value:
        """The widest vectors are divided no faster than two of half the width, so a loop's divisor is inverted once."""
        dtype, width = x.type, x.width
        reciprocal = self.define(f"1 / {divisor.text}", dtype, width, divisor)
        test = self.define(f"{self.library.function('is_moderate', dtype, width)}({divisor.text})", PRED, 1, divisor)
        arguments = ", ".join(each.text for each in (x, divisor, reciprocal, test))
        return self.define(f"{self.library.function('divide_by', dtype, width)}({arguments})", dtype, width, x, test)

    def _wrapping(self, function: str, x: Value, y: Value) -> Value:
        """Only unsigned arithmetic wraps in C, and a narrow scalar would be promoted to a signed one."""
        wide = self.library.type(unsigned(x.type.bits if x.width > 1 else max(x.type.bits, 32)), x.width)
        own = self.library.type(x.type, x.width)
        cast = "" if wide == own else f"({wide})"
        text = f"-{cast}{x.text}" if function == "negate" else f"{cast}{x.text} {_WRAPPING[function]} {cast}{y.text}"
        return self.define(f"({own})({text})" if cast else text, x.type, x.width, x, y)

    def _call(self, function: str, operands: Sequence[Value]) -> Value:
        dtype, width = operands[0].type, operands[0].width
        fewest_lanes = 4 if function == "pow" else 2  # the power of f32 works on half its lanes at a time
        if width >= fewest_lanes and (name := self.library.function(function, dtype, width)):
            return self.define(f"{name}({', '.join(each.text for each in operands)})", dtype, width, *operands)
        if width > 1:
            calls = [_scalar_call(function, dtype, [f"{x.text}[{i}]" for x in operands]) for i in range(width)]
            return self.lanes(calls, dtype, width, *operands)
        narrowest = NARROWEST_VECTOR_BYTES // dtype.byte_width
        if self.target.vector_bytes and function in _VECTOR_EVEN_FOR_ONE.get(dtype, ()):
            vector = self._call(function, [self.widened(each, dtype, narrowest) for each in operands])
            return self.shuffle(vector, vector, [0])
        return self.define(_scalar_call(function, dtype, [each.text for each in operands]), dtype, 1, *operands)


def _scalar_call(function: str, dtype: ElementType, arguments: Sequence[str]) -> str:
    if function in ("maximum", "minimum", "larger", "smaller"):
        return f"{function.upper()}({', '.join(arguments)})"
    if function == "logistic":
        return f"1 / (1 + {_scalar_call('exp', dtype, [f'-{arguments[0]}'])})"
    if function == "softplus_quotient":  # with libm, what passes between the two steps is the exponential itself
        return _scalar_call("exp", dtype, [f"-{_scalar_call('fabs', dtype, arguments)}"])
    if function == "softplus_series":
        return _scalar_call("log1p", dtype, arguments)
    if dtype.is_integer:
        return f"({dtype}){function.upper()}(({unsigned(dtype.bits)}){arguments[0]}, {dtype.bits})"
    return f"__builtin_{function.removeprefix('modest_')}{'f' if dtype is F32 else ''}({', '.join(arguments)})"


def _conversion_step(source: ElementType, target: ElementType) -> ElementType:
    if source.is_float or target.is_float:
        return target
    if target.bits > 2 * source.bits:
        return signed(2 * source.bits)
    return signed(source.bits // 2) if 2 * target.bits < source.bits else target
