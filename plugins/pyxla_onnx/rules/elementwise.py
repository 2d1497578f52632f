"""Elementwise arithmetic, logic and activation functions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from pyxla import ElementType
from pyxla_onnx.site import Site, rule
from pyxla_tensors.normalization import softplus
from pyxla_tensors.tensor import Tensor

_OPCODES = {
    "Abs": "abs",
    "Neg": "negate",
    "Sign": "sign",
    "Sqrt": "sqrt",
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
    "Asin": "asin",
    "Acos": "acos",
    "Asinh": "asinh",
    "Acosh": "acosh",
    "Atanh": "atanh",
    "Floor": "floor",
    "Ceil": "ceil",
    "Round": "round-nearest-even",
    "Not": "not",
    "BitwiseNot": "not",
}
_FOLDS = {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Max": "maximum",
    "Min": "minimum",
    "And": "and",
    "Or": "or",
    "Xor": "xor",
    "BitwiseAnd": "and",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
}
_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Reciprocal": lambda x: 1 / x,
    "Atan": lambda x: x.apply("atan2", 1),
    "IsNaN": lambda x: x.differs(x),
    "Equal": Tensor.equals,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Where": Tensor.where,
    "PRelu": lambda x, slope: (x < 0).where(x * slope, x),
}


@rule(" ".join(_OPCODES))
def _unary(site: Site, x: Tensor) -> Tensor:
    return x.apply(_OPCODES[site.op])


@rule(" ".join(_FOLDS))
def _fold(site: Site, *terms: Tensor) -> Tensor:
    return functools.reduce(lambda a, b: a.apply(_FOLDS[site.op], b), terms)


@rule(" ".join(_FORMULAS))
def _formula(site: Site, *inputs: Tensor) -> Tensor:
    return _FORMULAS[site.op](*inputs)


@rule("Mean")
def _mean(site: Site, first: Tensor, *others: Tensor) -> Tensor:
    return (sum((each.widened() for each in others), first.widened()) / (1 + len(others))).astype(first.dtype)


@rule("Div Mod")
def _divide(site: Site, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_integer:
        site.require(y.differs(0), "integer division by zero")
    if site.op == "Div":
        return x / y
    rest = x.remainder(y)
    if site.get("fmod"):
        return rest
    rest = (rest.differs(0) & (rest < 0).differs(y < 0)).where(rest + y, rest)
    return rest.equals(0).where((y < 0).where(y.like(-0.0), 0), rest) if x.dtype.is_float else rest


@rule("Pow")
def _power(site: Site, x: Tensor, y: Tensor) -> Tensor:
    """The result has the type of the base."""
    if x.dtype.is_integer and y.dtype.is_float:
        return (x.astype(ElementType.F64) ** y.astype(ElementType.F64)).astype(x.dtype)
    base = x if y.dtype is x.dtype else x.widened()
    return (base ** y.astype(base.dtype)).astype(x.dtype)


@rule("BitShift")
def _shift(site: Site, x: Tensor, count: Tensor) -> Tensor:
    right = "shift-right-arithmetic" if x.dtype.is_signed else "shift-right-logical"
    return x.apply(site.choose("direction", {"LEFT": "shift-left", "RIGHT": right}), count)


@rule("IsInf")
def _is_infinite(site: Site, x: Tensor) -> Tensor:
    x = x.widened()
    above, below = bool(site.get("detect_positive")), bool(site.get("detect_negative"))
    return (x.equals(math.inf) & above) | (x.equals(-math.inf) & below)


@rule("Clip")
def _clip(site: Site, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    if site.opset < 11:
        return x.clip(site.get("min"), site.get("max"))
    x = x if low is None else x.maximum(low.reshape(()))
    return x if high is None else x.minimum(high.reshape(()))


def _elu(x: Tensor, alpha: float) -> Tensor:
    return (x < 0).where(alpha * x.apply("exponential-minus-one"), x)


ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "Relu": (lambda x: x.maximum(0), {}),
    "Tanh": (lambda x: x.apply("tanh"), {}),
    "Sigmoid": (Tensor.sigmoid, {}),
    "Softplus": (softplus, {}),
    "Softsign": (lambda x: x / (1 + abs(x)), {}),
    "LeakyRelu": (lambda x, alpha: (x < 0).where(x * alpha, x), {"alpha": 0.01}),
    "ThresholdedRelu": (lambda x, alpha: (x > alpha).where(x, 0), {"alpha": 1}),
    "HardSigmoid": (lambda x, alpha, beta: (x * alpha + beta).clip(0, 1), {"alpha": 0.2, "beta": 0.5}),
    "Elu": (_elu, {"alpha": 1}),
}
"""Those that recurrent layers can have too, with the defaults of their parameters."""


@rule(" ".join(ACTIVATIONS))
def _activation(site: Site, x: Tensor) -> Tensor:
    function, parameters = ACTIVATIONS[site.op]
    return function(x, *map(site.get, parameters))


@rule("Selu")
def _selu(site: Site, x: Tensor) -> Tensor:
    return _elu(x, site.number("alpha")) * site.number("gamma")


@rule("Celu")
def _celu(site: Site, x: Tensor) -> Tensor:
    alpha = site.number("alpha")
    return (x < 0).where(alpha * (x / alpha).apply("exponential-minus-one"), x)


@rule("Shrink")
def _shrink(site: Site, x: Tensor) -> Tensor:
    real = x.astype(ElementType.F64) if x.dtype.is_integer else x
    bound, bias = site.number("lambd"), site.number("bias")
    return (real < -bound).where(real + bias, (real > bound).where(real - bias, 0)).astype(x.dtype)
