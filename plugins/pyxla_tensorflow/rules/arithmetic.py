"""Elementwise arithmetic, logic and casts."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from pyxla import ElementType
from pyxla.plugin import Items, special
from pyxla_tensorflow.files.tensors import checked_type
from pyxla_tensorflow.site import Site, rule
from pyxla_tensors.tensor import Tensor, alike


def formulas(table: dict[str, Callable[..., Tensor]]) -> None:
    """Register operations that need nothing but their inputs."""
    for ops, formula in table.items():
        rule(ops)(functools.partial(_without_site, formula))


def _without_site(formula: Callable[..., Tensor], site: Site, *inputs: Tensor) -> Tensor:
    return formula(*inputs)


def _opcode(function: str) -> Callable[..., Tensor]:
    return lambda x, *others: x.apply(function, *others)


def _rounding(function: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x if x.dtype.is_integer else x.apply(function)


def _special(function: Callable[..., Any]) -> Callable[..., Tensor]:
    return lambda x, *others: x.wrap(function(x.build, *(each.instruction for each in alike(x, *others))))


def _unless_zero(x: Tensor, value: Tensor) -> Tensor:
    return x.equals(0).where(0, value)


def _shift_count(x: Tensor, count: Tensor) -> Tensor:
    return count.clip(0, x.dtype.bits - 1)


def _normal_quantile(p: Tensor) -> Tensor:
    """In the lower tail, 2p - 1 would lose p. There it is Newton's method on the logarithm of the distribution."""
    wide = p.astype(ElementType.F64)
    middle = _special(special.erf_inv)(2 * wide - 1) * math.sqrt(2)
    log_p = wide.log()
    x = -(-2 * log_p - (-4 * math.pi * log_p).log()).sqrt()
    for _ in range(4):
        log_below = (_special(special.erfc)(x * -math.sqrt(0.5)) * 0.5).log()
        x -= (log_below - log_p) * (log_below + x * x * 0.5).exp() * math.sqrt(2 * math.pi)
    return ((wide > 0) & (wide < 0.01)).where(x, middle).astype(p.dtype)


_OPCODES = {
    "Abs ComplexAbs": "abs",
    "Neg": "negate",
    "Sign": "sign",
    "Sqrt": "sqrt",
    "Rsqrt": "rsqrt",
    "Erf": "erf",
    "Exp": "exponential",
    "Expm1": "exponential-minus-one",
    "Log": "log",
    "Log1p": "log-plus-one",
    "Sin": "sine",
    "Cos": "cosine",
    "Tan": "tan",
    "Sinh": "sinh",
    "Cosh": "cosh",
    "Tanh": "tanh",
    "Asin": "asin",
    "Acos": "acos",
    "Asinh": "asinh",
    "Acosh": "acosh",
    "Atanh": "atanh",
    "Atan2": "atan2",
    "Add AddV2": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Pow": "power",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "IsFinite": "is-finite",
    "Sigmoid": "logistic",
    "LogicalAnd BitwiseAnd": "and",
    "LogicalOr BitwiseOr": "or",
    "BitwiseXor": "xor",
    "LogicalNot Invert": "not",
    "Complex": "complex",
    "Real": "real",
    "Imag": "imag",
}
formulas({ops: _opcode(function) for ops, function in _OPCODES.items()})
formulas(
    {
        "Floor": _rounding("floor"),
        "Ceil": _rounding("ceil"),
        "Round Rint": _rounding("round-nearest-even"),
        "Square": lambda x: x * x,
        "Reciprocal Inv": lambda x: 1 / x,
        "Atan": lambda x: x.apply("atan2", 1),
        "Conj": Tensor.conjugate,
        "Angle": lambda x: x.apply("imag").apply("atan2", x.apply("real")),
        "IsNan": lambda x: x.differs(x),
        "IsInf": lambda x: abs(x).equals(math.inf),
        "PopulationCount": lambda x: x.apply("popcnt").astype(ElementType.U8),
        "Erfc": _special(special.erfc),
        "Erfinv": _special(special.erf_inv),
        "Ndtri": _normal_quantile,
        "Lgamma": _special(special.lgamma),
        "Digamma": _special(special.digamma),
        "Polygamma": _special(special.polygamma),
        "Zeta": _special(special.zeta),
        "BesselI0e": _special(special.bessel_i0e),
        "BesselI1e": _special(special.bessel_i1e),
        "NextAfter": _special(special.next_after),
        "SquaredDifference": lambda x, y: (x - y).conjugate() * (x - y),
        "DivNoNan": lambda x, y: _unless_zero(y, x / y),
        "MulNoNan": lambda x, y: _unless_zero(y, x * y),
        "Xdivy": lambda x, y: _unless_zero(x, x / y),
        "Xlogy": lambda x, y: _unless_zero(x, x * y.log()),
        "Xlog1py": lambda x, y: _unless_zero(x, x * y.apply("log-plus-one")),
        "LeftShift": lambda x, count: x << _shift_count(x, count),
        "RightShift": lambda x, count: x.apply(
            "shift-right-arithmetic" if x.dtype.is_signed else "shift-right-logical", _shift_count(x, count)
        ),
        "Less": operator.lt,
        "LessEqual": operator.le,
        "Greater": operator.gt,
        "GreaterEqual": operator.ge,
        "ClipByValue": lambda x, low, high: x.minimum(high).maximum(low),
        "SelectV2": Tensor.where,
        # Each of these takes the function's result, and the gradient of that.
        "SqrtGrad": lambda y, dy: dy * 0.5 / y.conjugate(),
        "RsqrtGrad": lambda y, dy: dy * -0.5 * (y * y * y).conjugate(),
        "ReciprocalGrad InvGrad": lambda y, dy: -dy * (y * y).conjugate(),
        "TanhGrad": lambda y, dy: dy * (1 - y * y).conjugate(),
        "SigmoidGrad": lambda y, dy: dy * (y * (1 - y)).conjugate(),
    }
)


