"""Lowers any nest: vectors along one variable, and running totals in locals for the fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyxla.loops.index import Index, Lane
from pyxla.loops.nest import Nest
from pyxla.loops.rules import Fold
from pyxla.loops.scalar import (
    IndexSubstitution,
    Load,
    Local,
    Scalar,
    Shuffle,
    Substitution,
    computed_scalars,
    operands_first,
    select,
    within,
)
from pyxla.loops.statements import Assign, Body, Hint, Statement, Switch, Write
from pyxla_cpu.schedule.choice import Schedule, code_size, combining_size, size
from pyxla_cpu.schedule.loops import Loops, Point, Span, lane_of
from pyxla_cpu.schedule.weave import weave
from pyxla_cpu.target import Target

Totals = Sequence[Scalar]


@dataclass(frozen=True)
class Lowered:
    """A nest as statements. If it was given a range of steps to run, it has `steps` in all."""

    body: Body
    steps: int = 1
    chunks: int = 4  # into how many runs of steps a thread's share is best cut


def lower_general(
    nest: Nest, schedule: Schedule, target: Target, unrolling: int = 0, steps: tuple[Index, Index] | None = None
) -> Lowered:
    """`unrolling` is the size of code that unrolling may reach. `steps` is the range that a thread is to run."""
    # Totals that are gathered from whole vectors fill a whole vector.
    narrowest = schedule.width if schedule.along else max(schedule.width * 16 // max(target.vector_bytes, 16), 2)
    loops = Loops(nest.variables, schedule.vector, schedule.width, narrowest, schedule.copies)
    body_size = code_size(nest, nest.outer, schedule.vector, schedule.width) + len(nest.stores)
    loops.interleaved = schedule.interleaved
    loops.cut_at_edges(nest.outer + nest.inner, body_size + size(nest.inner))
    counts = {variable: loops.steps(variable) for variable in nest.variables if nest.separates(variable)}
    if steps and counts:
        shared = next((each for each in counts if counts[each] >= 16), max(counts, key=counts.__getitem__))
        loops.span = Span(shared, *steps)
        # Outermost, so that a thread's part of the work is long runs of memory.
        loops.variables = sorted(nest.variables, key=lambda each: each is not shared)
    folding = None
    if nest.fold:
        folding = Loops(nest.fold.variables, schedule.along, schedule.width, schedule.width, schedule.copies)
        term_size = code_size(nest, nest.inner, schedule.along or schedule.vector, schedule.width) + combining_size(
            nest.fold
        )
        folding.cut_at_edges(nest.inner, term_size)
        if schedule.vector and schedule.along:
            body_size += folding.unroll(term_size * schedule.width, unrolling) + 3 * schedule.width
        else:
            together = replace(loops, unrolled=set()).unroll(1, 0)
            body_size += folding.unroll(term_size * together, unrolling) // together
    loops.unroll(body_size, unrolling)
    return Lowered(write_nest(nest, loops, folding), loops.steps(loops.span.variable) if loops.span else 1)


def write_nest(nest: Nest, loops: Loops, folding: Loops | None = None) -> list[Statement]:
    def body(points: list[Point]) -> list[Statement]:
        statements: list[Statement] = []
        results: list[dict[Scalar, Scalar]] = [{} for _ in points]
        if nest.fold and folding:
            statements, totals = _fold(nest.fold, folding, points)
            results = [dict(zip(nest.fold.results, each, strict=True)) for each in totals]
        changes = [Substitution({**point, **result}) for point, result in zip(points, results, strict=True)]
        if nest.scatters:
            # A load waits until the addresses of the stores before it are known, so read for several updates first.
            written = {store.array for store in nest.stores}
            early = [x for x in nest.outer if isinstance(x, Load) and x.array not in written]
            needed = [*computed_scalars(nest.stores[0].offset), *early]
            statements.append(Hint([change.scalar(each) for change in changes for each in needed]))
        statements += [Hint(loads=[_first_lane(each, x) for x in changes for each in nest.ahead])] * bool(nest.ahead)
        if loops.interleaved and len(changes) > 1:
            steps = operands_first([store.value for store in nest.stores])
            statements.append(Hint([change.scalar(each) for each in steps for change in changes]))
            return statements + weave([store.replaced(change) for change in changes for store in nest.stores])
        for change in changes:
            write = Write([store.replaced(change) for store in nest.stores])
            statements.append(Switch(change.scalar(nest.guard), [[write], []]) if nest.guard else write)
        return statements

    return loops.write(body)


def _first_lane(load: Load, change: Substitution) -> Load:
    offset = change.index(load.index)
    lanes = {each: Index() for each in offset.free if isinstance(each, Lane)}
    return Load(load.array, IndexSubstitution(lanes).index(offset))


def _fold(fold: Fold, loops: Loops, points: list[Point]) -> tuple[list[Statement], list[Totals]]:
    """The statements that fold for each point, and each point's totals after them."""
    if not loops.vector:
        return _accumulate(fold, loops, points)
    singles = [_single_lanes(point) for point in points]
    statements, vectors = _accumulate(fold, loops, [single for each in singles for single in each])
    remaining = iter(vectors)
    return statements, [_gather_lanes(fold, [next(remaining) for _ in each], loops.width) for each in singles]


