"""Windows that slide over an image, for convolutions and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyxla import ElementType
from pyxla.plugin import ops
from pyxla_tensors.tensor import Like, Tensor, neutral

Window = tuple[ops.WindowDimension, ...]


def same_padding(extent: int, size: int, stride: int, dilation: int) -> tuple[int, int]:
    """The padding that gives a window one position for each stride. An odd element goes at the end."""
    total = max((math.ceil(extent / stride) - 1) * stride + (size - 1) * dilation + 1 - extent, 0)
    return total // 2, total - total // 2


def transposed(window: ops.WindowDimension, extent: int) -> ops.WindowDimension:
    """The window that collects, for each of `extent` elements, from the positions of `window` that covered it."""
    reach, last = (window.size - 1) * window.window_dilation, (window.positions(extent) - 1) * window.stride
    low, high = reach - window.padding_low, extent - 1 + window.padding_low - last
    return replace(window, stride=1, base_dilation=window.stride, padding_low=low, padding_high=high)


def convolve(image: Tensor, kernel: Tensor, window: Window, groups: int, dtype: ElementType | None = None) -> Tensor:
    """Of an image [batch, channel, *space] and a kernel [output, input, *space]."""
    space = tuple(range(2, image.rank))
    dimensions = ops.ConvolutionDimensions(0, 1, space, 1, 0, space, 0, 1, space)
    return image.emit(ops.Convolution(dimensions, window, groups), image, kernel, dtype=dtype)


def pool(x: Tensor, function: str, window: Window) -> Tensor:
    return x.emit(ops.ReduceWindow(x.build.reducer(function, x.dtype), window), x, x.like(neutral(function, x.dtype)))


def counts(like: Tensor, image: Sequence[int], window: Window) -> Tensor:
    """How many elements of the image each window covers: padding does not count in an average."""
    covered = np.ones((), np.int64)
    for each, extent in zip(window, image, strict=True):
        is_padded = each.padding_low or each.padding_high  # If not, one count serves the whole axis.
        starts = np.arange(each.positions(extent) if is_padded else 1) * each.stride - each.padding_low
        # The numbers, within the window, of the first element in the image and of the first beyond it.
        first, end = (np.clip(-((starts - edge) // each.window_dilation), 0, each.size) for edge in (0, extent))
        covered = np.multiply.outer(covered, end - first)
    return like.like(covered)


def shifted_views(x: Tensor, window: Window, fill: Like) -> list[Tensor]:
    """For each element of the window, in row-major order, what it covers at each of the window's positions."""
    views = [x.pad([(each.padding_low, each.padding_high) for each in window], fill)]
    for axis, each in enumerate(window):
        span = max((each.positions(x.shape[axis]) - 1) * each.stride + 1, 0)
        starts = [k * each.window_dilation for k in range(each.size)]
        views = [view.slice(axis, start, start + span, each.stride) for view in views for start in starts]
    return views


def sliding_sum(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """The sum of each element and its neighbours along one axis."""
    sliding = ops.WindowDimension(before + 1 + after, 1, before, after)
    return pool(x, "add", tuple(sliding if d == x.axis(axis) else ops.WindowDimension() for d in range(x.rank)))
