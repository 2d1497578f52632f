"""Pooling over windows, or over whole images."""

from __future__ import annotations

import math
from dataclasses import replace

from pyxla import ElementType, UnsupportedError
from pyxla.plugin import ops
from pyxla_onnx.rules.convolution import window_of
from pyxla_onnx.site import Site, rule, spelled_out
from pyxla_tensors.indexing import scatter
from pyxla_tensors.tensor import Tensor, neutral
from pyxla_tensors.windows import Window, counts, pool, shifted_views


def _declared_window(site: Site, x: Tensor) -> Window:
    return (ops.WindowDimension(), ops.WindowDimension(), *window_of(site, x.shape[2:], site.get("kernel_shape")))


def _window(site: Site, x: Tensor) -> Window:
    """With `ceil_mode`, a last window may hang over the padding, as long as it starts before that."""
    window = list(_declared_window(site, x))
    for d, (each, extent) in enumerate(zip(window, x.shape, strict=True) if site.get("ceil_mode", False) else ()):
        reach = (each.size - 1) * each.window_dilation + 1
        steps = -((reach - extent - each.padding_low - each.padding_high) // each.stride)
        steps -= steps * each.stride >= extent + each.padding_low
        window[d] = replace(each, padding_high=steps * each.stride + reach - extent - each.padding_low)
    return tuple(window)


@rule("MaxPool")
def _max_pool(site: Site, x: Tensor) -> list[Tensor]:
    window = _window(site, x)
    y = pool(x, "maximum", window)
    if site.output_count == 1:
        return [y]
    spelled_out(math.prod(site.get("kernel_shape")), "elements in a window with indices")
    order = [0, 1, *range(2, x.rank)[:: -1 if site.get("storage_order") else 1]]
    numbers = x.iota([x.size], 0, ElementType.S64).reshape(x.shape[d] for d in order).transpose(order)
    where = numbers.full(-1, y.shape)
    views = shifted_views(x, window, neutral("maximum", x.dtype)), shifted_views(numbers, window, -1)
    for value, number in zip(*views, strict=True):
        where = ((where < 0) & (value.equals(y) | value.differs(value))).where(number, where)
    return [y, where]


@rule("MaxUnpool")
def _max_unpool(site: Site, x: Tensor, indices: Tensor, given_shape: Tensor | None = None) -> Tensor:
    shape = [
        (count - 1) * each.stride + each.size - each.padding_low - each.padding_high
        for count, each in zip(x.shape, _declared_window(site, x), strict=True)
    ]
    shape = shape if given_shape is None else given_shape.ints()
    site.require((indices >= 0) & (indices < math.prod(shape)), "an index is out of range")
    return scatter(x.full(0, [math.prod(shape)]), indices.expand_dims(-1), x).reshape(shape)


@rule("AveragePool")
def _average_pool(site: Site, x: Tensor) -> Tensor:
    wide, window = x.widened(), _window(site, x)
    counted, extents = window, list(x.shape)
    if site.get("count_include_pad"):  # The declared padding counts, and not what `ceil_mode` adds.
        pairs = list(zip(window, _declared_window(site, x), strict=True))
        if any(a.window_dilation > 1 and a.padding_high > b.padding_high for a, b in pairs):
            raise UnsupportedError("onnx and ONNX Runtime disagree on the count of a dilated window that hangs over")
        counted = tuple(replace(a, padding_low=0, padding_high=a.padding_high - b.padding_high) for a, b in pairs)
        extents = [extent + b.padding_low + b.padding_high for extent, (_, b) in zip(extents, pairs, strict=True)]
    return (pool(wide, "add", window) / counts(wide, extents, counted)).astype(x.dtype)


@rule("LpPool")
def _norm_pool(site: Site, x: Tensor) -> Tensor:
    p: int = site.get("p")
    return (pool(abs(x.widened()) ** p, "add", _window(site, x)) ** (1 / p)).astype(x.dtype)


@rule("GlobalAveragePool")
def _global_average(site: Site, x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank), keep=True)


@rule("GlobalMaxPool")
def _global_max(site: Site, x: Tensor) -> Tensor:
    return x.reduce("maximum", range(2, x.rank), keep=True)


@rule("GlobalLpPool")
def _global_norm(site: Site, x: Tensor) -> Tensor:
    p: int = site.get("p")
    return ((abs(x.widened()) ** p).sum(range(2, x.rank), keep=True) ** (1 / p)).astype(x.dtype)
