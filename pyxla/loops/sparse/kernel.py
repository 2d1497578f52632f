"""Chooses what a sparse kernel's vectors run along: the rows of a batch, an axis of the results, or nothing."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyxla.analysis.patterns import results_of
from pyxla.ir import Computation
from pyxla.loops.index import Index, Lane, Var
from pyxla.loops.scalar import Apply, Array, Shuffle, walk
from pyxla.loops.sparse.packing import Pack, Packer, Roundings, independent_calls
from pyxla.loops.sparse.terms import NotUnrollable, Result, Term, ancestors, unroll
from pyxla.loops.statements import Body, For, Region, Store, Write
from pyxla.machine import Machine

_FEWEST_ROWS = 4
_BATCHES_TRIED = 3
_CALL_COST = 16  # a function that takes this many instructions repays moving its operands into a vector


@dataclass(frozen=True)
class SparseKernel:
    body: Body
    size: float  # about how many instructions it has
    cost: float  # and how many it runs


class _Group(NamedTuple):
    """Terms of one result that are computed together."""

    result: int
    offsets: list[int]
    terms: Pack


def sparse_kernel(
    function: Computation, operands: Sequence[Array], results: Sequence[Array], machine: Machine
) -> SparseKernel | None:
    """None if the computation is too large to write out."""
    shapes = [each.shape for each in (*function.parameters, *results_of(function))]
    width = machine.lanes(max(each.element_type.byte_width for each in shapes))
    axes = sorted((axis, -size) for each in function.parameters for axis, size in enumerate(each.shape.dimensions))
    batches = list(dict.fromkeys(-size for _, size in axes if -size >= _FEWEST_ROWS))  # leading and long ones first
    for rows in [*batches[:_BATCHES_TRIED], 1]:
        try:
            found = unroll(function, rows)
        except NotUnrollable:
            continue
        if rows > 1:
            return _across_rows(found, operands, results, machine, rows, min(width, 1 << rows.bit_length() - 1))
        return _packed(found, operands, results, machine, width)
    return None


def _across_rows(
    found: list[Result], operands: Sequence[Array], results: Sequence[Array], machine: Machine, rows: int, width: int
) -> SparseKernel:
    """Each lane is a row. The last vector moves back to fit."""
    step = Var(-(-rows // width))
    row = (Index.of(step) * width).clamp(0, rows - width) + (Index.of(Lane(width, width)) if width > 1 else Index())
    packer = Packer(operands, width, _roundings(found), row)
    stores = [
        Store(array, row * result.stride + offset, packer.expression((term,)))
        for array, result in zip(results, found, strict=True)
        for term, offset in zip(result.terms, result.offsets.ravel().tolist(), strict=True)
    ]
    size = _size(stores, machine)
    return SparseKernel([Region([For(step, [Write([each]) for each in stores])], results)], size, size * step.extent)


def _packed(
    found: list[Result], operands: Sequence[Array], results: Sequence[Array], machine: Machine, width: int
) -> SparseKernel:
    roundings = _roundings(found)

    def write(groups: list[_Group], calls: Sequence[Pack] = ()) -> tuple[list[Store], Packer]:
        packer = Packer(operands, width, roundings, calls=calls)
        return [store for each in groups for store in _stores(each, results[each.result], packer)], packer

    def is_call(term: Term) -> bool:
        return machine.cost(term.function) >= _CALL_COST

    tried = ((groups, *write(groups)) for groups in _groupings(found, width))
    groups, stores, packer = min(tried, key=lambda each: _size(each[1], machine))
    if calls := independent_calls(packer.scalars, is_call, width):
        stores, _ = write(groups, calls)
    size = _size(stores, machine)
    return SparseKernel([Region([Write([each]) for each in stores], results)], size, size)


def _roundings(found: list[Result]) -> Roundings:
    return Roundings([term.simple for each in found for term in each.terms])


def _stores(group: _Group, array: Array, packer: Packer) -> list[Store]:
    value, offsets = packer.expression(group.terms), group.offsets
    if len(offsets) > 1 and offsets == list(range(offsets[0], offsets[0] + len(offsets))):
        return [Store(array, packer.lane(len(offsets)) + offsets[0], value)]
    return [Store(array, Index(x), Shuffle(value, value, [n]) if value.free else value) for n, x in enumerate(offsets)]


def _size(stores: Sequence[Store], machine: Machine) -> float:
    values = walk(each.value for each in stores)
    strided = (x.offset.lane.extent for x in stores if x.offset.lane and x.offset.stride(x.offset.lane) != 1)
    return (
        len(stores)
        + sum(strided)
        + sum(machine.cost(x.function) for x in values if isinstance(x, Apply) and x.function != "rounded")
    )


def _groupings(found: list[Result], width: int) -> Iterator[list[_Group]]:
    """The ways of cutting the results into packs that are worth trying.

    An axis of a derivative is its directions, which all do the same. Those that give constants are left out, and the
    others are packed in order, or else the busiest together.
    """
    yield _with_the_rest([], found, width)
    tables = {number: np.squeeze(each.offsets) for number, each in enumerate(found)}
    rank = max(each.ndim for each in tables.values())
    for axis in range(-1, -min(rank, 3) - 1, -1) if width > 1 else ():
        # For each result: the offsets along each direction. Results with as many directions are packed alike.
        chosen = {n: np.moveaxis(x, axis, 0) for n, x in tables.items() if x.ndim >= max(-axis, min(rank, 2))}
        tried: list[list[_Group]] = [[], []]
        for count in dict.fromkeys(map(len, chosen.values())):
            alike = {n: x.reshape(count, -1) for n, x in chosen.items() if len(x) == count}
            cones = [
                ancestors(found[n].terms[at].simple for n, x in alike.items() for at in x[d]) for d in range(count)
            ]
            work = {d: len(cone) for d, cone in enumerate(cones) if any(each.value is None for each in cone)}
            for groups, order in zip(tried, [list(work), sorted(work, key=lambda d: -work[d])], strict=True):
                for start, (number, table) in itertools.product(range(0, len(order), width), alike.items()):
                    for offsets in table[sorted(order[start : start + width])].T.tolist():
                        groups.append(_Group(number, offsets, tuple(found[number].terms[at] for at in offsets)))
        yield from (_with_the_rest(groups, found, width) for groups in tried[: 1 + (tried[0] != tried[1])])


def _with_the_rest(groups: list[_Group], found: list[Result], width: int) -> list[_Group]:
    """The elements that no group has go alone, but for runs of constants."""
    covered = {(each.result, offset) for each in groups for offset in each.offsets}
    rest: list[_Group] = []
    for number, result in enumerate(found):
        for offset, term in enumerate(result.terms):
            if (number, offset) in covered:
                continue
            last = rest[-1] if rest and rest[-1].result == number and rest[-1].offsets[-1] == offset - 1 else None
            if last and len(last.offsets) < width and None not in (term.simple.value, last.terms[0].simple.value):
                rest[-1] = _Group(number, [*last.offsets, offset], (*last.terms, term))
            else:
                rest.append(_Group(number, [offset], (term,)))
    return groups + rest
