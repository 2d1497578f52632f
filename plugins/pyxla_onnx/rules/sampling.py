"""Operators that read an image between its pixels, at positions that are found while running."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from pyxla import ElementType
from pyxla_onnx.rules.control import scan
from pyxla_onnx.rules.convolution import window_of, with_bias
from pyxla_onnx.site import Site, rule
from pyxla_tensors.indexing import gather
from pyxla_tensors.linear_algebra import einsum
from pyxla_tensors.tensor import Tensor

Taps = list[tuple[Tensor, Tensor]]
"""Along one axis, the pixels that a position reads, as floats, each with its weight."""

_S32 = ElementType.S32
_MOST_SAMPLES = 1 << 15


def _linear(position: Tensor) -> Taps:
    low = position.floor()
    return [(low, 1 - (position - low)), (low + 1, position - low)]


def _cubic(position: Tensor) -> Taps:
    def near(d: Tensor) -> Tensor:
        return (1.25 * d - 2.25) * d * d + 1

    def far(d: Tensor) -> Tensor:
        return -0.75 * (((d - 5) * d + 8) * d - 4)

    low = position.floor()
    t = position - low
    return [(low - 1, far(t + 1)), (low, near(t)), (low + 1, near(1 - t)), (low + 2, far(2 - t))]


def _corners(images: Tensor, which: Tensor, axes: Sequence[Taps]) -> list[Tensor]:
    """The weighted pixels around each position, with the channels last. `which` picks its image. Outside are zeros."""
    pixels = images.moveaxis(1, -1).reshape((images.shape[0] * math.prod(images.shape[2:]), images.shape[1]))
    terms = []
    for corner in itertools.product(*axes):
        index, is_inside = which.astype(_S32), which.equals(which)
        for (place, _), extent in zip(corner, images.shape[2:], strict=True):
            index, is_inside = index * extent + place.astype(_S32), is_inside & (place >= 0) & (place < extent)
        weight = functools.reduce(operator.mul, (each for _, each in corner))
        terms.append(is_inside.expand_dims(-1).where(gather(pixels, index, 0) * weight.expand_dims(-1), 0))
    return terms


def _sample(images: Tensor, which: Tensor, axes: Sequence[Taps]) -> Tensor:
    return functools.reduce(operator.add, _corners(images, which, axes))


@rule("GridSample")
def _grid_sample(site: Site, x: Tensor, grid: Tensor) -> Tensor:
    def nearest(position: Tensor) -> Taps:
        return [(position.apply("round-nearest-even"), position.like(1))]

    modes = {"nearest": nearest, "linear": _linear, "bilinear": _linear, "cubic": _cubic, "bicubic": _cubic}
    taps_of, padding = site.choose("mode", modes), site.option("padding_mode", "zeros border reflection")
    margin = 0 if site.get("align_corners") else 0.5
    real = ElementType.F64 if ElementType.F64 in (x.dtype, grid.dtype) or x.dtype.is_integer else ElementType.F32

    def moved_inside(position: Tensor, extent: int) -> Tensor:
        if padding == "reflection" and (span := extent - 1 + 2 * margin):
            position = span - abs(abs(position + margin).remainder(2 * span) - span) - margin
        return position if padding == "zeros" else position.clip(0, extent - 1)

    axes = []
    for d, extent in enumerate(x.shape[2:]):  # The grid has the last axis first.
        position = (grid.take(x.rank - 3 - d, -1).astype(real) + 1) * ((extent - 1) / 2 + margin) - margin
        if taps_of is _cubic:
            axes.append([(moved_inside(place, extent), weight) for place, weight in _cubic(position)])
        else:
            axes.append(taps_of(moved_inside(position, extent)))
    which = x.iota(grid.shape[:1], 0).reshape([x.shape[0], *[1] * (grid.rank - 2)])
    return _sample(x.astype(real), which, axes).moveaxis(-1, 1).astype(x.dtype)


@rule("DeformConv")
def _deformed_convolution(
    site: Site, x: Tensor, w: Tensor, offsets: Tensor, bias: Tensor | None = None, mask: Tensor | None = None
) -> Tensor:
    (batch, channels, *extents), (outputs, inputs, *sizes), positions = x.shape, w.shape, offsets.shape[2:]
    groups, parts, taps = site.get("group"), site.get("offset_group"), math.prod(sizes)
    offsets = offsets.widened().reshape((batch * parts, taps, len(sizes), *positions))
    axes = []
    for d, (each, within) in enumerate(zip(window_of(site, extents, sizes), np.indices(sizes), strict=True)):
        starts = offsets.iota(positions, d, offsets.dtype) * each.stride - each.padding_low
        regular = starts + offsets.like(within.ravel() * each.window_dilation).along(0, 1 + len(sizes))
        axes.append(_linear(regular + offsets.take(d, 2)))
    images = x.widened().reshape((batch * parts, channels // parts, *extents))
    columns = _sample(images, x.iota([batch * parts], 0).along(0, x.rank), axes)
    columns = columns.reshape((batch, parts, taps, math.prod(positions), channels // parts))
    if mask is not None:
        columns *= mask.widened().reshape((*columns.shape[:-1], 1))
    columns = columns.moveaxis(-1, 2).reshape((batch, groups, inputs * taps, math.prod(positions)))
    y = einsum("gok,ngkp->ngop", [w.widened().reshape((groups, outputs // groups, inputs * taps)), columns])
    return with_bias(y.reshape((batch, outputs, *positions)), bias).astype(x.dtype)


@rule("RoiAlign")
def _align_regions(site: Site, x: Tensor, boxes: Tensor, which: Tensor) -> Tensor:
    """Each bin is sampled on a grid, which may be as fine as its pixels. One step takes one point of every grid."""
    site.require((which >= 0) & (which < x.shape[0]), "a batch index is out of range")
    shift = site.choose(
        "coordinate_transformation_mode", {"half_pixel": 0.5, "output_half_pixel": 0}, "output_half_pixel"
    )
    boxes, bins = (
        boxes.widened() * site.get("spatial_scale") - shift,
        (site.get("output_height"), site.get("output_width")),
    )
    ratio, takes_max = site.get("sampling_ratio"), site.option("mode", "avg max") == "max"
    starts = [boxes.take(column, 1).along(0, 3) for column in (1, 0)]
    spans = [boxes.take(column, 1).along(0, 3) - start for column, start in zip((3, 2), starts, strict=True)]
    sizes = [(span if shift else span.maximum(1)) / count for span, count in zip(spans, bins, strict=True)]
    grids = [size.full(ratio) if ratio > 0 else size.apply("ceil").maximum(0) for size in sizes]
    site.require((grids[0] <= _MOST_SAMPLES) & (grids[1] <= _MOST_SAMPLES), "a box is not a number, or far too large")
    rows, columns = (grid.reduce("maximum").astype(_S32).clip(1, _MOST_SAMPLES) for grid in grids)

    def step(number: Tensor, state: list[Tensor]) -> list[Tensor]:
        axes, is_sampled = [], site.constant(True)
        for d, point in enumerate(each.astype(boxes.dtype) for each in (number / columns, number.remainder(columns))):
            within = boxes.iota([bins[d]], 0, boxes.dtype).along(1 + d, 3) + (point + 0.5) / grids[d].maximum(1)
            position, extent = starts[d] + within * sizes[d], x.shape[2 + d]
            is_near = (position >= -1) & (position <= extent)
            axes.append([(place, is_near.where(each, 0)) for place, each in _linear(position.clip(0, extent - 1))])
            is_sampled &= point < grids[d]
        terms, (old,) = _corners(x.widened(), which.along(0, 3), axes), state
        new = functools.reduce(Tensor.maximum if takes_max else operator.add, terms, old)
        return [is_sampled.expand_dims(-1).where(new, old)]

    first = boxes.full(-math.inf if takes_max else 0, (boxes.shape[0], *bins, x.shape[1]))
    (total,), count = scan(site, rows * columns, step, [first]), (grids[0] * grids[1]).expand_dims(-1)
    y: Tensor = (count > 0).where(total if takes_max else total / count, 0)
    return y.moveaxis(-1, 1).astype(x.dtype)


@rule("MaxRoiPool")
def _pool_regions(site: Site, x: Tensor, boxes: Tensor) -> Tensor:
    which = boxes.take(0, 1).astype(_S32)
    site.require((which >= 0) & (which < x.shape[0]), "a batch index is out of range")
    corners, y = (boxes.widened() * site.get("spatial_scale")).apply("round-nearest-afz"), gather(x, which, 0)
    is_empty = site.constant(False)
    for axis, column, count in zip((2, 3), (2, 1), site.get("pooled_shape"), strict=True):
        start = corners.take(column, 1).along(0, 5)
        size = (corners.take(column + 2, 1).along(0, 5) - start + 1).maximum(1) / count
        bins, pixels = (
            corners.iota([n], 0, corners.dtype).along(d, 5) for n, d in ((count, axis), (x.shape[axis], axis + 1))
        )
        is_inside = (pixels >= start + (bins * size).floor()) & (pixels < start + ((bins + 1) * size).apply("ceil"))
        y = is_inside.where(y.expand_dims(axis), -math.inf).reduce("maximum", [axis + 1])
        is_empty |= ~is_inside.reduce("or", [axis + 1])
    return is_empty.where(0, y)
