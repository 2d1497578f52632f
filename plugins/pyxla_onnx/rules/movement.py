"""Constants, shapes, and the operators that move elements in a way known beforehand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyxla import ElementType, UnsupportedError, VerifyError
from pyxla_onnx.site import Site, Value, rule
from pyxla_tensors import slicing
from pyxla_tensors.affine import known_entries
from pyxla_tensors.indexing import gather
from pyxla_tensors.linear_algebra import diagonal_number
from pyxla_tensors.tensor import Tensor, common_shape, concatenate

# Constants and shapes


@rule("Constant")
def _constant(site: Site) -> Tensor:
    ((kind, value),) = site.attributes.items()
    if kind.startswith("value_string"):
        raise UnsupportedError("pyxla has no tensors of strings")
    if kind.startswith("value_"):
        return site.constant(np.array(value, np.float32 if "float" in kind else np.int64))
    return site.constant(value.literal)


@rule("ConstantOfShape")
def _fill(site: Site, shape: Tensor) -> Tensor:
    value = site.get("value").literal.view().reshape(()) if "value" in site.attributes else np.float32(0)
    return site.constant(value).broadcast_to(shape.ints())


@rule("Identity")
def _identity(site: Site, x: Value) -> Value:
    return x


@rule("Shape")
def _shape(site: Site, x: Tensor) -> Any:
    return np.array(x.shape[site.get("start", 0) : site.get("end", None)], np.int64)


@rule("Size")
def _size(site: Site, x: Tensor) -> Any:
    return np.int64(x.size)


@rule("Range")
def _range(site: Site, *bounds: Tensor) -> Tensor:
    """Integers may start anywhere, as long as the distance to their limit is known."""
    start, limit, step = (each.reshape(()).widened() for each in bounds)
    if start.dtype.is_float:
        count = math.ceil(((limit - start) / step).known())
    else:
        (distance,) = known_entries(limit - start)
        count = -(-(int(limit) - int(start) if distance is None else distance) // int(step))
    return (start + start.iota([max(count, 0)], 0, start.dtype) * step).astype(bounds[0].dtype)


@rule("EyeLike")
def _eye(site: Site, x: Tensor) -> Tensor:
    return diagonal_number(x, x.shape).equals(site.get("k")).astype(site.dtype("dtype", x.dtype))


@rule("Trilu")
def _triangle(site: Site, x: Tensor, k: Tensor | None = None) -> Tensor:
    number, edge = diagonal_number(x, x.shape[-2:]).astype(ElementType.S64), 0 if k is None else k.reshape(())
    return (number >= edge if site.get("upper") else number <= edge).where(x, 0)


# Dimensions


@rule("Reshape")
def _reshape(site: Site, x: Tensor, shape: Tensor) -> Tensor:
    copies = not site.get("allowzero", False)
    return x.reshape(x.shape[d] if size == 0 and copies else size for d, size in enumerate(shape.ints()))


def flattened(x: Tensor, axis: int) -> Tensor:
    """A matrix whose columns are the dimensions from `axis` on."""
    axis = axis if axis == x.rank else x.axis(axis)
    return x.reshape([math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@rule("Flatten")
def _flatten(site: Site, x: Tensor) -> Tensor:
    return flattened(x, site.get("axis"))


@rule("Squeeze")
def _squeeze(site: Site, x: Tensor, axes: Tensor | None = None) -> Tensor:
    dropped = [*map(x.axis, site.ints(axes, "axes") or ())] or [d for d, size in enumerate(x.shape) if size == 1]
    return x.reshape(size for d, size in enumerate(x.shape) if d not in dropped)


@rule("Unsqueeze")
def _unsqueeze(site: Site, x: Tensor, axes: Tensor | None = None) -> Tensor:
    added, shape = site.ints(axes, "axes") or [], list(x.shape)
    for axis in sorted(x.axis(each, extra=len(added)) for each in added):
        shape.insert(axis, 1)
    return x.reshape(shape)


@rule("Expand")
def _expand(site: Site, x: Tensor, shape: Tensor) -> Tensor:
    return x.broadcast_to(common_shape(x.shape, shape.ints()))


@rule("Transpose")
def _transpose(site: Site, x: Tensor) -> Tensor:
    return x.transpose(map(x.axis, site.get("perm", range(x.rank)[::-1])))


@rule("Tile")
def _tile(site: Site, x: Tensor, repeats: Tensor) -> Tensor:
    return slicing.tile(x, repeats.ints())


@rule("DepthToSpace")
def _depth_to_space(site: Site, x: Tensor) -> Tensor:
    (batch, channels, height, width), block = x.shape, site.get("blocksize")
    depth = channels // block**2
    if site.option("mode", "DCR CRD", "DCR") == "DCR":
        x = x.reshape((batch, block, block, depth, height, width)).transpose((0, 3, 4, 1, 5, 2))
    else:
        x = x.reshape((batch, depth, block, block, height, width)).transpose((0, 1, 4, 2, 5, 3))
    return x.reshape((batch, depth, height * block, width * block))


@rule("SpaceToDepth")
def _space_to_depth(site: Site, x: Tensor) -> Tensor:
    (batch, depth, height, width), block = x.shape, site.get("blocksize")
    order = site.choose("mode", {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}, "DCR")
    x = x.reshape((batch, depth, height // block, block, width // block, block)).transpose(order)
    return x.reshape((batch, depth * block**2, height // block, width // block))


# Joining, splitting, slicing and padding


@rule("Concat")
def _concatenate(site: Site, *parts: Tensor) -> Tensor:
    """PyTorch lets an empty part have any shape."""
    return concatenate([each for each in parts if each.size] or parts, site.get("axis"))


@rule("Split")
def _split(site: Site, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    axis, count = x.axis(site.get("axis")), site.output_count
    size = -(-x.shape[axis] // count)
    even = [min(size, max(x.shape[axis] - size * index, 0)) for index in range(count)]
    return slicing.split(x, axis, site.ints(given, "split") or even)


@rule("Slice")
def _slice(site: Site, x: Tensor, *given: Tensor | None) -> Tensor:
    """A slice may move with the inputs or a loop's step, if its size is fixed and it stays inside."""
    if site.opset < 10:
        given = tuple(site.constant(np.int64(site.get(name))) for name in ("starts", "ends"))
    starts, ends, axes, steps = (*given, None, None)[:4]
    assert starts is not None and ends is not None
    starts, ends = starts.reshape([-1]), ends.reshape([-1])
    strides = [1] * starts.size if steps is None else steps.ints()
    ranges, offsets = list(map(range, x.shape)), {}
    for index, (axis, step) in enumerate(zip(site.ints(axes, "axes") or range(starts.size), strides, strict=True)):
        extent, first, last = x.shape[x.axis(axis)], slicing.entry(starts, index), slicing.entry(ends, index)
        if (first.value is None or last.value is None) and step > 0:
            size = known_entries(ends - starts)[index]
            if size is not None and 0 <= size <= extent:
                first = (first < -size).where(first + extent, first)
                site.require((first >= 0) & (first <= extent - size), "the slice is not inside of its input")
                ranges[axis], offsets[x.axis(axis)] = range(0, size, step), first.astype(ElementType.S32)
                continue
        # Going backwards, Python takes nothing from a start before the first element, and ONNX takes that.
        chosen = range(extent)[max(int(first), -extent) : int(last) : step]
        ranges[axis] = chosen if len(chosen) != 1 else range(chosen[0], chosen[0] + 1)
    return slicing.Selection(ranges, offsets, list(map(len, ranges))).read(x)


