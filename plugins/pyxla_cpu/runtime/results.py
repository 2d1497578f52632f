"""The arrays that calls write their results to.

A result that nobody holds any more serves the next call. That spares making it, and, for a large one, a page fault for
every page. Two sets cover `state = step(state)`.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any
from weakref import getweakrefcount

import numpy as np
import numpy.typing as npt

from pyxla import Shape
from pyxla.provisional import native

Array = npt.NDArray[Any]
ArrayType = tuple[tuple[int, ...], np.dtype[Any]]

_ALIGNED_BYTES = 1024  # NumPy does not align to cache lines, which matters for larger arrays
_KEPT_BYTES = 1 << 30

(_UNHELD,) = map(sys.getrefcount, tuple([object()]))  # noqa: C409  # the count of what only a tuple refers to


class Results:
    def __init__(self, types: Sequence[ArrayType]) -> None:
        self.byte_size = sum(map(byte_size, types))
        self._types = types
        self.forget()

    def forget(self) -> None:
        self._newer: tuple[Array, ...] = ()
        self._older: tuple[Array, ...] = ()

    def take(self) -> tuple[Array, ...]:
        if _are_unheld(self._newer):
            return self._newer
        arrays = self._older
        if not _are_unheld(arrays):
            held = [count > _UNHELD for count in map(sys.getrefcount, arrays)] or [True] * len(self._types)
            arrays = tuple(
                _new(*each) if held[n] or getweakrefcount(arrays[n]) else arrays[n]
                for n, each in enumerate(self._types)
            )
        if self.byte_size <= _KEPT_BYTES:
            self._newer, self._older = arrays, self._newer
        return arrays


def _are_unheld(arrays: tuple[Array, ...]) -> bool:
    """A view counts too: it refers to the array, whose own base is no array."""
    return bool(arrays) and max(map(sys.getrefcount, arrays)) == _UNHELD and not any(map(getweakrefcount, arrays))


def _new(dimensions: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    if (size := byte_size((dimensions, dtype))) < _ALIGNED_BYTES:
        return np.empty(dimensions, dtype)
    return np.ndarray(dimensions, dtype, native.ffi.buffer(native.allocate(size).pointer, size))


def array_type(shape: Shape) -> ArrayType:
    """A token is an array with no elements."""
    return (shape.dimensions, shape.element_type.dtype) if shape.is_array else ((0,), np.dtype(bool))


def byte_size(each: ArrayType) -> int:
    return math.prod(each[0]) * each[1].itemsize
