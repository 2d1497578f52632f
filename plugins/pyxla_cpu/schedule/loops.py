"""Writes the loops over a list of variables: cut at the edges of pads, in vectors with a tail, or unrolled."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from pyxla.provisional import For, Hint, Index, Lane, Scalar, Statement, Substitution, Var, Within, operands_first
from pyxla_cpu.rounding import ceil_div

Point = dict[Var, Index]
"""Values of the variables. One of them may have a `Lane` in it, and then the point is a vector."""

_LARGEST_CUT_CODE = 1200  # statements


class Steps(NamedTuple):
    """The steps `begin <= step < end` of a loop."""

    begin: Index
    end: Index


class Span(NamedTuple):
    """Only these steps of one variable's loop are to run."""

    variable: Var
    steps: Steps


class _Stretch(NamedTuple):
    """`steps` steps from `start`. Each covers one point for each of `lanes`, of that many elements.

    43 elements in 8 lanes, unrolled twice, are 2 steps of (8, 8) from 0, and 1 step of (8, 3) from 32.
    """

    start: int
    steps: int
    lanes: tuple[int, ...]


@dataclass(eq=False, repr=False)
class Loops:
    """How to run over `variables`, outermost first."""

    variables: Sequence[Var]
    vector: Var | None = None
    width: int = 1
    narrowest: int = 1  # a short tail may use vectors of fewer lanes, down to this many
    unroll_factors: Mapping[Var, int] = field(default_factory=dict)  # how many points one step of a variable covers
    cuts: dict[Var, list[int]] = field(default_factory=dict)  # the values at which a new loop starts
    unrolled: set[Var] = field(default_factory=set)
    span: Span | None = None
    interleaved: bool = False  # the points of one step take turns, operation by operation
    spread: Var | None = None  # one step takes its points from equal parts of this variable's range, not side by side
    overlaps: bool = False  # the vector's loop has no tail, but one more step, which ends where the range does

    @property
    def is_straight(self) -> bool:
        """Whether the code has no loop at all."""
        return not self.span and self.unrolled.issuperset(self.variables)

    @property
    def points_in_step(self) -> int:
        """The most points that one step of all the loops covers."""
        return math.prod(max(len(each.lanes) for each in self._stretches(variable)) for variable in self.variables)

    def steps(self, variable: Var) -> int:
        return sum(each.steps for each in self._stretches(variable))

    def cut_at_edges(self, scalars: Sequence[Scalar], body_size: int) -> None:
        """Give the ranges in which a condition on the position always holds, or never, loops of their own."""
        conditions = [each for each in scalars if isinstance(each, Within)]
        if not conditions:
            return
        for variable in vector_first(self.variables, self.vector):
            if variable is self.vector and variable.extent <= self.width:
                continue  # one vector, in which a blend does it
            if variable is not self.vector and self.unroll_factors.get(variable) == variable.extent:
                continue  # one step, in which each point's conditions are constants
            edges = sorted({x for each in conditions for x in _edges(each, variable) if 0 < x < variable.extent})
            body_size *= len(edges) + 1
            if edges and body_size <= _LARGEST_CUT_CODE:
                self.cuts[variable] = edges

    def unroll(self, body_size: int, budget: int) -> int:
        """Unroll from the inside out while the code stays within `budget`, and give its size."""
        body_size *= self.points_in_step
        for variable in reversed(self.variables):
            steps = self.steps(variable)
            if (steps > 1 and body_size * steps > budget) or (self.span and self.span.variable is variable):
                break
            self.unrolled.add(variable)
            body_size *= steps
        return body_size

    def write(self, body: Callable[[list[Point]], list[Statement]]) -> list[Statement]:
        """The loops, around what `body` makes of the points that one step covers."""
        return self._write(self.variables, [{}], body)

    def _write(
        self, variables: Sequence[Var], points: list[Point], body: Callable[[list[Point]], list[Statement]]
    ) -> list[Statement]:
        if not variables:
            return body(points)
        variable, statements, done = variables[0], list[Statement](), 0
        span = self.span if self.span and self.span.variable is variable else None
        overlaps = self.overlaps and variable is self.vector

        def step(stretch: _Stretch, number: Index) -> list[Statement]:
            first = number * sum(stretch.lanes) + stretch.start
            if overlaps:
                first = first.clamp(0, variable.extent - sum(stretch.lanes))
            values = [first + self._lane(n) + sum(stretch.lanes[:i]) for i, n in enumerate(stretch.lanes)]
            if variable is self.spread:
                values = [number + (stretch.start + part * stretch.steps) for part in range(len(stretch.lanes))]
            return self._write(variables[1:], [point | {variable: v} for point in points for v in values], body)

        for stretch in self._stretches(variable):
            counter = Var(stretch.steps + overlaps)
            if span:
                edges = [(edge - done).clamp(0, stretch.steps) for edge in span.steps]
                if overlaps:  # one thread takes both steps that write the same elements
                    edges = [edge + (edge - (stretch.steps - 1)).clamp(0, 1) for edge in edges]
                statements.append(For(counter, step(stretch, Index.of(counter)), edges[0], edges[1]))
            elif not overlaps and (stretch.steps == 1 or variable in self.unrolled):
                statements += [each for number in range(stretch.steps) for each in step(stretch, Index(number))]
            else:
                statements.append(For(counter, step(stretch, Index.of(counter))))
            done += stretch.steps
        return statements

    def _lane(self, count: int) -> Index:
        power_of_two = 1 << (count - 1).bit_length()
        return Index.of(Lane(count, min(max(power_of_two, self.narrowest), self.width)))

    def _stretches(self, variable: Var) -> Iterator[_Stretch]:
        width = self.width if variable is self.vector else 1
        unroll_factors = self.unroll_factors.get(variable, 1)
        for start, stop in pairwise([0, *self.cuts.get(variable, ()), variable.extent]):
            steps, rest = divmod(stop - start, width * unroll_factors)
            if steps:
                yield _Stretch(start, steps, (width,) * unroll_factors)
            if rest and not (self.overlaps and variable is self.vector):
                yield _Stretch(stop - rest, 1, tuple(min(width, rest - done) for done in range(0, rest, width)))


def interleave(scalars: Sequence[Scalar], changes: Sequence[Substitution]) -> Hint:
    """Has the scalars computed at several points side by side: one operation at all of them, and then the next."""
    return Hint([change.scalar(each) for each in operands_first(scalars) for change in changes])


def vector_first(variables: Sequence[Var], vector: Var | None) -> list[Var]:
    """The vector's variable, and then the others from the inside out."""
    return [each for each in variables if each is vector] + [each for each in reversed(variables) if each is not vector]


def lane_of(point: Point) -> Lane | None:
    return next((atom for index in point.values() for atom in index.terms if isinstance(atom, Lane)), None)


def _edges(condition: Within, variable: Var) -> tuple[int, ...]:
    """The range of `variable` in which the condition holds, whatever the other variables are."""
    if not (stride := condition.index.stride(variable)):
        return ()
    rest = condition.index - Index.of(variable) * stride
    lowest, highest = -rest.low, condition.limit - 1 - rest.high  # of stride * variable
    if stride < 0:
        stride, lowest, highest = -stride, -highest, -lowest
    return (ceil_div(lowest, stride), highest // stride + 1) if lowest <= highest else ()
