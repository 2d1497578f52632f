"""Softmax and the normalizations. Those of half precision are computed in f32."""

from __future__ import annotations

from collections.abc import Sequence

from pyxla import UnsupportedError
from pyxla_onnx.rules.movement import flattened
from pyxla_onnx.rules.reductions import position_of_best
from pyxla_onnx.site import Site, rule
from pyxla_tensors.normalization import batch_norm, log_softmax, moments, softmax
from pyxla_tensors.tensor import Tensor
from pyxla_tensors.windows import sliding_sum


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return x.iota(x.shape, axis).equals(position_of_best(x, "maximum", axis)).astype(x.dtype)


@rule("Softmax LogSoftmax Hardmax")
def _softmax(site: Site, x: Tensor) -> Tensor:
    """Before opset 13, these run over all the dimensions from the axis on."""
    function = {"Softmax": softmax, "LogSoftmax": log_softmax, "Hardmax": _hardmax}[site.op]
    axis = x.axis(site.get("axis"))
    if site.opset < 13 and axis < x.rank - 1:
        return function(flattened(x, axis), 1).reshape(x.shape)
    return function(x, axis)


@rule("BatchNormalization")
def _batch_norm(site: Site, x: Tensor, scale: Tensor, offset: Tensor, *moving: Tensor) -> list[Tensor]:
    if site.opset < 14 and site.output_count > 1:
        raise UnsupportedError("it is in training mode, which pyxla supports from opset 14 on")
    wide = x.widened() if x.rank > 1 else x.widened().expand_dims(1)
    scale, offset, mean, variance = (each.astype(wide.dtype) for each in (scale, offset, *moving))
    updated = []
    if site.get("training_mode", False):
        batch = [each.reshape([-1]) for each in moments(wide, [0, *range(2, wide.rank)])]
        momentum = site.number("momentum")
        blends = (old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), batch, strict=True))
        updated, (mean, variance) = [each.astype(moving[0].dtype) for each in blends], batch
    y = batch_norm(wide, 1, scale, offset, mean, variance, site.number("epsilon"))
    return [y.astype(x.dtype).reshape(x.shape), *updated]


def _standardized(site: Site, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """x with a mean of 0 and a variance of 1; the mean that it had, and the factor."""
    mean, variance = moments(x.widened(), axes)
    factor = (variance + site.number("epsilon")).rsqrt()
    return ((x.widened() - mean) * factor).astype(x.dtype), mean, factor


@rule("LayerNormalization")
def _layer_norm(site: Site, x: Tensor, scale: Tensor, offset: Tensor | None = None) -> list[Tensor]:
    y, *statistics = _standardized(site, x, range(x.axis(site.get("axis")), x.rank))
    y = y * scale if offset is None else y * scale + offset
    return [y, *(each.astype(site.dtype("stash_type")) for each in statistics)]


@rule("RMSNormalization")
def _rms_norm(site: Site, x: Tensor, scale: Tensor) -> Tensor:
    wide, axes = x.widened(), range(x.axis(site.get("axis")), x.rank)
    return (wide * ((wide * wide).mean(axes, keep=True) + site.number("epsilon")).rsqrt()).astype(scale.dtype) * scale


@rule("InstanceNormalization")
def _instance_norm(site: Site, x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    y, _, _ = _standardized(site, x, range(2, x.rank))
    return y * scale.along(1, x.rank) + offset.along(1, x.rank)


@rule("GroupNormalization")
def _group_norm(site: Site, x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    """The scale and the offset are for each channel, but before opset 21 for each group."""
    groups = site.get("num_groups")
    grouped = x.reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    y, _, _ = _standardized(site, grouped, range(2, grouped.rank))
    scale, offset = (each.reshape((groups, -1, *[1] * (x.rank - 2))) for each in (scale, offset))
    return (y * scale + offset).reshape(x.shape)


@rule("MeanVarianceNormalization")
def _mean_variance_norm(site: Site, x: Tensor) -> Tensor:
    mean, variance = moments(x.widened(), site.get("axes"))
    return ((x.widened() - mean) / (variance.sqrt() + site.number("epsilon", 1e-9))).astype(x.dtype)


@rule("LpNormalization")
def _unit_norm(site: Site, x: Tensor) -> Tensor:
    wide, axes = x.widened(), [site.get("axis")]
    if site.get("p") not in (1, 2):
        raise UnsupportedError(f"p is {site.get('p')}, but must be 1 or 2")
    norm = abs(wide).sum(axes, keep=True) if site.get("p") == 1 else (wide * wide).sum(axes, keep=True).sqrt()
    return norm.equals(0).where(0, wide / norm).astype(x.dtype)


@rule("LRN")
def _local_response(site: Site, x: Tensor) -> Tensor:
    wide, size = x.widened(), int(site.get("size"))
    squares = sliding_sum(wide * wide, 1, (size - 1) // 2, size // 2)
    return (wide * (squares * (site.number("alpha") / size) + site.number("bias")) ** -site.number("beta")).astype(
        x.dtype
    )
