"""Keeps small local arrays in C variables, and so in registers, when every access is at a known offset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pyxla.provisional import (
    Array,
    Assign,
    Body,
    Index,
    Lane,
    Load,
    Scalar,
    Statement,
    Switch,
    Verbatim,
    While,
    Write,
    computed_scalars,
    flattened,
    walk,
)

_MOST_LOOSE = 8  # elements that no kernel names; an array with more, as one that is only copied, moves faster whole


class Piece(NamedTuple):
    """A variable that holds `length` elements from `start`: a scalar, or a vector of `width` lanes."""

    name: str
    start: int
    length: int
    width: int

    def element(self, offset: int) -> str:
        return self.name if self.width == 1 else f"{self.name}[{offset - self.start}]"


Registers = dict[Array, list[Piece]]
"""For each array, the piece that holds each element."""


def assign_registers(body: Body, arrays: Collection[Array]) -> Registers:
    """The pieces follow the vectors that are stored, or else those that are loaded, so that they pass as they are.

    Inner loops have the first say, since they run most often.
    """
    if not arrays:
        return {}
    accesses: dict[Array, list[Index]] = {array: [] for array in arrays}
    for array, offset in _accesses(body):
        if array in accesses:
            if offset is not None and _is_known(offset):
                accesses[array].append(offset)
            else:
                del accesses[array]
    return {array: pieces for array, offsets in accesses.items() if (pieces := _pieces(array, offsets))}


def _accesses(body: Body) -> Iterator[tuple[Array, Index | None]]:
    """The stores, and then the loads, those of vectors first; None where the array's address is taken."""
    roots: list[Scalar] = []
    for statement in _inner_loops_first(body):
        match statement:
            case Write(stores):
                yield from ((store.array, store.offset) for store in stores)
                roots += [each for store in stores for each in (store.value, *computed_scalars(store.offset))]
            case Assign(pairs):
                roots += [value for _, value in pairs]
            case While(condition=scalar) | Switch(selector=scalar):
                roots.append(scalar)
            case Verbatim(arrays=arrays):
                yield from ((array, None) for array in arrays)
    loads = [each for each in walk(roots) if isinstance(each, Load)]
    yield from ((each.array, each.index) for each in sorted(loads, key=lambda each: -len(each.index.terms)))


def _inner_loops_first(body: Body) -> list[Statement]:
    statements = list(flattened(body))
    depths = Counter(id(inner) for each in statements if isinstance(each, While) for inner in flattened([each]))
    return sorted(statements, key=lambda each: -depths[id(each)])


def _is_known(offset: Index) -> bool:
    return not computed_scalars(offset) and all(isinstance(variable, Lane) for variable in offset.free)


def _pieces(array: Array, offsets: list[Index]) -> list[Piece]:
    found: dict[int, Piece] = {}
    for offset in offsets:
        lane, start = offset.lane, offset.constant
        if lane is None or offset.stride(lane) == 1:
            length, width = (lane.extent, lane.width) if lane else (1, 1)
            covered = range(start, start + length)
            if found.keys().isdisjoint(covered):
                found.update(dict.fromkeys(covered, Piece(f"{array.name}_{start}", start, length, width)))
    if array.size - len(found) > _MOST_LOOSE:
        return []
    return [found.get(offset) or Piece(f"{array.name}_{offset}", offset, 1, 1) for offset in range(array.size)]
