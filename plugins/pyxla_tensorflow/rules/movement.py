"""Constants, shapes, and the operations that move elements in a way known beforehand."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyxla import ElementType, VerifyError
from pyxla.plugin import Items
from pyxla_tensorflow import lists
from pyxla_tensorflow.site import Site, SizeFromDataError, rule
from pyxla_tensors import slicing
from pyxla_tensors.tensor import Tensor, common_shape, concatenate, stack

_MOST_EMPTY_PARTS = 1 << 16

# Constants and shapes


@rule("Const HostConst")
def _constant(site: Site) -> Any:
    value = site.get("value")
    if isinstance(value, np.ndarray) and value.size > 1 and not any(value.strides):
        return site.constant(value.flat[0]).broadcast_to(value.shape)
    return value


@rule("Shape ShapeN")
def _shapes(site: Site, *inputs: Tensor) -> list[Tensor]:
    return [site.indices(getattr(each, "shape", ())) for each in inputs]  # A list is a scalar.


@rule("Size")
def _size(site: Site, x: Tensor) -> Tensor:
    return site.indices(x.size)


@rule("Rank")
def _rank(site: Site, x: Tensor) -> Tensor:
    return site.indices(x.rank)


@rule("Fill")
def _fill(site: Site, shape: Tensor, value: Tensor) -> Tensor:
    return value.reshape(()).broadcast_to(shape.ints())


@rule("Empty")
def _empty(site: Site, shape: Tensor) -> Tensor:
    return site.zeros(site.get("dtype"), shape.ints())


@rule("ZerosLike OnesLike")
def _filled_like(site: Site, x: Any) -> Any:
    if isinstance(x, Tensor):
        return x.full(int(site.op == "OnesLike"))
    return lists.zeros_like(site, x) if isinstance(x, Items) else None


@rule("Range")
def _range(site: Site, start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    start, limit, step = (each.reshape(()) for each in (start, limit, step))
    first, last, stride = (each.known().item() for each in (start, limit, step))
    count = -((first - last) // stride) if start.dtype.is_integer else math.ceil(((limit - start) / step).known())
    return start + start.iota([max(count, 0)], 0, start.dtype) * step


@rule("LinSpace")
def _linear_space(site: Site, start: Tensor, stop: Tensor, count: Tensor) -> Tensor:
    steps, last = start.iota([int(count)], 0, start.dtype), max(int(count) - 1, 1)
    return steps.equals(last).where(stop, start + steps * ((stop - start) / last))


@rule("BroadcastArgs")
def _broadcast_shape(site: Site, a: Tensor, b: Tensor) -> Tensor:
    return a.like(np.array(common_shape(a.ints(), b.ints())))


@rule("BroadcastGradientArgs")
def _broadcast_axes(site: Site, a: Tensor, b: Tensor) -> list[Tensor]:
    """For each of two shapes, the axes along which it was broadcast to meet the other."""
    rank = len(common_shape(a.ints(), b.ints()))
    padded = [[1] * (rank - each.size) + each.ints() for each in (a, b)]
    is_same = a.ints() == b.ints()
    return [a.like(np.flatnonzero([size == 1 and not is_same for size in shape])) for shape in padded]


@rule("ConcatOffset")
def _concatenation_offsets(site: Site, axis: Tensor, *shapes: Tensor) -> list[Tensor]:
    along = np.eye(shapes[0].size, dtype=np.int64)[int(axis)]
    starts = itertools.accumulate((each.ints()[int(axis)] for each in shapes[:-1]), initial=0)
    return [shapes[0].like(along * start) for start in starts]


@rule("ListDiff")
def _difference(site: Site, x: Tensor, y: Tensor) -> list[Any]:
    kept = np.flatnonzero(~np.isin(x.known(), y.known()))
    return [x.known()[kept], site.indices(kept, "out_idx")]


@rule("Where")
def _where(site: Site, condition: Tensor) -> Any:
    if condition.value is None:
        raise SizeFromDataError("the size of its result depends on the data")
    return np.argwhere(condition.value).astype(np.int64)


# Dimensions


@rule("Reshape")
def _reshape(site: Site, x: Tensor, shape: Tensor) -> Tensor:
    return x.reshape(shape.ints())


@rule("ExpandDims")
def _expand_dims(site: Site, x: Tensor, axis: Tensor) -> Tensor:
    return x.expand_dims(int(axis))


@rule("Squeeze")
def _squeeze(site: Site, x: Tensor) -> Tensor:
    axes = [x.axis(each) for each in site.get("squeeze_dims", ())]
    dropped = axes or [d for d, size in enumerate(x.shape) if size == 1]
    return x.reshape(size for d, size in enumerate(x.shape) if d not in dropped)


@rule("BroadcastTo")
def _broadcast_to(site: Site, x: Tensor, shape: Tensor) -> Tensor:
    return x.broadcast_to(shape.ints())


@rule("Transpose ConjugateTranspose")
def _transpose(site: Site, x: Tensor, permutation: Tensor) -> Tensor:
    return (x if site.op == "Transpose" else x.conjugate()).transpose(map(x.axis, permutation.ints()))


@rule("Tile")
def _tile(site: Site, x: Tensor, multiples: Tensor) -> Tensor:
    return slicing.tile(x, multiples.ints())


@rule("ReverseV2")
def _reverse(site: Site, x: Tensor, axes: Tensor) -> Tensor:
    return x.reverse(axes.ints())


@rule("Reverse")
def _reverse_by_mask(site: Site, x: Tensor, mask: Tensor) -> Tensor:
    return x.reverse(np.flatnonzero(mask.known()).tolist())


# Joining, splitting and padding


@rule("Pack")
def _pack(site: Site, *parts: Tensor) -> Tensor:
    return stack(parts, site.get("axis", 0))


@rule("Unpack")
def _unpack(site: Site, x: Tensor) -> list[Tensor]:
    axis = site.get("axis", 0)
    if x.shape[axis] != site.get("num"):
        raise VerifyError(f"{x.instruction.shape} does not have {site.get('num')} slices along the axis {axis}")
    return [x.take(index, axis) for index in range(x.shape[axis])]


@rule("ConcatV2")
def _concatenate(site: Site, *inputs: Tensor) -> Tensor:
    return concatenate(inputs[:-1], int(inputs[-1]))


@rule("Concat")
def _concatenate_v1(site: Site, axis: Tensor, *parts: Tensor) -> Tensor:
    return concatenate(parts, int(axis))


@rule("Split")
def _split(site: Site, axis: Tensor, x: Tensor) -> list[Tensor]:
    count, extent = site.get("num_split"), x.shape[int(axis)]
    if count > max(extent, _MOST_EMPTY_PARTS):
        raise VerifyError(f"{x.instruction.shape} cannot be split into {count} parts")
    return slicing.split(x, int(axis), [extent // count] * count)


@rule("SplitV")
def _split_unevenly(site: Site, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    rest = x.shape[int(axis)] - sum(max(size, 0) for size in sizes.ints())
    return slicing.split(x, int(axis), [rest if size < 0 else size for size in sizes.ints()])


def _pairs(paddings: Tensor) -> list[list[int]]:
    return [[int(low), int(high)] for low, high in paddings.known()]


@rule("MirrorPad")
def _mirror_pad(site: Site, x: Tensor, paddings: Tensor) -> Tensor:
    skip = int(site.get("mode") == "REFLECT")  # the element at the edge is not repeated
    for axis, (low, high) in enumerate(_pairs(paddings)):
        end = x.shape[axis] - skip
        before = [x.slice(axis, skip, skip + low).reverse([axis])] if low else []
        after = [x.slice(axis, end - high, end).reverse([axis])] if high else []
        x = concatenate([*before, x, *after], axis)
    return x


@rule("MirrorPadGrad")
def _mirror_pad_gradient(site: Site, dy: Tensor, paddings: Tensor) -> Tensor:
    skip = int(site.get("mode") == "REFLECT")
    for axis, (low, high) in enumerate(_pairs(paddings)):
        extent = dy.shape[axis] - low - high
        before, inner, after = slicing.split(dy, axis, [low, extent, high])
        for edge, start in ((before, skip), (after, extent - skip - high)):
            padding = [(start, extent - start - edge.shape[axis]) if d == axis else (0, 0) for d in range(dy.rank)]
            inner = inner + edge.reverse([axis]).pad(padding) if edge.size else inner
        dy = inner
    return dy


# Trading space for batch or for channels


def _blocks(site: Site, given: Sequence[Tensor]) -> list[int]:
    """The ND operations take the block's sizes before their last input, and the older ones as an attribute."""
    return given[0].ints() if len(given) == 2 else [site.get("block_size")] * 2


