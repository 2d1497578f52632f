"""Softmax, and normalizing by mean and variance."""

from __future__ import annotations

from collections.abc import Sequence

from pyxla_tensors.tensor import Tensor


def softplus(x: Tensor) -> Tensor:
    return x.maximum(0) + (-abs(x)).exp().apply("log-plus-one")


def _shifted(logits: Tensor, axis: int) -> Tensor:
    return logits.widened() - logits.widened().reduce("maximum", [axis], keep=True)


def softmax(logits: Tensor, axis: int = -1) -> Tensor:
    weights = _shifted(logits, axis).exp()
    return (weights / weights.sum([axis], keep=True)).astype(logits.dtype)


def log_softmax(logits: Tensor, axis: int = -1) -> Tensor:
    shifted = _shifted(logits, axis)
    return (shifted - shifted.exp().sum([axis], keep=True).log()).astype(logits.dtype)


def moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance, with the rank of x. Two passes keep the variance accurate beside a large mean."""
    mean = x.mean(axes, keep=True)
    centered = x - mean
    return mean, (centered * centered).mean(axes, keep=True)


def batch_norm(
    x: Tensor, axis: int, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """x, normalized with vectors that run along one axis."""
    factor = (variance + epsilon).rsqrt() * scale
    return (x - mean.along(axis, x.rank)) * factor.along(axis, x.rank) + offset.along(axis, x.rank)
