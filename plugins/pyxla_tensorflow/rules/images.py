"""Operations on images: resizing, with TensorFlow's own positions and kernels, and projective transforms."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pyxla import ElementType, UnsupportedError
from pyxla_tensorflow.files.tensors import Array
from pyxla_tensorflow.site import Site, rule
from pyxla_tensors.indexing import gather
from pyxla_tensors.resampling import Taps, cubic, normalized, resample
from pyxla_tensors.tensor import Tensor

_HALF = np.float32(0.5)  # Positions are computed in single precision, as TensorFlow does: a tie may depend on it.
_CUBIC_TABLE_STEPS = 1024
_LARGEST_SIDE = 1 << 20


def _center(site: Site) -> np.float32:
    """Where in a pixel its value is."""
    return _HALF if site.get("half_pixel_centers", False) else np.float32(0)


def _positions(site: Site, old: int, new: int) -> tuple[Array, np.float32]:
    """The output pixels' own positions, and the factor that takes those to the input."""
    if not (0 < old <= _LARGEST_SIDE and 0 < new <= _LARGEST_SIDE):
        raise UnsupportedError(f"cannot resize {old} pixels to {new}")
    corners = int(site.get("align_corners", False) and new > 1)
    pixels = np.arange(new, dtype=np.float32) + _center(site)
    return pixels, np.float32(old - corners) / np.float32(new - corners)


def _centers(site: Site, old: int, new: int) -> Array:
    pixels, scale = _positions(site, old, new)
    centers: Array = pixels * scale - _center(site)
    return centers


def _nearest(site: Site, old: int, new: int) -> Taps:
    pixels, scale = _positions(site, old, new)
    rounding = 0.5 if site.get("align_corners", False) else 0
    sources = np.floor((pixels * scale).astype(np.float64) + rounding)
    return Taps(np.clip(sources, 0, old - 1)[:, None], np.ones((new, 1)))


def _bilinear(site: Site, old: int, new: int) -> Taps:
    centers = _centers(site, old, new)[:, None]
    sources = np.floor(centers) + np.arange(2)
    return Taps(np.clip(sources, 0, old - 1), 1 - abs(sources - centers))


def _bicubic(site: Site, old: int, new: int) -> Taps:
    centers = _centers(site, old, new)[:, None]
    fraction = np.rint((centers - np.floor(centers)) * _CUBIC_TABLE_STEPS) / _CUBIC_TABLE_STEPS
    sources, distance = np.floor(centers) + np.arange(-1, 3), abs(np.arange(-1, 3) - fraction)
    if site.get("half_pixel_centers", False):
        return normalized(sources, cubic(distance, -0.5), old)
    return Taps(np.clip(sources, 0, old - 1), cubic(distance, -0.75))


def _area(site: Site, old: int, new: int) -> Taps:
    pixels, scale = _positions(site, old, new)
    if not scale:  # one pixel, with its corners aligned
        return _nearest(site, old, new)
    low, high = (pixels * scale)[:, None], ((pixels + 1) * scale)[:, None]
    sources = np.floor(low) + np.arange(np.ceil(scale) + 1)
    covered = np.maximum(np.minimum(sources + 1, high) - np.maximum(sources, low), 0)
    return Taps(np.clip(sources, 0, old - 1), covered / scale)


_METHODS = {"NearestNeighbor": _nearest, "Bilinear": _bilinear, "Bicubic": _bicubic, "Area": _area}


def _mitchell(x: Array) -> Array:
    return np.where(x >= 1, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9, (7 / 6 * x - 2) * x * x + 8 / 9) * (x < 2)


def _lanczos(radius: int) -> tuple[float, Callable[[Array], Array]]:
    return radius, lambda x: np.sinc(x) * np.sinc(x / radius) * (x <= radius)


# The radius and the function of distance of each kernel of ScaleAndTranslate.
_KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    **{f"lanczos{radius}": _lanczos(radius) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda x: np.exp(-2 * x * x) * (x < 1.5)),
    "box": (1, lambda x: (x < 0.5) + 0.5 * (x == 0.5)),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, lambda x: cubic(x, -0.5)),
    "mitchellcubic": (2, _mitchell),
}


def _filtered(site: Site, old: int, new: int, scale: np.float32, shift: np.float32) -> Taps:
    radius, kernel = _KERNELS[site.get("kernel_type", "lanczos3").lower()]
    inverse = np.float32(1) / scale
    width = max(inverse, np.float32(1)) if site.get("antialias", True) else np.float32(1)
    pixels, _ = _positions(site, old, new)
    centers = ((pixels + _HALF) * inverse - inverse * shift)[:, None]
    first = np.clip(np.ceil(centers - radius * width - _HALF), 0, old - 1)
    sources = first + np.arange(min(2 * np.ceil(radius * width) + 1, old), dtype=np.float32)
    weights = kernel(abs((sources + _HALF - centers) * (np.float32(1) / width)))
    return normalized(sources, weights * ((centers >= 0) & (centers <= old)), old)


