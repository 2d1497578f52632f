"""Batch normalization and local response normalization."""

from __future__ import annotations

from pyxla_tensorflow.site import Site, rule
from pyxla_tensors.normalization import batch_norm, moments
from pyxla_tensors.tensor import Tensor
from pyxla_tensors.windows import sliding_sum


@rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(site: Site, x: Tensor, scale: Tensor, offset: Tensor, *moving: Tensor) -> list[Tensor]:
    """The result, the new moving mean and variance, and the mean and variance that the gradient needs."""
    axis, wide = site.channel_axis(x.rank), x.astype(scale.dtype)
    mean, variance = moving
    if site.get("is_training", True):
        others = [d for d in range(x.rank) if d != axis]
        mean, variance = (each.reshape([x.shape[axis]]) for each in moments(wide, others))
        count, weight = x.size // max(x.shape[axis], 1), site.get("exponential_avg_factor", 1.0)
        batch = mean, variance * (count / max(count - 1, 1))
        if weight == 1:  # The old ones may then be empty.
            moving = batch
        else:
            moving = tuple(old * (1 - weight) + new * weight for old, new in zip(moving, batch, strict=True))
    y = batch_norm(wide, axis, scale, offset, mean, variance, site.get("epsilon", 1e-4))
    return [y.astype(x.dtype), *moving, mean, variance, scale.like(0)]


@rule("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def _batch_norm_gradient(site: Site, dy: Tensor, x: Tensor, scale: Tensor, *saved: Tensor) -> list[Tensor]:
    axis, dtype = site.channel_axis(x.rank), x.dtype
    others = [d for d in range(x.rank) if d != axis]
    scale, mean, variance = (each.along(axis, x.rank) for each in (scale, *saved[:2]))
    dy, inverse = dy.astype(scale.dtype), (variance + site.get("epsilon", 1e-4)).rsqrt()
    normalized = (x.astype(scale.dtype) - mean) * inverse
    scale_gradient, offset_gradient = (dy * normalized).sum(others, keep=True), dy.sum(others, keep=True)
    if site.get("is_training", True):
        count = x.size // max(x.shape[axis], 1)
        dy -= offset_gradient / count + normalized * (scale_gradient / count)
    gradients = [(dy * (scale * inverse)).astype(dtype), scale_gradient.reshape([-1]), offset_gradient.reshape([-1])]
    return [*gradients, scale.full(0, [0]), scale.full(0, [0])]


def _across_channels(site: Site, x: Tensor) -> Tensor:
    radius = site.get("depth_radius", 5)
    return sliding_sum(x, -1, radius, radius)


def _local_norm(site: Site, x: Tensor) -> Tensor:
    return _across_channels(site, x * x) * float(site.get("alpha", 1.0)) + float(site.get("bias", 1.0))


@rule("LRN")
def _local_response(site: Site, x: Tensor) -> Tensor:
    return x * _local_norm(site, x) ** -float(site.get("beta", 0.5))


@rule("LRNGrad")
def _local_response_gradient(site: Site, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
    norm, alpha, beta = _local_norm(site, x), float(site.get("alpha", 1.0)), float(site.get("beta", 0.5))
    return dy * norm**-beta - 2 * alpha * beta * x * _across_channels(site, dy * y / norm)
