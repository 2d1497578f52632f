"""Gathers, scatters and segments. An index that is out of range fails the call where TensorFlow's CPU kernel does."""

from __future__ import annotations

import math

import numpy as np

from pyxla import ElementType
from pyxla_tensorflow.site import Site, rule
from pyxla_tensors import indexing
from pyxla_tensors.indexing import gather as gather
from pyxla_tensors.tensor import Tensor, concatenate, neutral

ROW_COUNT = "_row_count"
"""An attribute of our own: only so many of a scatter's indices count."""

COMBINERS = {
    "Update": "",
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Min": "minimum",
    "Max": "maximum",
}


def scatter(x: Tensor, indices: Tensor, updates: Tensor, combiner: str) -> Tensor:
    return indexing.scatter(x, indices, updates, COMBINERS[combiner])


def checked_gather(site: Site, x: Tensor, indices: Tensor, axis: int, batch: int = 0) -> Tensor:
    site.require_indices(indices, x.shape[axis])
    return gather(x, indices, axis, batch)


def batch_rank(site: Site, indices: Tensor) -> int:
    """A gather's `batch_dims`, which may count from the end."""
    count: int = site.get("batch_dims", 0)
    return count + indices.rank if count < 0 else count


def _require_inside(site: Site, x: Tensor, indices: Tensor) -> None:
    extents = x.shape[: indices.shape[-1]]
    site.require_indices(indices, extents[0] if len(extents) == 1 else site.constant(np.array(extents, np.int64)))


def checked_scatter(site: Site, x: Tensor, indices: Tensor, updates: Tensor, combiner: str) -> Tensor:
    indices = indices.expand_dims(-1) if indices.rank == 1 and "Nd" in site.op else indices
    if site.get("bad_indices_policy", "") != "IGNORE":
        _require_inside(site, x, indices)
    if (count := site.get(ROW_COUNT, None)) is not None:
        indices = (indices.iota(indices.shape, 0) < count).where(indices, -1)  # HLO drops what is out of range.
    return scatter(x, indices, updates, combiner)


@rule("Gather GatherV2")
def _gather(site: Site, x: Tensor, indices: Tensor, axis: Tensor | int = 0) -> Tensor:
    return checked_gather(site, x, indices, x.axis(int(axis)), batch_rank(site, indices))


@rule("GatherNd")
def gather_nd(site: Site, x: Tensor, indices: Tensor) -> Tensor:
    depth, outer = indices.shape[-1], indices.shape[:-1]
    if not depth:
        return x.broadcast_to((*outer, *x.shape))
    is_checked = site.get("bad_indices_policy", "") != "IGNORE"
    if is_checked:
        _require_inside(site, x, indices)
    found = indexing.gather_nd(x, indices)
    if is_checked:
        return found
    is_inside = ((indices >= 0) & (indices < np.array(x.shape[:depth]))).reduce("and", [-1])
    return is_inside.reshape((*outer, *[1] * (x.rank - depth))).where(found, 0)


@rule("ScatterNd")
def _scatter_into_zeros(site: Site, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    combiner = "Max" if updates.dtype is ElementType.PRED else "Add"
    return checked_scatter(site, updates.full(0, shape.ints()), indices, updates, combiner)


@rule("TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax")
def _scatter(site: Site, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    indices = indices.expand_dims(-1) if indices.rank == 1 else indices
    return checked_scatter(site, x, indices, updates, site.op.removeprefix("TensorScatter"))


@rule("SparseToDense")
def _to_dense(site: Site, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor) -> Tensor:
    indices = indices if indices.rank == 2 else indices.reshape([-1, 1])
    return checked_scatter(site, default.broadcast_to(shape.ints()), indices, values, "Update")


def _segments(site: Site, x: Tensor, segments: Tensor, count: int, reduction: str) -> Tensor:
    """A negative segment drops its row."""
    site.require(segments.astype(ElementType.S64) < count, f"a segment is not below {count}")
    combiner = {"Sum": "Add", "Prod": "Mul"}.get(reduction, reduction)
    start = neutral(COMBINERS[combiner], x.dtype)
    if math.isinf(start):  # An empty segment gets the nearest finite number.
        start = math.copysign(float(np.nextafter(np.array(start, x.dtype.dtype), x.dtype.dtype.type(0))), start)
    return scatter(x.full(start, (count, *x.shape[segments.rank :])), segments.expand_dims(-1), x, combiner)


@rule("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax")
def _unsorted_segments(site: Site, x: Tensor, segments: Tensor, count: Tensor) -> Tensor:
    return _segments(site, x, segments, int(count), site.op.removeprefix("UnsortedSegment"))


@rule("SegmentSum SegmentProd SegmentMin SegmentMax SegmentMean SegmentSumV2 SegmentProdV2")
def _sorted_segments(site: Site, x: Tensor, segments: Tensor, given_count: Tensor | None = None) -> Tensor:
    count = max(segments.ints(), default=-1) + 1 if given_count is None else int(given_count)
    reduction = site.op.removeprefix("Segment").removesuffix("V2")
    folded = _segments(site, x, segments, count, "Sum" if reduction == "Mean" else reduction)
    sizes = _segments(site, x.full(1, segments.shape), segments, count, "Sum").along(0, x.rank)
    if reduction in ("Min", "Max"):
        return (sizes > 0).where(folded, 0)
    return folded / sizes.maximum(1) if reduction == "Mean" else folded


@rule("DynamicStitch ParallelDynamicStitch")
def _stitch(site: Site, *inputs: Tensor) -> Tensor:
    """Row `indices[k][i]` of the result is `parts[k][i]`, and a later one wins."""
    indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    rest = parts[0].shape[indices[0].rank :]
    rows = concatenate([part.reshape((each.size, *rest)) for each, part in zip(indices, parts, strict=True)], 0)
    targets = [target for each in indices for target in each.ints()]
    sources = np.full(max(targets, default=-1) + 1, len(targets), np.int32)
    sources[targets] = np.arange(len(targets))
    return gather(rows.pad([(0, 1), *[(0, 0)] * len(rest)]), site.constant(sources), axis=0)


@rule("InvertPermutation")
def _invert_permutation(site: Site, x: Tensor) -> Tensor:
    return checked_scatter(site, x, x.expand_dims(-1), x.iota(x.shape, 0, x.dtype), "Update")


@rule("ReverseSequence")
def _reverse_sequence(site: Site, x: Tensor, lengths: Tensor) -> Tensor:
    along, batch = x.axis(site.get("seq_dim")), x.axis(site.get("batch_dim", 0))
    site.require_indices(lengths, x.shape[along] + 1, "a length")
    return indexing.reverse_sequences(x, lengths, along, batch)


@rule("Bincount DenseBincount")
def _count(site: Site, bins: Tensor, count: Tensor, weights: Tensor) -> Tensor:
    site.require(bins >= 0, "a value is negative")
    weights = weights.reshape(bins.shape) if weights.size else weights.full(1, bins.shape)
    indices, shape = bins.expand_dims(-1), [int(count)]
    if site.op == "DenseBincount" and bins.rank == 2:
        indices, shape = concatenate([bins.iota(indices.shape, 0, bins.dtype), indices], -1), [bins.shape[0], *shape]
    if site.get("binary_output", False):
        return scatter(weights.full(0, shape), indices, weights.full(1), "Max")
    return scatter(weights.full(0, shape), indices, weights, "Add")
