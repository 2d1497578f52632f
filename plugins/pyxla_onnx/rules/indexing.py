"""Gathers and scatters. An index may count from the end, and one that is out of range fails the call."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from pyxla import ElementType, UnsupportedError, VerifyError
from pyxla_onnx.site import Site, rule
from pyxla_tensors import indexing
from pyxla_tensors.tensor import Array, Tensor, stack

_COMBINERS = {"none": "", "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum", "mean": "add"}


def _checked(site: Site, indices: Tensor, extents: int | Array) -> Tensor:
    """Indices that count from the start."""
    site.require((indices >= -extents) & (indices < extents), "an index is out of range")
    if np.max(extents, initial=0) < 2**31:
        indices = indices.astype(ElementType.S32)
    return (indices < 0).where(indices + extents, indices)


@rule("Gather")
def _gather(site: Site, x: Tensor, indices: Tensor) -> Tensor:
    axis = x.axis(site.get("axis"))
    extent = x.shape[axis]
    if indices.size == 1 and indices.value is not None and -extent <= (index := int(indices)) < extent:
        return x.take(index % extent, axis).reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    return indexing.gather(x, _checked(site, indices, extent), axis)


def _element_indices(site: Site, x: Tensor, indices: Tensor) -> Tensor:
    """The whole index of each element, where `indices` has only the part along one axis."""
    axis = x.axis(site.get("axis"))
    if any(d != axis and own > whole for d, (own, whole) in enumerate(zip(indices.shape, x.shape, strict=True))):
        raise VerifyError(f"the indices {indices.instruction.shape} do not fit {x.instruction.shape}")
    along = _checked(site, indices, x.shape[axis])
    return stack([along if d == axis else x.iota(along.shape, d, along.dtype) for d in range(x.rank)], -1)


@rule("GatherElements")
def _gather_elements(site: Site, x: Tensor, indices: Tensor) -> Tensor:
    axis = x.axis(site.get("axis"))
    for d, (own, _) in enumerate(zip(indices.shape, x.shape, strict=True)):
        x = x if d == axis else x.slice(d, 0, own)
    last, along = x.rank - 1, _checked(site, indices, x.shape[axis])
    return indexing.gather(x.moveaxis(axis, last), along.moveaxis(axis, last), last, batch=last).moveaxis(last, axis)


@rule("GatherND")
def _gather_nd(site: Site, x: Tensor, indices: Tensor) -> Tensor:
    batch = site.get("batch_dims", 0)
    return indexing.gather_nd(x, _checked(site, indices, np.array(x.shape[batch:][: indices.shape[-1]])), batch)


def _scatter(site: Site, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    function = site.choose("reduction", _COMBINERS, "none")
    if x.dtype is ElementType.PRED:
        function = {"add": "or", "multiply": "and"}.get(function, function)
    if site.get("reduction", "none") != "mean":
        return indexing.scatter(x, indices, updates, function)
    wide = ElementType.F64 if x.dtype.is_float else ElementType.integer(64, x.dtype.is_signed)
    totals = indexing.scatter(x.astype(wide), indices, updates.astype(wide), "add")
    counts = indexing.scatter(totals.full(1), indices, totals.like(1), "add")
    means = totals / counts
    return ((totals.remainder(counts) < 0).where(means - 1, means) if wide.is_integer else means).astype(x.dtype)


@rule("Scatter ScatterElements")
def _scatter_elements(site: Site, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return _scatter(site, x, _element_indices(site, x, indices), updates)


@rule("ScatterND")
def _scatter_nd(site: Site, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return _scatter(site, x, _checked(site, indices, np.array(x.shape[: indices.shape[-1]], np.int64)), updates)


@rule("TensorScatter")
def _write_cache(site: Site, cache: Tensor, update: Tensor, starts: Tensor | None = None) -> Tensor:
    axis, is_circular = cache.axis(site.get("axis")), site.option("mode", "linear circular") == "circular"
    extent, length = cache.shape[axis], update.shape[axis]
    starts = site.constant(0, ElementType.S64).broadcast_to(cache.shape[:1]) if starts is None else starts
    site.require((starts >= 0) & ((starts <= extent - length) | is_circular), "the update does not fit the cache")
    if cache.shape[0] == 1 and not is_circular:
        corner = [starts.reshape(()).instruction if d == axis else 0 for d in range(cache.rank)]
        return cache.wrap(site.build.dynamic_update_slice(cache.instruction, update.instruction, corner))
    *outer, steps = (cache.iota(update.shape[: axis + 1], d, starts.dtype) for d in range(axis + 1))
    return indexing.scatter(cache, stack([*outer, (steps + starts.along(0, axis + 1)).remainder(extent)], -1), update)


@rule("ReverseSequence")
def _reverse_sequence(site: Site, x: Tensor, lengths: Tensor) -> Tensor:
    along = x.axis(site.get("time_axis"))
    site.require((lengths >= 0) & (lengths <= x.shape[along]), "a length is out of range")
    return indexing.reverse_sequences(x, lengths, along, x.axis(site.get("batch_axis")))


@rule("OneHot")
def _one_hot(site: Site, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    axis, count, indices = indices.axis(site.get("axis"), extra=1), int(depth), indices.astype(ElementType.S64)
    indices = (indices < 0).where(indices + count, indices) if site.opset >= 11 else indices
    classes = indices.iota([count], 0, indices.dtype).along(axis, indices.rank + 1)
    return indices.expand_dims(axis).equals(classes).where(values.take(1), values.take(0))


@rule("TfIdfVectorizer")
def _count_ngrams(site: Site, tokens: Tensor) -> Tensor:
    pool, places = np.array(site.get("pool_int64s"), np.int64), np.array(site.get("ngram_indexes"), np.int64)
    x, width = tokens.astype(ElementType.S64).moveaxis(-1, 0).expand_dims(-1), tokens.shape[-1]
    counts = site.constant(np.float32(0)).broadcast_to((int(places.max()) + 1, *tokens.shape[:-1]))
    weights, done = np.ones(counts.shape[0], np.float32), 0
    weights[places] = site.get("weights", None) or 1
    for length, part in enumerate(np.split(pool, site.get("ngram_counts")[1:]), 1):
        grams = part.reshape(-1, length)
        own, done = places[done : done + len(grams), None], done + len(grams)
        is_wanted = len(grams) and site.get("min_gram_length") <= length <= site.get("max_gram_length")
        most_skipped = min(site.get("max_skip_count"), width) if length > 1 else 0
        for step in range(1, most_skipped + 2) if is_wanted else ():
            if (starts := width - (length - 1) * step) > 0:
                hits = (x.slice(0, k * step, k * step + starts).equals(grams[:, k]) for k in range(length))
                found = functools.reduce(operator.and_, hits).astype(counts.dtype).sum([0]).moveaxis(-1, 0)
                counts = indexing.scatter(counts, site.constant(own), found, "add")
    counts, mode = counts.moveaxis(0, -1), site.option("mode", "TF IDF TFIDF")
    return counts if mode == "TF" else (counts.minimum(1) if mode == "IDF" else counts) * weights


# Sizes that depend on values. Exporters use some of these on constants.


def _deciding(x: Tensor) -> Array:
    if x.value is None:
        raise UnsupportedError("the shape of its result depends on the data, but pyxla's shapes are fixed")
    return x.value


@rule("NonZero")
def _nonzero(site: Site, x: Tensor) -> Any:
    return np.argwhere(_deciding(x)).T.astype(np.int64)


@rule("Compress")
def _compress(site: Site, x: Tensor, condition: Tensor) -> Tensor:
    x, axis = (x, x.axis(site.get("axis"))) if "axis" in site.attributes else (x.reshape([-1]), 0)
    return indexing.gather(x, _checked(site, site.constant(np.flatnonzero(_deciding(condition))), x.shape[axis]), axis)


@rule("Unique")
def _unique(site: Site, x: Tensor) -> list[Any]:
    axis = site.get("axis", None)
    values, firsts, inverse, counts = np.unique(_deciding(x), True, True, True, axis)
    order = np.arange(len(firsts)) if site.get("sorted") else np.argsort(firsts)
    numbers = firsts[order], np.argsort(order)[inverse.reshape(math.prod(inverse.shape))], counts[order]
    return [values.take(order, axis), *(each.astype(np.int64) for each in numbers)]


@rule("NonMaxSuppression")
def _suppress(site: Site, *inputs: Tensor) -> None:
    raise UnsupportedError("the number of boxes depends on the data; name its inputs in outputs= to stop before it")