@rule("Div RealDiv TruncateDiv FloorDiv Mod TruncateMod FloorMod")
def _divide(site: Site, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_integer:
        site.require(y.differs(0), "integer division by zero")
    if site.op in ("Mod", "TruncateMod"):
        return x.remainder(y)
    if site.op == "FloorMod" or (site.op == "FloorDiv" and x.dtype.is_integer):
        rest = x.remainder(y)
        rounds_up = rest.differs(0) & (rest < 0).differs(y < 0)
        return rounds_up.where(rest + y, rest) if site.op == "FloorMod" else rounds_up.where(x / y - 1, x / y)
    if site.op == "TruncateDiv" and x.dtype.is_float:
        return abs(x / y).floor() * (x / y).sign()
    return (x / y).floor() if site.op == "FloorDiv" else x / y


@rule("Equal NotEqual")
def _equal(site: Site, x: Tensor, y: Tensor) -> Tensor:
    clashes = any(a != b and 1 not in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))
    if clashes and not site.get("incompatible_shape_error", True):
        return site.constant(site.op == "NotEqual")
    return x.equals(y) if site.op == "Equal" else x.differs(y)


@rule("ApproximateEqual")
def _approximately_equal(site: Site, x: Tensor, y: Tensor) -> Tensor:
    return abs(x - y) < float(site.get("tolerance", 1e-5))


@rule("Select")
def _select(site: Site, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """A condition that is a vector picks whole rows."""
    return (condition.along(0, x.rank) if condition.rank == 1 else condition).where(x, y)


@rule("AddN AccumulateNV2")
def _add_all(site: Site, *terms: Any) -> Any:
    """The terms may be lists or empty Optionals too, as the gradients of those are."""

    def add(a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        if not isinstance(a, Items):
            return site.wrap(a) + site.wrap(b)
        a, b = site.build.alike(a.spelled_out(site.build), b.spelled_out(site.build))
        return replace(a, stored=site.unwrap(add(a.stored, b.stored))[0])

    return functools.reduce(add, terms)


@rule("Cast")
def _cast(site: Site, x: Tensor) -> Tensor:
    dtype = checked_type(site.get("DstT"))
    if dtype is ElementType.PRED:
        return x if x.dtype is dtype else x.differs(0)
    if site.get("Truncate", False) and x.dtype.is_complex and dtype.is_complex:
        real, imaginary = (_truncated(x.apply(part), dtype.real_type) for part in ("real", "imag"))
        x = real.apply("complex", imaginary)
    elif site.get("Truncate", False) and x.dtype.is_float and dtype.is_float:
        x = _truncated(x, dtype)
    if x.dtype.is_float and dtype.is_integer and dtype.bits < 32:
        x = x.astype(ElementType.S32)  # TensorFlow wraps these where XLA saturates.
    return (x.apply("real") if x.dtype.is_complex and not dtype.is_complex else x).astype(dtype)


def _truncated(x: Tensor, dtype: ElementType) -> Tensor:
    """x without the bits of its mantissa that a narrower type lacks, so that a cast rounds towards zero."""
    if dtype.bits >= x.dtype.bits or (x.dtype, dtype) == (ElementType.F64, ElementType.BF16):  # TensorFlow rounds that
        return x
    lost = ml_dtypes.finfo(x.dtype.dtype).nmant - ml_dtypes.finfo(dtype.dtype).nmant
    bits = x.view(ElementType.integer(x.dtype.bits, signed=False))
    return x.differs(x).where(x, (bits >> lost << lost).view(x.dtype))


@rule("Bitcast")
def _bitcast(site: Site, x: Tensor) -> Tensor:
    return x.view(site.get("type"))


@rule("Bucketize")
def _bucketize(site: Site, x: Tensor) -> Tensor:
    boundaries = site.constant(np.array(site.get("boundaries"), np.float32))
    x = x if x.dtype is ElementType.F64 else x.astype(ElementType.F32)
    return (~(x.expand_dims(-1) < boundaries.astype(x.dtype))).astype(ElementType.S32).sum([-1])


@rule("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantize(site: Site, x: Tensor, *bounds: Tensor) -> Tensor:
    """x rounded to a grid between the bounds, which is nudged so that zero is on it."""
    low, high = bounds or (x.like(site.get("min", -6.0)), x.like(site.get("max", 6.0)))
    first, last = int(site.get("narrow_range", False)), 2 ** site.get("num_bits", 8) - 1
    step = (high - low) / (last - first)
    zero = (first - low / step).clip(first, last).apply("round-nearest-afz")
    lowest, highest = (first - zero) * step, (last - zero) * step
    rounded = ((x.clip(lowest, highest) - lowest) * ((last - first) / (high - low)) + 0.5).floor() * step + lowest
    return (low.equals(0) & high.equals(0)).where(0, rounded)