@rule("SpaceToBatchND SpaceToBatch")
def _space_to_batch(site: Site, x: Tensor, *blocks_and_paddings: Tensor) -> Tensor:
    blocks = _blocks(site, blocks_and_paddings)
    count = len(blocks)
    batch, rest = x.shape[0], x.shape[count + 1 :]
    x = x.pad([(0, 0), *_pairs(blocks_and_paddings[-1]), *[(0, 0)] * len(rest)])
    coarse = [extent // block for extent, block in zip(x.shape[1:], blocks, strict=False)]
    x = x.reshape((batch, *itertools.chain(*zip(coarse, blocks, strict=True)), *rest))
    block_axes, coarse_axes = range(2, 2 * count + 1, 2), range(1, 2 * count, 2)
    x = x.transpose((*block_axes, 0, *coarse_axes, *range(2 * count + 1, x.rank)))
    return x.reshape((batch * math.prod(blocks), *coarse, *rest))


@rule("BatchToSpaceND BatchToSpace")
def _batch_to_space(site: Site, x: Tensor, *blocks_and_crops: Tensor) -> Tensor:
    blocks = _blocks(site, blocks_and_crops)
    count = len(blocks)
    batch, coarse, rest = x.shape[0] // math.prod(blocks), x.shape[1 : count + 1], x.shape[count + 1 :]
    x = x.reshape((*blocks, batch, *coarse, *rest))
    coarse_then_block = [axis for d in range(count) for axis in (count + 1 + d, d)]
    x = x.transpose((count, *coarse_then_block, *range(2 * count + 1, x.rank)))
    x = x.reshape((batch, *(extent * block for extent, block in zip(coarse, blocks, strict=True)), *rest))
    for axis, (low, high) in enumerate(_pairs(blocks_and_crops[-1]), 1):
        x = x.slice(axis, low, x.shape[axis] - high)
    return x


@rule("SpaceToDepth DepthToSpace")
def _trade_with_depth(site: Site, x: Tensor) -> Tensor:
    block, channels = site.get("block_size"), site.channel_axis(4)
    x = x.moveaxis(channels, 3)
    batch, height, width, depth = x.shape
    if site.op == "SpaceToDepth":
        height, width = height // block, width // block
        split, joined = (batch, height, block, width, block, depth), (batch, height, width, depth * block**2)
    else:
        depth //= block**2
        split, joined = (batch, height, width, block, block, depth), (batch, height * block, width * block, depth)
    return x.reshape(split).transpose((0, 1, 3, 2, 4, 5)).reshape(joined).moveaxis(3, channels)


@rule("OneHot")
def _one_hot(site: Site, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    axis = indices.axis(site.get("axis", -1), extra=1)
    indices = indices if indices.dtype.bits >= 32 else indices.astype(ElementType.S32)
    classes = indices.iota([int(depth)], 0, indices.dtype).along(axis, indices.rank + 1)
    return indices.expand_dims(axis).equals(classes).where(on, off)
