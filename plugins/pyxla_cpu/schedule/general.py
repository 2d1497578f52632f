"""Lowers any nest, by the schedule that was chosen for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyxla.provisional import (
    Apply,
    Body,
    Hint,
    Load,
    Nest,
    Scalar,
    Statement,
    Substitution,
    Switch,
    Var,
    Write,
    at_lane,
    computed_scalars,
)
from pyxla_cpu.rounding import round_up
from pyxla_cpu.schedule.choice import Schedule
from pyxla_cpu.schedule.costs import code_size, combining_size, size
from pyxla_cpu.schedule.interleave import interleave_stores
from pyxla_cpu.schedule.loops import Loops, Point, Span, Steps, interleave
from pyxla_cpu.schedule.reductions import write_reduction
from pyxla_cpu.targets import NARROWEST_VECTOR_BYTES, Target

CHUNKS = 4  # runs of steps that a thread's share is usually cut into, so that others can take some of it over
_ENOUGH_STEPS = 16  # to share evenly
_LONG_BODY = 32  # statements
_MOST_WORK = 1.05  # with an overlap, beside that with a tail


class Lowered(NamedTuple):
    """A nest as statements. If it was given a range of steps to run, it has `steps` in all."""

    body: Body
    steps: int = 1
    chunks: int = CHUNKS


def lower_general(
    nest: Nest, schedule: Schedule, target: Target, unrolling: int, steps: Steps | None = None
) -> Lowered:
    """`unrolling` is the size of code that unrolling may reach. `steps` is the range that a thread is to run."""
    vector, along, width = schedule.vector, schedule.along, schedule.width
    narrowest = _narrowest(schedule, target)
    loops = Loops(nest.variables, vector, width, narrowest, schedule.unroll_factors, interleaved=schedule.interleaved)
    loops.spread = schedule.spread
    body_size = code_size(nest, nest.outer, vector, width) + len(nest.stores)
    loops.cut_at_edges(nest.outer + nest.inner, body_size + size(nest.inner))
    loops.overlaps = body_size > max(unrolling, _LONG_BODY) and not loops.cuts and _may_overlap(nest, schedule)
    if steps:
        _share(nest, loops, steps, target)
    reducing = None
    if nest.reduction:
        reducing = Loops(
            nest.reduction.variables, along, width, width, schedule.unroll_factors, interleaved=schedule.interleaved
        )
        term_size = code_size(nest, nest.inner, along or vector, width) + combining_size(nest.reduction)
        reducing.cut_at_edges(nest.inner, term_size)
        if vector and along:  # each lane has a reduction of its own, and then they are gathered
            body_size += reducing.unroll(term_size * width, unrolling) + 3 * width
        else:
            points = loops.points_in_step
            body_size += reducing.unroll(term_size * points, unrolling) // points
    loops.unroll(body_size, unrolling)
    return Lowered(write_nest(nest, loops, reducing), loops.steps(loops.span.variable) if loops.span else 1)


def _may_overlap(nest: Nest, schedule: Schedule) -> bool:
    """Whether to compute a few elements twice, rather than write the body again for a tail."""
    if schedule.vector is None or schedule.along or nest.scatters:
        return False
    extent, step = schedule.vector.extent, schedule.width * schedule.unroll_factors.get(schedule.vector, 1)
    if extent < step or not extent % step or round_up(extent, step) > _MOST_WORK * round_up(extent, schedule.width):
        return False
    # A result may have taken over the storage of an operand of its size.
    read = {x.array.byte_size for x in nest.inner + nest.outer if isinstance(x, Load) and x.array.values is None}
    return read.isdisjoint(store.array.byte_size for store in nest.stores)


def _narrowest(schedule: Schedule, target: Target) -> int:
    """The fewest lanes that the vector of a tail may have."""
    if schedule.along:  # accumulators that are gathered from whole vectors fill a whole vector
        return schedule.width
    return max(schedule.width // max(target.vector_bytes // NARROWEST_VECTOR_BYTES, 1), 2)


def _share(nest: Nest, loops: Loops, steps: Steps, target: Target) -> None:
    """Have one loop run only `steps`: the outermost that has enough, or else the longest."""
    counts = {variable: loops.steps(variable) for variable in nest.variables if nest.separates(variable)}
    if counts:
        shared = next((each for each in counts if counts[each] >= _ENOUGH_STEPS), max(counts, key=counts.__getitem__))
        loops.span = Span(shared, steps)
        # Outermost, so that a thread's part of the work is long runs of memory.
        if not _order_shows(nest, {*nest.variables[: nest.variables.index(shared) + 1]}, target):
            loops.variables = [shared, *(each for each in nest.variables if each is not shared)]


def _order_shows(nest: Nest, variables: set[Var], target: Target) -> bool:
    """Whether one order of these loops would hoist a multiply that fuses with an add in another, and so change bits."""
    floats = (each for each in nest.inner + nest.outer if isinstance(each, Apply) and each.type.is_float)
    products = (each for each in floats if each.function == "multiply" or target.cost(each.function) > 1)
    return any(variables & each.free and variables - each.free for each in products)


def write_nest(nest: Nest, loops: Loops, reducing: Loops | None = None) -> list[Statement]:
    """`reducing` is the loops of the nest's reduction, if it has one."""

    def step(points: list[Point]) -> list[Statement]:
        statements: list[Statement] = []
        results: list[dict[Scalar, Scalar]] = [{} for _ in points]
        if nest.reduction and reducing:
            statements, accumulators = write_reduction(nest.reduction, reducing, points)
            results = [dict(zip(nest.reduction.results, each, strict=True)) for each in accumulators]
        changes = [Substitution({**point, **result}) for point, result in zip(points, results, strict=True)]
        if not nest.guard:
            return [*statements, *_hints(nest, changes), *_stores(nest, changes, loops.interleaved)]
        windows: dict[tuple[int, ...], list[Substitution]] = {}  # the vectors of each share its test
        for point, change in zip(points, changes, strict=True):
            windows.setdefault(tuple(point[x].constant for x in point if x is not loops.vector), []).append(change)
        tested = [Switch(each[0].scalar(nest.guard), [_stores(nest, each, False), []]) for each in windows.values()]
        return [*statements, *_hints(nest, changes), *tested]

    return loops.write(step)


def _hints(nest: Nest, changes: Sequence[Substitution]) -> list[Statement]:
    hints: list[Statement] = []
    if nest.scatters:
        # A load waits until the addresses of the stores before it are known, so read for several updates first.
        written = {store.array for store in nest.stores}
        early = [each for each in nest.outer if isinstance(each, Load) and each.array not in written]
        needed = [*computed_scalars(nest.stores[0].offset), *early]
        hints.append(Hint([change.scalar(each) for change in changes for each in needed]))
    if nest.ahead:
        hints.append(Hint(loads=[_first_lane(each, change) for change in changes for each in nest.ahead]))
    return hints


def _stores(nest: Nest, changes: Sequence[Substitution], interleaved: bool) -> list[Statement]:
    """The nest's stores, at each of the points that `changes` put in."""
    if interleaved and len(changes) > 1:
        stores = [store.replaced(change) for change in changes for store in nest.stores]
        return [interleave([store.value for store in nest.stores], changes), *interleave_stores(stores)]
    return [Write([store.replaced(change) for store in nest.stores]) for change in changes]


def _first_lane(load: Load, change: Substitution) -> Load:
    offset = change.index(load.index)
    return Load(load.array, at_lane(offset, offset.lane, 0) if offset.lane else offset)
