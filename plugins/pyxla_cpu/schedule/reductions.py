"""Writes a nest's reduction: accumulators in locals, which are combined across unrolled steps and lanes at the end."""

from __future__ import annotations

from collections.abc import Sequence

from pyxla.provisional import (
    Assign,
    Hint,
    Index,
    Lane,
    Local,
    Reduction,
    Scalar,
    Shuffle,
    Statement,
    Substitution,
    at_lane,
    select,
    within,
)
from pyxla_cpu.schedule.loops import Loops, Point, interleave, lane_of

Accumulators = Sequence[Scalar]
"""One for each result of the reduction."""


def write_reduction(
    reduction: Reduction, loops: Loops, points: list[Point]
) -> tuple[list[Statement], list[Accumulators]]:
    """The statements that reduce for each point, and each point's accumulators after them."""
    if not loops.vector:
        return _accumulate(reduction, loops, points)
    singles = [_single_lanes(point) for point in points]
    statements, vectors = _accumulate(reduction, loops, [single for each in singles for single in each])
    remaining = iter(vectors)
    return statements, [_gather_lanes(reduction, [next(remaining) for _ in each], loops.width) for each in singles]


def _single_lanes(point: Point) -> list[Point]:
    if (lane := lane_of(point)) is None:
        return [point]
    return [{variable: at_lane(index, lane, n) for variable, index in point.items()} for n in range(lane.extent)]


def _accumulate(reduction: Reduction, loops: Loops, points: list[Point]) -> tuple[list[Statement], list[Accumulators]]:
    """Each point gets as many accumulators as one step has terms, and they are combined at the end."""
    running: list[list[list[Local]]] = [[] for _ in points]  # by point, term of a step, and result
    # Without a loop the accumulators need no variables until the end, and the first terms may simplify.
    is_straight = loops.is_straight
    values: dict[Local, Scalar] = {}

    def step(terms: list[Point]) -> list[Statement]:
        pairs: list[tuple[Local, Scalar]] = []
        changes = [[Substitution(point | term) for term in terms] for point in points]
        for point, accumulators, own in zip(points, running, changes, strict=True):
            width = _width(point, loops)
            while len(accumulators) < len(terms):
                accumulators.append([Local(each.type, width) for each in reduction.initials])
                values.update(zip(accumulators[-1], reduction.initials, strict=True))
            for term, change, variables in zip(terms, own, accumulators, strict=False):
                old = [values[each] for each in variables] if is_straight else variables
                new = reduction.step(old, [change.scalar(each) for each in reduction.terms])
                if loops.vector:  # the lanes beyond a tail keep their accumulators
                    lane = lane_of(term)
                    used = within(Index.of(Lane(width, width)), lane.extent if lane else 1)
                    new = [select(used, *pair) for pair in zip(new, old, strict=True)]
                pairs += zip(variables, new, strict=True)
        order = [interleave(reduction.terms, [each for own in changes for each in own])] if loops.interleaved else []
        if not is_straight:
            return [*order, Assign(pairs)]
        values.update(pairs)
        return [*order, Hint([value for _, value in pairs])]

    statements = loops.write(step)
    assign = Assign(list(values.items()))
    statements = [*statements, assign] if is_straight else [assign, *statements]
    return statements, [_combined(reduction, accumulators) for accumulators in running]


def _width(point: Point, loops: Loops) -> int:
    """Of a point's accumulators, whose lanes are results or else terms."""
    if lane := lane_of(point):
        return lane.width
    return loops.width if loops.vector else 1


def _combined(reduction: Reduction, accumulators: Sequence[Accumulators]) -> Accumulators:
    """In pairs, which keeps the chain of dependent operations short."""
    if not (half := len(accumulators) // 2):
        return accumulators[0]
    return reduction.combine(_combined(reduction, accumulators[:half]), _combined(reduction, accumulators[half:]))


def _gather_lanes(reduction: Reduction, vectors: list[Accumulators], width: int) -> Accumulators:
    """A vector whose lane i combines all the lanes of `vectors[i]`; for a single vector, a scalar.

    Each round takes two vectors into one, and combines the lanes that are `distance` apart. With two lanes, (a, b)
    and (c, d) give (a, d) combined with (b, c).
    """
    count, distance = len(vectors), 1
    while distance < width:
        own = [lane + width if lane & distance else lane for lane in range(width)]
        partner = [each ^ distance for each in own]
        merged = []
        for first, second in zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False):
            pairs = list(zip(first, second, strict=True))
            kept = first if first is second else [Shuffle(*pair, own) for pair in pairs]
            merged.append(reduction.combine(kept, [Shuffle(*pair, partner) for pair in pairs]))
        vectors, distance = merged, 2 * distance
    return vectors[0] if count > 1 else [Shuffle(each, each, [0]) for each in vectors[0]]
