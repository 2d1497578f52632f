"""Resize and Upsample. Positions are computed in f32, as runtimes do: a tie between two pixels may depend on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyxla import ElementType, UnsupportedError, VerifyError
from pyxla_onnx.site import Site, rule
from pyxla_tensors.resampling import Taps, cubic, normalized, resample
from pyxla_tensors.tensor import Array, Tensor

_LARGEST_SIDE = 1 << 24  # Beyond it an f32 cannot tell two pixels apart.
_TRANSFORMS = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_crop_and_resize"
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


class _Axis(NamedTuple):
    old: int
    new: int
    scale: np.float32
    exact: np.float32  # the new size, before it was rounded


def _from_scales(extents: list[int], scales: Array) -> list[_Axis]:
    pairs = zip(extents, scales.astype(np.float32), strict=True)
    return [_Axis(old, int(scale * old), scale, scale * old) for old, scale in pairs]


def _from_sizes(site: Site, extents: list[int], sizes: list[int]) -> list[_Axis]:
    scales = np.array(sizes, np.float32) / np.array(extents, np.float32)
    pick = site.choose("keep_aspect_ratio_policy", {"stretch": None, "not_larger": min, "not_smaller": max}, "stretch")
    if pick is None:
        return [_Axis(old, new, scale, np.float32(new)) for old, new, scale in zip(extents, sizes, scales, strict=True)]
    scale = pick(scales)
    return [_Axis(old, int(scale * old + 0.5), scale, scale * old) for old in extents]


def _centers(site: Site, axis: _Axis, start: np.float32, end: np.float32) -> Array:
    """Where each output pixel is in the input."""
    (old, new, scale, exact), x = axis, np.arange(axis.new, dtype=np.float32)
    match site.option("coordinate_transformation_mode", f"{_TRANSFORMS} tf_half_pixel_for_nn", "asymmetric"):
        case "asymmetric":
            centers: Array = x / scale
        case "align_corners":
            centers = x * (old - 1) / (new - 1) if new > 1 else x
        case "pytorch_half_pixel" if new == 1:
            centers = x
        case "tf_half_pixel_for_nn":
            centers = (x + 0.5) / scale
        case "tf_crop_and_resize":
            centers = (x / (new - 1) if new > 1 else x + 0.5) * (end - start) * (old - 1) + start * (old - 1)
        case "half_pixel_symmetric":
            centers = old / 2 * (1 - new / exact) + (x + 0.5) / scale - 0.5
        case _:
            centers = (x + 0.5) / scale - 0.5
    return centers.astype(np.float64)


def _taps(site: Site, axis: _Axis, centers: Array) -> Taps:
    centers, mode = centers[:, None], site.option("mode", "nearest linear cubic")
    if mode == "nearest":
        rounding = site.choose("nearest_mode", _ROUNDINGS, "ceil" if axis.scale < 1 else "floor")
        return Taps(np.clip(rounding(centers), 0, axis.old - 1), np.ones_like(centers))
    # To antialias, the kernel is stretched over the pixels that one output pixel covers.
    stretch = max(1 / float(axis.scale), 1) if site.get("antialias", False) else 1
    reach = int(np.ceil(stretch * (1 if mode == "linear" else 2)))
    sources = np.floor(centers) + np.arange(1 - reach, 1 + reach)
    distance = abs(sources - centers) / stretch
    weights = np.maximum(1 - distance, 0) if mode == "linear" else cubic(distance, site.get("cubic_coeff_a"))
    if not site.get("exclude_outside", False):
        sources = np.clip(sources, 0, axis.old - 1)
    sources, weights = normalized(sources, weights, axis.old)
    used = weights.any(0) if weights.any() else slice(1)
    return Taps(sources[:, used], weights[:, used])


@rule("Resize Upsample")
def _resize(site: Site, x: Tensor, *given: Tensor | None) -> Tensor:
    present = [each if each is not None and each.size else None for each in given]
    roi, scales, sizes = (None, *present, None) if site.opset < 11 else (*present, None, None, None)[:3]
    axes = [x.axis(each) for each in site.get("axes", range(x.rank))]
    extents = [x.shape[d] for d in axes]
    if sizes is not None:
        changes = _from_sizes(site, [max(each, 1) for each in extents], sizes.ints())
    elif scales is not None:
        changes = _from_scales(extents, scales.known())
    else:
        raise VerifyError("it has neither scales nor sizes")
    shape = [changes[axes.index(d)].new if d in axes else extent for d, extent in enumerate(x.shape)]
    if not all(each.new >= 0 and max(each.old, each.new) <= _LARGEST_SIDE for each in changes) or (
        all(shape) and not x.size
    ):
        raise UnsupportedError(f"cannot resize {list(x.shape)} to {shape}")
    if not all(shape):
        return x.full(0, shape)

    crops = site.get("coordinate_transformation_mode", "") == "tf_crop_and_resize"
    bounds = roi.known().reshape(2, -1).T if crops and roi is not None else np.tile([0, 1], (len(axes), 1))
    centers = [_centers(site, each, *own.astype(np.float32)) for each, own in zip(changes, bounds, strict=True)]
    taps = {d: _taps(site, each, own) for d, each, own in zip(axes, changes, centers, strict=True)}
    if site.get("mode") == "nearest" or x.dtype.is_float:
        y = resample(x if site.get("mode") == "nearest" else x.widened(), taps).astype(x.dtype)
    else:
        y = resample(x.astype(ElementType.F32), taps).apply("round-nearest-even").astype(x.dtype)
    for d, own in zip(axes, centers, strict=True) if crops else ():
        is_outside = site.constant((own < 0) | (own > x.shape[d] - 1)).along(d, x.rank)
        y = is_outside.where(site.get("extrapolation_value"), y)
    return y
