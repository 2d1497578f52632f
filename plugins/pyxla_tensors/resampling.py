"""Resizing. Along each axis, an output pixel is a weighted sum of a few input pixels, its taps, found while loading."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pyxla import ElementType
from pyxla_tensors.indexing import gather
from pyxla_tensors.tensor import Array, Tensor

_MOST_SEPARATE_TAPS = 8  # More are one gather and a reduction, so that the program stays small.


class Taps(NamedTuple):
    """Two arrays of [output pixel, tap]."""

    sources: Array
    weights: Array


def cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def normalized(sources: Array, weights: Array, old: int) -> Taps:
    """Taps beyond the edge are dropped, and the others make up for them."""
    weights = weights * ((sources >= 0) & (sources < old))
    total = weights.sum(1, keepdims=True)
    return Taps(np.clip(sources, 0, old - 1), weights / np.where(abs(total) > 1e-35, total, 1))


def resample(image: Tensor, taps: Mapping[int, Taps], skip_zeros: bool = False) -> Tensor:
    """The image, resized along each axis that has taps. With `skip_zeros`, a tap of no weight spreads no NaN."""
    repeats = {d: len(each.sources) // image.shape[d] for d, each in taps.items() if _repeats(each, image.shape[d])}
    for axis, (sources, weights) in taps.items():
        if sources.shape[1] > _MOST_SEPARATE_TAPS:
            image = _term(image, axis, skip_zeros, sources, weights).sum([axis + 1])
        elif axis not in repeats:
            terms = [_term(image, axis, skip_zeros, *tap) for tap in zip(sources.T, weights.T, strict=True)]
            image = sum(terms[1:], terms[0])
    pairs = [(size, repeats.get(d, 1)) for d, size in enumerate(image.shape)]
    if all(count == 1 for _, count in pairs):
        return image
    spread = image.reshape(each for size in image.shape for each in (size, 1))
    return spread.broadcast_to([*itertools.chain(*pairs)]).reshape(map(math.prod, pairs))


def _repeats(taps: Taps, old: int) -> bool:
    """Whether each pixel is only repeated, which takes a broadcast and no gather."""
    repeated = np.repeat(np.arange(old), len(taps.sources) // old)[:, None]
    return np.array_equal(taps.sources, repeated) and bool(np.all(taps.weights == 1))


def _term(image: Tensor, axis: int, skip_zeros: bool, sources: Array, weights: Array) -> Tensor:
    picked = gather(image, Tensor.constant(image.build, sources, ElementType.S32), axis)
    if np.all(weights == 1):
        return picked
    factors = picked.like(weights).reshape((*weights.shape, *[1] * (image.rank - 1 - axis)))
    return factors.equals(0).where(0, picked * factors) if skip_zeros and not weights.all() else picked * factors
