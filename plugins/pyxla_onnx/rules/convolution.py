"""Convolutions. An image is [batch, channel, *space], and a kernel [output, input, *space]."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from pyxla import ElementType, VerifyError
from pyxla.plugin import ops
from pyxla_onnx.integer import Dequantized, integer_convolution
from pyxla_onnx.site import Site, rule, spelled_out
from pyxla_tensors.tensor import Tensor
from pyxla_tensors.windows import Window, convolve, same_padding, transposed

_PADDINGS = "NOTSET VALID SAME_UPPER SAME_LOWER"


def window_of(site: Site, extents: Sequence[int], sizes: Sequence[int]) -> Window:
    """How a window slides along the spatial dimensions, as the node's attributes say."""
    count, mode = len(extents), site.option("auto_pad", _PADDINGS, "NOTSET") if site.get("auto_pad", "") else "NOTSET"
    strides, dilations = (site.get(name, None) or [1] * count for name in ("strides", "dilations"))
    pads = (mode != "VALID" and site.get("pads", None)) or [0] * 2 * count
    if list(site.get("kernel_shape", sizes)) != list(sizes) or min(*sizes, *strides, *dilations) < 1:
        raise VerifyError(f"a window of {list(sizes)} does not fit its attributes")
    window = []
    for extent, size, stride, dilation, low, high in zip(
        extents, sizes, strides, dilations, pads[:count], pads[count:], strict=True
    ):
        if mode.startswith("SAME"):
            low, high = sorted(same_padding(extent, size, stride, dilation), reverse=mode == "SAME_LOWER")
        window.append(ops.WindowDimension(size, stride, low, high, window_dilation=dilation))
    return tuple(window)


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias.astype(y.dtype).along(1, y.rank)


@rule("Conv")
def _convolve(site: Site, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    window, groups = window_of(site, x.shape[2:], w.shape[2:]), site.get("group")
    if (
        isinstance(x, Dequantized)
        and isinstance(w, Dequantized)
        and x.scale.size == 1
        and w.can_be_summed(range(1, w.rank))
    ):
        total = integer_convolution(x.integers, x.zero, w.integers, w.zero, window, groups)
        return with_bias(total.astype(ElementType.F32) * (x.scale * w.scale.along(1, x.rank)), bias).astype(x.dtype)
    return with_bias(convolve(x, w, window, groups), bias)


@rule("ConvTranspose")
def _convolve_transposed(site: Site, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    """The gradient of the convolution that takes the result to x."""
    (inputs, outputs, *sizes), groups, count = w.shape, site.get("group"), x.rank - 2
    mode, extras = site.get("auto_pad"), site.get("output_padding", None) or [0] * count
    wanted = site.get("output_shape", ())[-count:]
    window = []
    for d, (extent, each, extra) in enumerate(
        zip(x.shape[2:], window_of(site, x.shape[2:], sizes), extras, strict=True)
    ):
        full = (extent - 1) * each.stride + (each.size - 1) * each.window_dilation + 1 + extra
        low, size = each.padding_low, full - each.padding_low - each.padding_high
        if wanted or mode.startswith("SAME"):
            size = wanted[d] if wanted else extent * each.stride
            excess = max(full - size, 0)
            low = excess // 2 if mode == "SAME_UPPER" else excess - excess // 2
        forward = ops.WindowDimension(each.size, each.stride, low, full - extra - size - low, 1, each.window_dilation)
        window.append(transposed(forward, size))
    # Within each group, inputs and outputs trade places.
    w = w.reshape((groups, inputs // groups, outputs, *sizes)).moveaxis(1, 2)
    w = w.reshape((groups * outputs, inputs // groups, *sizes)).reverse(range(2, x.rank))
    return with_bias(convolve(x, w, tuple(window), groups), bias)


@rule("Col2Im")
def _fold_columns(site: Site, columns: Tensor, image_shape: Tensor, block_shape: Tensor) -> Tensor:
    """Each element of a block is spread over the pixels that it covered, and those images are added up."""
    extents, sizes = image_shape.ints(), block_shape.ints()
    window = window_of(site, extents, sizes)
    counts = [each.positions(extent) for each, extent in zip(window, extents, strict=True)]
    area = spelled_out(math.prod(sizes), "elements in a block")
    blocks = columns.reshape((columns.shape[0], columns.shape[1] // area, area, *counts))
    images = []
    for number, offsets in enumerate(itertools.product(*map(range, sizes))):
        padding = [(0, 0, 0)] * 2
        for each, offset, count, extent in zip(window, offsets, counts, extents, strict=True):
            first = offset * each.window_dilation - each.padding_low
            padding.append((first, extent - 1 - first - (count - 1) * each.stride, each.stride - 1))
        images.append(blocks.take(number, 2).pad(padding))
    return sum(images[1:], images[0])