@rule("Pad")
def _pad(
    site: Site, x: Tensor, pads: Tensor | None = None, value: Tensor | None = None, axes: Tensor | None = None
) -> Tensor:
    amounts, padding = site.ints(pads, "pads") or [], [(0, 0)] * x.rank
    padded = range(x.rank) if axes is None else axes.ints()
    for axis, low, high in zip(padded, amounts[: len(padded)], amounts[len(padded) :], strict=True):
        padding[x.axis(axis)] = low, high
    mode = site.option("mode", "constant edge reflect wrap")
    if mode == "constant":
        return x.pad(padding, value.reshape(()) if value is not None and value.size else site.get("value", 0))
    x = x.pad([(min(low, 0), min(high, 0)) for low, high in padding])
    for axis, (low, high) in enumerate(padding):
        extent = x.shape[axis]
        before, after = _margin(x, axis, range(-low, 0), mode), _margin(x, axis, range(extent, extent + high), mode)
        x = concatenate([*before, x, *after], axis)
    return x


def _margin(x: Tensor, axis: int, positions: range, mode: str) -> Sequence[Tensor]:
    """The slices that stand in for those at `positions`, beyond the edge, if there are any."""
    extent = x.shape[axis]
    if not positions:
        return []
    if not extent:
        raise VerifyError(f"{x.instruction.shape} has no elements to pad with")
    period = extent if mode == "wrap" else max(2 * extent - 2, 1)
    index = x.iota([len(positions)], 0) + (positions.start if mode == "edge" else positions.start % period)
    if mode != "edge":  # A gather clamps its indices by itself.
        index = index.remainder(period)
        index = (index < extent).where(index, period - index)
    return [gather(x, index, axis)]
