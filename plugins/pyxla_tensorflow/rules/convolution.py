"""Convolutions and pooling, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from pyxla import VerifyError
from pyxla.plugin import ops
from pyxla_tensorflow.site import Site, rule
from pyxla_tensors.tensor import Tensor, stack
from pyxla_tensors.windows import Window, counts, pool, same_padding, shifted_views, transposed


def _window(site: Site, image: Sequence[int], sizes: Sequence[int], strides: Sequence[int] = ()) -> Window:
    """How a window slides along each dimension of an image, the batch and the channels too."""
    strides, padding = strides or site.get("strides"), site.get("padding")
    dilations = site.get("dilations", None) or site.get("rates", None) or [1] * len(image)
    if padding not in ("VALID", "SAME", "EXPLICIT"):
        raise VerifyError(f"there is no padding called {padding!r}")
    window = []
    for d, (extent, size, stride, dilation) in enumerate(zip(image, sizes, strides, dilations, strict=True)):
        low = high = 0
        if padding == "SAME":
            low, high = same_padding(extent, size, stride, dilation)
        elif padding == "EXPLICIT":
            low, high = site.get("explicit_paddings")[2 * d : 2 * d + 2]
        window.append(ops.WindowDimension(size, stride, low, high, window_dilation=dilation))
    return tuple(window)


def output_extents(site: Site, image: Sequence[int], sizes: Sequence[int]) -> list[int]:
    """How many positions a window of those sizes has along each dimension."""
    return [each.positions(extent) for each, extent in zip(_window(site, image, sizes), image, strict=True)]


@dataclass(frozen=True)
class _Geometry:
    """A convolution's dimensions. A kernel's are always its spatial ones, the inputs of a group, and the outputs."""

    channels: int
    spatial: tuple[int, ...]
    window: Window
    kernel: tuple[int, ...]
    groups: int

    @staticmethod
    def of(site: Site, image: Sequence[int], kernel: Sequence[int]) -> _Geometry:
        rank = len(image)
        channels = site.channel_axis(rank)
        spatial = tuple(d for d in range(1, rank) if d != channels)
        *sizes, inputs, outputs = kernel
        if site.op.startswith("Depthwise"):
            inputs, outputs = 1, inputs * outputs
        placed = dict(zip(spatial, sizes, strict=True))
        window = _window(site, image, [placed.get(d, 1) for d in range(rank)])
        groups = image[channels] // inputs if inputs else 1
        return _Geometry(channels, spatial, tuple(window[d] for d in spatial), (*sizes, inputs, outputs), groups)

    def convolve(self, image: Tensor, kernel: Tensor, window: Sequence[ops.WindowDimension]) -> Tensor:
        count, activations = len(self.spatial), (0, self.channels, self.spatial)
        dimensions = ops.ConvolutionDimensions(*activations, count, count + 1, tuple(range(count)), *activations)
        return image.emit(ops.Convolution(dimensions, tuple(window), self.groups), image, kernel)


@rule("Conv2D Conv3D DepthwiseConv2dNative")
def _convolve(site: Site, image: Tensor, kernel: Tensor) -> Tensor:
    geometry = _Geometry.of(site, image.shape, kernel.shape)
    return geometry.convolve(image, kernel.reshape(geometry.kernel), geometry.window)


@rule("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _input_gradient(site: Site, image_shape: Tensor, kernel: Tensor, dy: Tensor) -> Tensor:
    shape = image_shape.ints()
    if len(shape) == dy.rank - 2:  # only the spatial dimensions
        shape = [dy.shape[0], *shape]
        shape.insert(site.channel_axis(dy.rank), kernel.shape[-2])
    geometry = _Geometry.of(site, shape, kernel.shape)
    *sizes, inputs, outputs = geometry.kernel
    count, groups = len(sizes), geometry.groups
    # Within each group, inputs and outputs trade places.
    kernel = kernel.reshape((*sizes, inputs, groups, outputs // groups))
    kernel = kernel.transpose((*range(count), count + 2, count + 1, count))
    kernel = kernel.reshape((*sizes, outputs // groups, groups * inputs)).reverse(range(count))
    window = [transposed(each, shape[d]) for each, d in zip(geometry.window, geometry.spatial, strict=True)]
    return geometry.convolve(dy, kernel, window).reshape(shape)


@rule("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
def _kernel_gradient(site: Site, image: Tensor, kernel_shape: Tensor, dy: Tensor) -> Tensor:
    """A convolution of the image with dy, in which the batch and the channels trade places."""
    geometry = _Geometry.of(site, image.shape, kernel_shape.ints())
    channels, spatial, count = geometry.channels, geometry.spatial, len(geometry.spatial)
    window = []
    for forward, d in zip(geometry.window, spatial, strict=True):
        size, stride, low = dy.shape[d], forward.window_dilation, forward.padding_low
        high = (size - 1) * forward.stride + (forward.size - 1) * stride + 1 - image.shape[d] - low
        window.append(ops.WindowDimension(size, stride, low, high, window_dilation=forward.stride))
    labels = ops.ConvolutionDimensions(channels, 0, spatial, 0, channels, spatial, count, count + 1, (*range(count),))
    gradient = image.emit(ops.Convolution(labels, tuple(window), batch_group_count=geometry.groups), image, dy)
    return gradient.reshape(kernel_shape.ints())


def _pooling_window(site: Site, image: Sequence[int], *given: Tensor) -> Window:
    sizes, strides = [each.ints() for each in given] or (site.get("ksize"), site.get("strides"))
    return _window(site, image, sizes, strides)


@rule("MaxPool MaxPoolV2 MaxPool3D")
def _max_pool(site: Site, x: Tensor, *sizes_and_strides: Tensor) -> Tensor:
    return pool(x, "maximum", _pooling_window(site, x.shape, *sizes_and_strides))


@rule("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad")
def _max_pool_gradient(site: Site, x: Tensor, y: Tensor, dy: Tensor, *sizes_and_strides: Tensor) -> Tensor:
    scalars = [x.like(0).instruction.shape] * 2
    keeps_first = site.build.computation("at_least", scalars, lambda build, a, b: build.compare(a, "GE", b))
    window = _pooling_window(site, x.shape, *sizes_and_strides)
    return x.emit(ops.SelectAndScatter(keeps_first, site.build.reducer("add", x.dtype), window), x, dy, x.like(0))


@rule("AvgPool AvgPool3D")
def _average_pool(site: Site, x: Tensor) -> Tensor:
    wide, window = x.widened(), _pooling_window(site, x.shape)
    return (pool(wide, "add", window) / counts(wide, x.shape, window)).astype(x.dtype)


@rule("AvgPoolGrad AvgPool3DGrad")
def _average_pool_gradient(site: Site, image_shape: Tensor, dy: Tensor) -> Tensor:
    shape, wide = image_shape.ints(), dy.widened()
    window = _pooling_window(site, shape)
    shares = wide / counts(wide, shape, window)
    return pool(shares, "add", tuple(map(transposed, window, shape))).astype(dy.dtype)


def _patches(site: Site, image: Tensor, sizes: Sequence[int], fill: float) -> Tensor:
    """For an image [batch, y, x, channel]: [batch, y, x, position in the window, channel]."""
    return stack(shifted_views(image, _window(site, image.shape, sizes), fill), axis=3)


@rule("ExtractImagePatches")
def _extract_patches(site: Site, image: Tensor) -> Tensor:
    patches = _patches(site, image, site.get("ksizes"), 0)
    return patches.reshape((*patches.shape[:3], math.prod(patches.shape[3:])))


@rule("Dilation2D")
def _dilate(site: Site, image: Tensor, kernel: Tensor) -> Tensor:
    sizes = (1, *kernel.shape[:2], 1)
    patches, is_inside = _patches(site, image, sizes, 0), _patches(site, image.full(1), sizes, 0).equals(1)
    sums = patches + kernel.reshape(patches.shape[3:])
    lowest = (np.iinfo if image.dtype.is_integer else ml_dtypes.finfo)(image.dtype.dtype).min
    return (is_inside & (sums > lowest)).where(sums, lowest).reduce("maximum", [3])
