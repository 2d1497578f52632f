"""Puts values together in one piece of storage, for as long as their lives do not collide."""

from __future__ import annotations

from bisect import bisect_left, insort
from dataclasses import dataclass

from pyxla.memory.liveness import Role, Timeline, Value

Span = tuple[int, int, int]
"""A stretch of a value's life: its first step, its last step, and the value's id. Plain tuples are faster to make."""


@dataclass(slots=True, eq=False)
class Group:
    """Values that take turns in one piece of storage."""

    values: list[Value]
    spans: list[Span]  # sorted
    read_only: bool


class Groups:
    """A partition of a timeline's values. At first only a donated argument and its result are together."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._groups = [
            Group(
                [value],
                [(first, last, value.id) for first, last in value.spans],
                value.role is Role.CONSTANT or value.role is Role.ARGUMENT,
            )
            for value in timeline.values
        ]
        for argument, result in timeline.donated.items():
            self._absorb(self.of(argument), self.of(result))

    def of(self, value: Value) -> Group:
        return self._groups[value.id]

    def all(self) -> list[Group]:
        return list(dict.fromkeys(self._groups))

    def join(self, one: Value, other: Value) -> bool:
        """Put the groups of two values together if that is safe, and say whether they now are."""
        large, small = self.of(one), self.of(other)
        if large is small:
            return True
        if len(large.spans) < len(small.spans):
            large, small = small, large
        if large.read_only or small.read_only:
            return False
        spans = large.spans
        for span in small.spans:
            at = bisect_left(spans, span)
            if (at and self._collide(spans[at - 1], span)) or (at < len(spans) and self._collide(span, spans[at])):
                return False
        self._absorb(large, small)
        return True

    def _collide(self, earlier: Span, later: Span) -> bool:
        """Two lives may meet in one step only if that step can write the new value over the old."""
        (_, end, old), (start, _, new) = earlier, later
        if end != start:
            return end > start
        values = self._timeline.values
        return not self._timeline.may_follow(start, values[old], values[new])

    def _absorb(self, large: Group, small: Group) -> None:
        for span in small.spans:
            insort(large.spans, span)
        large.values += small.values
        for value in small.values:
            self._groups[value.id] = large
