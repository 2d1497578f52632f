"""Statements: loop nests once their order, unrolling and vectors are chosen, and the control flow around them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyxla.loops.index import Index, Var
from pyxla.loops.scalar import Array, Load, Local, Scalar, Substitution


class Store(NamedTuple):
    array: Array
    offset: Index
    value: Scalar

    def replaced(self, substitution: Substitution) -> Store:
        return Store(self.array, substitution.index(self.offset), substitution.scalar(self.value))


@dataclass(slots=True)
class Write:
    """Compute every value, and only then store them: a result may have taken over an operand's storage."""

    stores: Sequence[Store]


@dataclass(slots=True)
class Assign:
    """Compute every value, and only then set the locals. A local's first assignment declares it."""

    pairs: Sequence[tuple[Local, Scalar]]


@dataclass(slots=True)
class Hint:
    """Changes nothing, but starts early what is needed soon: it computes `values`, and brings `loads` into cache.

    Unlike any other load, these may lie outside their arrays.
    """

    values: Sequence[Scalar] = ()
    loads: Sequence[Load] = ()


@dataclass(slots=True)
class For:
    """Run `body` for `start <= variable < stop`; by default, for all its values."""

    variable: Var
    body: Body
    start: Index | None = None
    stop: Index | None = None
    unroll_factor: int = 1  # for the backend's compiler to apply


@dataclass(slots=True)
class Region:
    """A stretch in which only the arrays in `writes` change, so that loads from others may leave its loops."""

    body: Body
    writes: Collection[Array]
    comment: str = ""


@dataclass(slots=True)
class While:
    """Run `test`; stop unless `condition` holds; run `body`; repeat."""

    test: Body
    condition: Scalar
    body: Body


@dataclass(slots=True)
class Switch:
    """Run one branch. A pred picks the first if it is true; an integer that is out of range picks the last."""

    selector: Scalar
    branches: Sequence[Body]


@dataclass(slots=True)
class Copy:
    target: Array
    source: Array


@dataclass(slots=True)
class Verbatim:
    """A statement in the backend's own language, which may read and write `arrays` by their addresses."""

    text: str
    arrays: Sequence[Array] = ()


class Routine(NamedTuple):
    """A function in the backend's own language, which needs no other definition."""

    name: str
    text: str


@dataclass(slots=True)
class Call:
    """Run a routine. A load among the arguments stands for its address, and its array may be read and written."""

    routine: Routine
    arguments: Sequence[Load | Index | int]


Statement = Write | Assign | Hint | For | Region | While | Switch | Copy | Verbatim | Call
Body = Sequence[Statement]


def flattened(body: Body) -> Iterator[Statement]:
    """Every statement in `body`, at any depth."""
    for statement in body:
        yield statement
        match statement:
            case For(body=inner) | Region(body=inner):
                yield from flattened(inner)
            case While(test, _, inner):
                yield from flattened([*test, *inner])
            case Switch(_, branches):
                for branch in branches:
                    yield from flattened(branch)
