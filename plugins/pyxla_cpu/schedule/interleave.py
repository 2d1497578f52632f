"""Stores short rows, such as points in space or complex numbers, from vectors that each hold one field of many rows.

With four lanes, the fields (x0 x1 x2 x3) and (y0 y1 y2 y3) are stored as (x0 y0 x1 y1) and (x2 y2 x3 y3).
"""

from __future__ import annotations

from collections.abc import Sequence

from pyxla.provisional import Assign, Index, Local, Nest, Scalar, Shuffle, Statement, Store, Var, Write

_MOST_FIELDS = 5  # the shuffles grow with the square of it
_FEWEST_ROWS = 32


def fields_of(nest: Nest, vector: Var | None) -> Var | None:
    """The variable that runs over the fields of the rows that `vector` runs across, if the nest stores such rows."""
    if nest.reduction or nest.scatters or len(nest.variables) < 2 or nest.variables[-2] is not vector:
        return None
    last = nest.variables[-1]
    is_interleaved = any(
        (each.offset.stride(last), each.offset.stride(vector)) == (1, last.extent) for each in nest.stores
    )
    return last if is_interleaved and last.extent <= _MOST_FIELDS and vector.extent >= _FEWEST_ROWS else None


def interleave_stores(stores: Sequence[Store]) -> list[Statement]:
    """One write of all the stores. Those that together cover whole rows are shuffled into whole vectors."""
    groups: dict[object, list[Store]] = {}
    for store in stores:
        groups.setdefault((store.array, Index(0, store.offset.terms)), []).append(store)
    held: list[tuple[Local, Scalar]] = []
    result: list[Store] = []
    for group in groups.values():
        array, offset, _ = group[0]
        lane, count = offset.lane, len(group)
        is_run = [each.offset.constant - offset.constant for each in group] == list(range(count))
        if not (lane and is_run and offset.stride(lane) == count > 1 and lane.extent == lane.width):
            result += group
            continue
        fields = [Local(array.type, lane.width) for _ in group]
        held += zip(fields, (each.value for each in group), strict=True)
        start = offset - Index.of(lane) * (count - 1)
        result += [Store(array, start + at, _mixed(fields, at)) for at in range(0, count * lane.width, lane.width)]
    return [Assign(held), Write(result)]


def _mixed(fields: Sequence[Local], first: int) -> Scalar:
    """The elements of the rows from number `first` on."""
    width = fields[0].width
    sources = [divmod(first + lane, len(fields)) for lane in range(width)]
    places = [row for row, _ in sources]
    mixed: Scalar = fields[0]
    for number, field in enumerate(fields[1:], 1):
        pattern = [width + row if own == number else places[lane] for lane, (row, own) in enumerate(sources)]
        mixed, places = Shuffle(mixed, field, pattern), list(range(width))
    return mixed
