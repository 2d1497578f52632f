"""Random operators. ONNX fixes their distributions, not their numbers.

A model that has any keeps one variable, the count of numbers drawn so far. Each is SplitMix64 of its count and seed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pyxla import ElementType, Shape
from pyxla.plugin import Access, ResourceKind, ResourceOp, Update
from pyxla_onnx.site import Site, rule
from pyxla_tensors.indexing import running
from pyxla_tensors.normalization import softmax
from pyxla_tensors.tensor import Tensor

_U64 = ElementType.U64
_COUNTER = ResourceKind("count of random numbers")
_DRAW = ResourceOp(
    "Draw", Access.MODIFY, _COUNTER, lambda build, call: Update(call.states, [build.add(*call.states, *call.operands)])
)


def _uniform(site: Site, shape: Sequence[int], like: ElementType) -> Tensor:
    """Numbers in [0, 1): f64 for `like` f64, and else f32."""
    counter, size = site.build.variable("random_count", Shape(_U64), np.uint64(0), _COUNTER), math.prod(shape)
    (drawn,) = site.wrap(site.build.perform(_DRAW, site.name, [counter, site.build.constant(size, _U64)], {}))
    seed = int(np.float32(site.number("seed", 0)).view(np.uint32)) << 32
    bits: Tensor = (drawn.iota([size], 0, _U64) + drawn + (seed + 1)) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    dtype, digits = (like, 53) if like is ElementType.F64 else (ElementType.F32, 24)
    return (((bits ^ (bits >> 31)) >> (64 - digits)).astype(dtype) * 2.0**-digits).reshape(shape)


def _wanted(site: Site, like: Tensor | None) -> tuple[Sequence[int], ElementType]:
    return (site.get("shape"), site.dtype("dtype")) if like is None else (like.shape, site.dtype("dtype", like.dtype))


@rule("RandomUniform RandomUniformLike")
def _random_uniform(site: Site, like: Tensor | None = None) -> Tensor:
    shape, dtype = _wanted(site, like)
    return (_uniform(site, shape, dtype) * (site.number("high") - site.number("low")) + site.number("low")).astype(
        dtype
    )


@rule("RandomNormal RandomNormalLike")
def _random_normal(site: Site, like: Tensor | None = None) -> Tensor:
    """By the Box-Muller transform."""
    shape, dtype = _wanted(site, like)
    radius, angle = (-2 * (1 - _uniform(site, shape, dtype)).log()).sqrt(), _uniform(site, shape, dtype) * math.tau
    return (radius * angle.apply("cosine") * site.number("scale") + site.number("mean")).astype(dtype)


@rule("Bernoulli")
def _bernoulli(site: Site, chances: Tensor) -> Tensor:
    shape, dtype = _wanted(site, chances)
    return (_uniform(site, shape, chances.dtype) < chances.widened()).astype(dtype)


@rule("Multinomial")
def _multinomial(site: Site, logits: Tensor) -> Tensor:
    totals = running(softmax(logits.widened()), "add", 1).expand_dims(1)
    draws = _uniform(site, (logits.shape[0], site.get("sample_size"), 1), totals.dtype)
    passed = totals <= draws * totals.reduce("maximum", [2], keep=True)
    return passed.astype(site.dtype("dtype")).sum([2])


@rule("Dropout")
def _dropout(site: Site, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None) -> list[Tensor]:
    if training is None or (training.value is not None and not training.value):
        return [x, site.constant(1, ElementType.PRED if site.opset >= 10 else x.dtype).broadcast_to(x.shape)]
    wide = x.widened()
    rate = training.reshape(()).where(wide.like(0.5) if ratio is None else ratio.reshape(()).astype(wide.dtype), 0)
    is_kept = _uniform(site, x.shape, wide.dtype) >= rate
    return [is_kept.where(wide / (1 - rate), 0).astype(x.dtype), is_kept]
