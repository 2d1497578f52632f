"""Operations whose result at an index depends only on the operands at that index."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pyxla.errors import VerifyError
from pyxla.ir import require
from pyxla.ir.element_type import ElementType
from pyxla.ir.instruction import Computation
from pyxla.ir.op import OPS, Ints, Op, Shapes, attribute
from pyxla.ir.shape import Shape
from pyxla.ir.traits import Pointwise

_DOMAINS: dict[str, Callable[[ElementType], bool]] = {
    "any": lambda t: True,
    "integer": lambda t: t.is_integer,
    "integer or pred": lambda t: t.is_integer or t is ElementType.PRED,
    "floating-point": lambda t: t.is_float,
    "floating-point or complex": lambda t: t.is_float or t.is_complex,
}


class _Operands(NamedTuple):
    arity: int
    domain: str  # a key of _DOMAINS


ELEMENTWISE: dict[str, _Operands] = {
    opcode: _Operands(arity, domain)
    for arity, domain, opcodes in [
        (1, "any", "abs negate sign real imag"),
        (1, "integer", "count-leading-zeros popcnt"),
        (1, "integer or pred", "not"),
        (1, "floating-point", "ceil floor round-nearest-afz round-nearest-even is-finite erf"),
        (1, "floating-point or complex", "exponential exponential-minus-one log log-plus-one logistic sqrt rsqrt cbrt"),
        (1, "floating-point or complex", "sine cosine tan tanh acos acosh asin asinh atanh cosh sinh exp2 log2"),
        (2, "any", "add subtract multiply divide remainder power maximum minimum"),
        (2, "integer", "shift-left shift-right-arithmetic shift-right-logical mulhi"),
        (2, "integer or pred", "and or xor"),
        (2, "floating-point", "complex"),
        (2, "floating-point or complex", "atan2"),
        (3, "floating-point", "fma"),
    ]
    for opcode in opcodes.split()
}
"""The operand count and the element types of each opcode of `Elementwise`."""


def _require_same_type(operands: Shapes) -> None:
    first = operands[0].element_type
    for shape in operands[1:]:
        if shape.element_type is not first:
            raise VerifyError(f"the operands' shapes {operands[0]} and {shape} must have the same element type")


def _require_scalar_or_like(what: str, shape: Shape, like: Shape) -> None:
    if shape.dimensions not in ((), like.dimensions):
        raise VerifyError(f"{what} has the shape {shape}, but must be a scalar or have the dimensions of {like}")


class Elementwise(Pointwise):
    """One of the functions in `ELEMENTWISE`, which have no attributes."""

    function: str

    def __post_init__(self) -> None:
        if self.function not in ELEMENTWISE:
            raise VerifyError(
                f"{self.function!r} is not one of the elementwise opcodes {', '.join(sorted(ELEMENTWISE))}"
            )

    @property
    def opcode(self) -> str:  # type: ignore[override]
        return self.function

    @property
    def arity(self) -> int:  # type: ignore[override]
        return ELEMENTWISE[self.function].arity

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.same_dimensions(operands)
        _require_same_type(operands)
        first, domain = operands[0], ELEMENTWISE[self.function].domain
        if not _DOMAINS[domain](first.element_type):
            raise VerifyError(f"{self.function} needs {domain} elements, but its operand has the shape {first}")
        match self.function:
            case "abs" | "real" | "imag":
                return first.with_type(first.element_type.real_type)
            case "is-finite":
                return first.with_type(ElementType.PRED)
            case "complex":
                if first.element_type not in (ElementType.F32, ElementType.F64):
                    raise VerifyError(f"complex needs f32 or f64 parts, not {first}")
                return first.with_type(first.element_type.complex_type)
        return first.without_layout()


OPS.update(dict.fromkeys(ELEMENTWISE, Elementwise))


class Compare(Pointwise, opcode="compare", arity=2):
    """EQ, NE, LT, LE, GT or GE. The kind TOTALORDER orders floats by their bits: -NaN < -0 < +0 < +NaN."""

    direction: str = attribute("direction", "comparison_direction")
    kind: str = attribute("type", "comparison_type", default="")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.same_dimensions(operands)
        _require_same_type(operands)
        if self.direction not in ("EQ", "NE", "LT", "LE", "GT", "GE"):
            raise VerifyError(f"direction={self.direction} must be EQ, NE, LT, LE, GT or GE")
        return operands[0].with_type(ElementType.PRED)


class Select(Pointwise, opcode="select", arity=3):
    """The second operand where the first is true, else the third."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        condition, *choices = operands
        require.same_dimensions(choices)
        _require_same_type(choices)
        if condition.element_type is not ElementType.PRED:
            raise VerifyError(f"the condition has the shape {condition}, but must hold pred")
        _require_scalar_or_like("the condition", condition, choices[0])
        return choices[0].without_layout()


class Clamp(Pointwise, opcode="clamp", arity=3):
    """`minimum(maximum(low, x), high)` for the operands (low, x, high)."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        _require_same_type(operands)
        low, operand, high = operands
        _require_scalar_or_like("the lower bound", low, operand)
        _require_scalar_or_like("the upper bound", high, operand)
        return operand.without_layout()


class Convert(Pointwise, opcode="convert", arity=1):
    """The same values in the declared element type. Casts from floats to integers saturate."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.arrays([*operands, declared])
        return operands[0].with_type(declared.element_type)


class StochasticConvert(Pointwise, opcode="stochastic-convert", arity=2):
    """A conversion that rounds up where the second operand, random bits, is below the fraction."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.same_dimensions([*operands, declared])
        return operands[0].with_type(declared.element_type)


class BitcastConvert(Pointwise, opcode="bitcast-convert", arity=1):
    """The same bits in the declared element type. A narrower type adds a last dimension; a wider one takes it."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.arrays([*operands, declared])
        (operand,), target = operands, declared.element_type
        old, new, dimensions = operand.element_type.bits, target.bits, operand.dimensions
        if max(old, new) % min(old, new):
            raise VerifyError(f"the bits of {operand} do not divide into elements of type {target}")
        if old > new:
            dimensions += (old // new,)
        elif old < new:
            if dimensions[-1:] != (new // old,):
                raise VerifyError(f"the last dimension of {operand} must be {new // old} to make one {target}")
            dimensions = dimensions[:-1]
        return Shape(target, dimensions)


class ReducePrecision(Pointwise, opcode="reduce-precision", arity=1):
    """Each value rounded as a float with these fields would hold it, without subnormals."""

    exponent_bits: int = attribute("exponent_bits")
    mantissa_bits: int = attribute("mantissa_bits")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        if not operands[0].element_type.is_float or self.exponent_bits < 1 or self.mantissa_bits < 0:
            raise VerifyError("reduce-precision needs floats, at least 1 exponent bit and at least 0 mantissa bits")
        return operands[0].without_layout()


class Map(Op, opcode="map", at_least=1):
    """A scalar function, applied at each index."""

    function: Computation = attribute("to_apply", "called_computation_ids")
    dimensions: Ints = attribute("dimensions", default=())

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.same_dimensions(operands)
        result = require.call(self.function, [Shape(each.element_type) for each in operands])
        if not result.is_array or result.rank:
            raise VerifyError(f"%{self.function.name} must return a scalar, not {result}")
        return operands[0].with_type(result.element_type)