def _single_lanes(point: Point) -> list[Point]:
    if (lane := lane_of(point)) is None:
        return [point]
    picks = (IndexSubstitution({lane: Index(number)}) for number in range(lane.extent))
    return [{variable: pick.index(index) for variable, index in point.items()} for pick in picks]


def _accumulate(fold: Fold, loops: Loops, points: list[Point]) -> tuple[list[Statement], list[Totals]]:
    """Each point gets as many running totals as one step has terms, and they are combined at the end."""
    running: list[list[list[Local]]] = [[] for _ in points]
    # Without a loop the totals need no variables until the end, and the first terms may simplify.
    is_straight, values = loops.is_straight, dict[Local, Scalar]()

    def step(terms: list[Point]) -> list[Statement]:
        pairs: list[tuple[Local, Scalar]] = []
        for point, totals in zip(points, running, strict=True):
            width = lane.width if (lane := lane_of(point)) else loops.width if loops.vector else 1
            for _ in terms[len(totals) :]:
                totals.append([Local(each.type, width) for each in fold.initials])
                values.update(zip(totals[-1], fold.initials, strict=True))
            for term, variables in zip(terms, totals, strict=False):
                change, old = Substitution(point | term), [values[x] if is_straight else x for x in variables]
                new = fold.step(old, [change.scalar(each) for each in fold.terms])
                if loops.vector:
                    used = within(Index.of(Lane(width, width)), lane.extent if (lane := lane_of(term)) else 1)
                    new = [select(used, *pair) for pair in zip(new, old, strict=True)]
                pairs += zip(variables, new, strict=True)
        if not is_straight:
            return [Assign(pairs)]
        values.update(pairs)
        return [Hint([value for _, value in pairs])]

    statements, assign = loops.write(step), Assign(list(values.items()))
    statements = [*statements, assign] if is_straight else [assign, *statements]
    return statements, [_combined(fold, totals) for totals in running]


def _combined(fold: Fold, totals: Sequence[Totals]) -> Totals:
    half = len(totals) // 2
    return fold.combine(_combined(fold, totals[:half]), _combined(fold, totals[half:])) if half else totals[0]


def _gather_lanes(fold: Fold, vectors: list[Totals], width: int) -> Totals:
    """A vector whose lane i combines all the lanes of `vectors[i]`; for a single vector, a scalar.

    Each round takes two vectors into one, and combines the lanes that are `distance` apart.
    """
    count, distance = len(vectors), 1
    while distance < width:
        own = [lane + width if lane & distance else lane for lane in range(width)]
        partner = [each ^ distance for each in own]
        merged = []
        for first, second in zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False):
            pairs = list(zip(first, second, strict=True))
            kept = first if first is second else [Shuffle(*pair, own) for pair in pairs]
            merged.append(fold.combine(kept, [Shuffle(*pair, partner) for pair in pairs]))
        vectors, distance = merged, 2 * distance
    return vectors[0] if count > 1 else [Shuffle(each, each, [0]) for each in vectors[0]]
