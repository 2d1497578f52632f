"""Reducers and scatter's combiners, applied to whole arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyxla.interpreter.evaluation import Evaluator
from pyxla.interpreter.numbers import Array, convert, from_ranks, precise, to_ranks, widen
from pyxla.ir import Computation

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


class Combiner:
    """A computation that merges two lists of scalars into one.

    If it is a plain sum, maximum or the like, `ufunc` is NumPy's. Sums and products of floats are then accumulated in
    double precision, and their extremes are found among integers: values go in through `enter`, and come out through
    `leave`.
    """

    def __init__(self, evaluator: Evaluator, function: Computation) -> None:
        self._machine, self._function = evaluator, function
        root, parameters = function.root, function.parameters
        is_plain = len(parameters) == 2 and root.operands in (parameters, parameters[::-1]) and not function.has_effect
        self.ufunc = _UFUNCS.get(root.opcode) if is_plain else None
        self._by_rank = self.ufunc in (np.maximum, np.minimum) and root.shape.element_type.is_float
        returned = root.operands if root.opcode == "tuple" else (root,)
        self._keeps_right = returned == parameters[len(parameters) // 2 :]

    def enter(self, arrays: Sequence[Array]) -> list[Array]:
        if not self.ufunc:
            return list(arrays)
        if self._by_rank:
            return [to_ranks(arrays[0], self.ufunc)]
        return [precise(arrays[0]) if self.ufunc in (np.add, np.multiply) else widen(arrays[0])]

    def __call__(self, left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        if self.ufunc:
            return [np.asarray(self.ufunc(*left, *right))]
        return self._machine.map(self._function, [*left, *right])

    def leave(self, arrays: Sequence[Array]) -> Array | tuple[Array, ...]:
        """The instruction's value."""
        if self.ufunc:
            total = from_ranks(arrays[0]) if self._by_rank else arrays[0]
            return convert(total, self._function.root.shape.element_type)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def scatter(self, arrays: Sequence[Array], positions: Array, updates: Sequence[Array]) -> Array | tuple[Array, ...]:
        """The arrays, with each update combined in turn into the element at its row-major position."""
        flat, updates = [each.flatten() for each in self.enter(arrays)], self.enter(updates)
        if self.ufunc:
            self.ufunc.at(flat[0], positions, updates[0])
        else:
            for chosen in self._rounds(positions):
                merged = self([each[positions[chosen]] for each in flat], [each[chosen] for each in updates])
                for array, values in zip(flat, merged, strict=True):
                    array[positions[chosen]] = values
        return self.leave([each.reshape(arrays[0].shape) for each in flat])

    def _rounds(self, positions: Array) -> list[Array]:
        """The updates that are first at their position, then those that are second, and so on."""
        order = np.argsort(positions, kind="stable")
        ordered = positions[order]
        if self._keeps_right:  # only the last counts
            return [order[np.diff(ordered, append=-1) != 0]]
        turn = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        return np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])
