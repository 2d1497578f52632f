"""Python's operators on instructions, so that a formula reads as it would on paper."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyxla.errors import VerifyError
from pyxla.ir import Builder, ElementType, Instruction, Operand


def _operator(function: str, reflected: bool = False) -> Callable[[Term, Term | float], Term]:
    def apply(self: Term, other: Term | float) -> Term:
        x, y = (other, self) if reflected else (self, other)
        return Term(self.build, self.build.apply(function, _operand(x), _operand(y)))

    return apply


def _comparison(direction: str) -> Callable[[Term, Term | float], Term]:
    return lambda self, other: Term(self.build, self.build.compare(self.instruction, direction, _operand(other)))


def _operand(value: Term | float) -> Operand:
    return value.instruction if isinstance(value, Term) else value


@dataclass(frozen=True, eq=False)
class Term:
    """An array under construction: each operator adds one elementwise instruction to `build`."""

    build: Builder
    instruction: Instruction

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__, __and__, __or__ = _operator("power"), _operator("and"), _operator("or")
    __lt__, __le__, __gt__ = _comparison("LT"), _comparison("LE"), _comparison("GT")
    equals, differs = _comparison("EQ"), _comparison("NE")
    at_most, at_least = _operator("minimum"), _operator("maximum")
    __ge__, __xor__ = _comparison("GE"), _operator("xor")
    __lshift__, __rshift__ = _operator("shift-left"), _operator("shift-right-logical")
    shift_signed, atan2 = _operator("shift-right-arithmetic"), _operator("atan2")

    def __neg__(self) -> Term:
        return self.apply("negate")

    def __abs__(self) -> Term:
        return self.apply("abs")

    def apply(self, function: str) -> Term:
        """A unary elementwise function, by its opcode."""
        return Term(self.build, self.build.apply(function, self.instruction))

    def convert(self, element_type: ElementType) -> Term:
        return Term(self.build, self.build.convert(self.instruction, element_type))

    def bitcast(self, element_type: ElementType) -> Term:
        return Term(self.build, self.build.bitcast_convert(self.instruction, element_type))

    def filled(self, value: float) -> Term:
        """An array like this one that holds `value` throughout."""
        return Term(self.build, self.build.full_like(self.instruction, value))

    def with_sign_of(self, other: Term) -> Term:
        """This float's magnitude and the other's sign bit, which zeros have too."""
        bits = ElementType.integer(self.element_type.bits, signed=True)
        return where(other.bitcast(bits) < 0, -abs(self), abs(self))

    @property
    def element_type(self) -> ElementType:
        return self.instruction.shape.element_type

    @property
    def is_double(self) -> bool:
        return self.instruction.shape.element_type is ElementType.F64

    def is_whole(self) -> Term:
        return self.equals(self.apply("floor"))

    def polynomial(self, coefficients: Sequence[float]) -> Term:
        """The polynomial with these coefficients, constant term first, by Horner's rule."""
        total = self * coefficients[-1] + coefficients[-2]
        for coefficient in reversed(coefficients[:-2]):
            total = total * self + coefficient
        return total


def where(condition: Term, on_true: Term | float, on_false: Term | float) -> Term:
    build = condition.build
    return Term(build, build.select(condition.instruction, _operand(on_true), _operand(on_false)))


def formula(function: Callable[..., Term]) -> Callable[..., Instruction]:
    """Turn a function of f32 or f64 terms into one of `(builder, *instructions)` of any floating-point type."""

    def emit(build: Builder, /, *operands: Instruction) -> Instruction:
        dtype = operands[0].shape.element_type
        if not dtype.is_float or any(each.shape.element_type is not dtype for each in operands):
            shapes = " and ".join(str(each.shape) for each in operands)
            raise VerifyError(f"{function.__name__} needs floating-point elements of one type, not {shapes}")
        wide = dtype if dtype is ElementType.F64 else ElementType.F32
        result = function(*(Term(build, build.convert(each, wide)) for each in operands))
        return build.convert(result.instruction, dtype)

    emit.__name__, emit.__doc__ = function.__name__, function.__doc__  # `wraps` would hide the builder from help()
    return emit