def _resample_gradient(dy: Tensor, taps: list[Taps], sizes: list[int]) -> Tensor:
    for axis, ((sources, weights), size) in enumerate(zip(taps, sizes, strict=True), 1):
        matrix = np.zeros((len(sources), size))
        np.add.at(matrix, (np.arange(len(sources))[:, None], sources.astype(int)), weights)
        dy = dy.dot(dy.like(matrix), ([axis], [0])).moveaxis(-1, axis)
    return dy


@rule(" ".join(f"Resize{method}" for method in _METHODS))
def _resize(site: Site, image: Tensor, size: Tensor) -> Tensor:
    method = _METHODS[site.op.removeprefix("Resize")]
    if method is not _nearest:
        image = image.astype(ElementType.F32)
    taps = [method(site, old, new) for old, new in zip(image.shape[1:3], size.ints(), strict=True)]
    return resample(image, dict(enumerate(taps, 1)), skip_zeros=method is _area)


@rule("ResizeNearestNeighborGrad ResizeBilinearGrad ResizeBicubicGrad")
def _resize_gradient(site: Site, dy: Tensor, original: Tensor) -> Tensor:
    """`original` is the image, or for the nearest neighbour its size."""
    method = _METHODS[site.op.removeprefix("Resize").removesuffix("Grad")]
    sizes = original.ints() if method is _nearest else list(original.shape[1:3])
    taps = [method(site, old, new) for old, new in zip(sizes, dy.shape[1:3], strict=True)]
    return _resample_gradient(dy, taps, sizes).astype(dy.dtype if method is _nearest else original.dtype)


@rule("ScaleAndTranslate")
def _scale(site: Site, image: Tensor, size: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    axes = zip(image.shape[1:3], size.ints(), scales.known(), shifts.known(), strict=True)
    taps = {d: _filtered(site, *each) for d, each in enumerate(axes, 1)}
    return resample(image.astype(ElementType.F32), taps, skip_zeros=True)


@rule("ScaleAndTranslateGrad")
def _scale_gradient(site: Site, dy: Tensor, image: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    axes = zip(image.shape[1:3], dy.shape[1:3], scales.known(), shifts.known(), strict=True)
    return _resample_gradient(dy, [_filtered(site, *each) for each in axes], list(image.shape[1:3]))


def _folded_in(position: Tensor, extent: int, mode: str) -> Tensor:
    """A position that may be outside the image, moved to the pixel that stands in for it."""
    if mode == "CONSTANT":
        return position
    is_below, is_inside = position < 0, (position >= 0) & (position <= extent - 1)
    if mode == "REFLECT" and extent > 1:
        within = position.remainder(2 * extent)
        above = (within >= extent).where(2 * extent - within - 1, within)
        below = (within < -extent).where(within + 2 * extent, -within - 1)
        position = is_inside.where(position, is_below.where(below, above))
    elif mode == "WRAP" and extent > 1:
        laps = (abs(position) / (extent - 1)).floor()
        position = is_inside.where(position, position + is_below.where(laps + 1, -laps) * extent)
    return position.clip(0, extent - 1)


@rule("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def _project(site: Site, image: Tensor, transforms: Tensor, size: Tensor, fill: Tensor | int = 0) -> Tensor:
    """Each row of `transforms` is a 3 by 3 matrix, without its last 1, from output to input positions."""
    (batch, height, width, depth), shape = image.shape, (image.shape[0], *size.ints())
    y, x = (image.iota(shape, axis, ElementType.F32) for axis in (1, 2))
    t = [transforms.take(index, 1).along(0, 3) for index in range(8)]
    scale, mode = t[6] * x + t[7] * y + 1, site.get("fill_mode", "CONSTANT")
    x, y = (t[0] * x + t[1] * y + t[2]) / scale, (t[3] * x + t[4] * y + t[5]) / scale
    x, y = _folded_in(x, width, mode), _folded_in(y, height, mode)
    pixels, outside = image.reshape((batch, height * width, depth)), image.like(fill).astype(image.dtype)

    def pixel(row: Tensor, column: Tensor) -> Tensor:
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width) & scale.differs(0)
        index = row.astype(ElementType.S32) * width + column.astype(ElementType.S32)
        return is_inside.expand_dims(-1).where(gather(pixels, index, axis=1, batch=1), outside)

    if site.get("interpolation") == "NEAREST":
        return pixel(y.apply("round-nearest-afz"), x.apply("round-nearest-afz"))
    corners = [(y.floor() + down, x.floor() + right) for down in (0, 1) for right in (0, 1)]
    terms = [pixel(r, c).astype(x.dtype) * ((1 - abs(y - r)) * (1 - abs(x - c))).expand_dims(-1) for r, c in corners]
    return sum(terms[1:], terms[0]).astype(image.dtype)


@rule("AdjustContrastv2")
def _adjust_contrast(site: Site, image: Tensor, factor: Tensor) -> Tensor:
    mean = image.mean([-3, -2], keep=True)
    return (image - mean) * factor.astype(image.dtype) + mean
