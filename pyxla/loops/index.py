"""Index expressions: sums of integer multiples of atoms. They know their bounds, so divisions and clamps fold away.

For `row < 5` and `column < 8`, `(8 row + column) // 8` is `row`, and `(8 row + column) % 8` is `column`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyxla.loops.scalar import Substitution

NOTHING: frozenset[Any] = frozenset()


class Atom:
    """An integer in `[low, high]` that depends on the variables in `free`."""

    __slots__ = ("free", "high", "low")
    low: int
    high: int
    free: frozenset[Any]

    def replaced(self, change: Substitution) -> Index:
        """The same function of other operands."""
        raise NotImplementedError


class Var(Atom):
    """A loop variable, which counts from 0 to `extent - 1`."""

    __slots__ = ("extent",)

    def __init__(self, extent: int) -> None:
        self.extent, self.low, self.high, self.free = extent, 0, extent - 1, frozenset((self,))


class Lane(Var):
    """A variable whose values are all computed at once, in the first `extent` lanes of vectors that have `width`."""

    __slots__ = ("width",)

    def __init__(self, extent: int, width: int) -> None:
        super().__init__(extent)
        self.width = width


class Derived(Atom):
    """A function of another index. Two that are spelled alike are equal."""

    __slots__ = ("_hash", "_key", "divisor", "operand")

    def __init__(self, operand: Index, low: int, high: int, divisor: int = 1) -> None:
        self.operand, self.low, self.high, self.divisor, self.free = operand, low, high, divisor, operand.free
        self._key = type(self), operand, low, high, divisor
        self._hash = hash(self._key[1:])

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Derived) and self._key == other._key


class Division(Derived):
    """A quotient or remainder of an index that is never negative."""

    __slots__ = ()


class Quotient(Division):
    __slots__ = ()

    def replaced(self, change: Substitution) -> Index:
        return change.index(self.operand) // self.divisor


class Remainder(Division):
    __slots__ = ()

    def replaced(self, change: Substitution) -> Index:
        return change.index(self.operand) % self.divisor


class Clamped(Derived):
    __slots__ = ()

    def replaced(self, change: Substitution) -> Index:
        return change.index(self.operand).clamp(self.low, self.high)


class Computed(Atom):
    """The value of an integer scalar, clamped to `[0, high]`: a position that is known only when the program runs.

    One that `is_guarded` is used only where a test has found it in that range, and needs no clamp.
    """

    __slots__ = ("is_guarded", "scalar")

    def __init__(self, scalar: Any, high: int, is_guarded: bool = False) -> None:
        self.scalar, self.low, self.high, self.is_guarded = scalar, 0, high, is_guarded
        self.free = scalar.free

    def replaced(self, change: Substitution) -> Index:
        return Index.of(Computed(change.scalar(self.scalar), self.high, self.is_guarded))


class Index:
    """`constant + sum(coefficient * atom)`, where no coefficient is 0."""

    __slots__ = ("_hash", "constant", "free", "high", "low", "terms")

    def __init__(self, constant: int = 0, terms: Mapping[Atom, int] = {}) -> None:
        low = high = constant
        free = NOTHING
        for atom, coefficient in terms.items():
            if coefficient > 0:
                low, high = low + coefficient * atom.low, high + coefficient * atom.high
            else:
                low, high = low + coefficient * atom.high, high + coefficient * atom.low
            free = free | atom.free if free else atom.free
        self.constant, self.terms, self.low, self.high, self.free = constant, terms, low, high, free
        self._hash = 0

    @staticmethod
    def of(value: Index | Atom | int) -> Index:
        if isinstance(value, Atom):
            return Index(value.low) if value.low == value.high else Index(0, {value: 1})
        return value if isinstance(value, Index) else Index(value)

    @staticmethod
    def sum(parts: Iterable[tuple[Index, int]], constant: int = 0) -> Index:
        """The sum of each index times its factor."""
        terms: dict[Atom, int] = {}
        for index, factor in parts:
            constant += index.constant * factor
            for atom, coefficient in index.terms.items():
                if total := terms.get(atom, 0) + coefficient * factor:
                    terms[atom] = total
                else:
                    terms.pop(atom, None)
        return Index(constant, terms)._recombined() if len(terms) > 1 else Index(constant, terms)

    def __hash__(self) -> int:
        self._hash = self._hash or hash((self.constant, frozenset(self.terms.items())))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.constant == other.constant and self.terms == other.terms

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.constant + other, self.terms) if other else self
        return Index.sum([(self, 1), (other, 1)]) if other.terms else self + other.constant

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, factor: int) -> Index:
        if not self.terms:
            return Index(self.constant * factor)
        return self if factor == 1 else Index.sum([(self, factor)])

    def __floordiv__(self, divisor: int) -> Index:
        if divisor == 1:
            return self
        whole, rest = self._split(divisor)
        if rest.high < divisor:
            return whole
        if factored := rest._factor(divisor):
            factor, upper, _ = factored
            return whole + upper // (divisor // factor)
        if isinstance(inner := rest.atom, Quotient):
            return whole + inner.operand // (inner.divisor * divisor)
        return whole + Index.of(Quotient(rest, rest.low // divisor, rest.high // divisor, divisor))

    def __mod__(self, divisor: int) -> Index:
        rest = self if self.low >= 0 and self.high < divisor else self._split(divisor)[1]
        if rest.high < divisor:
            return rest
        if factored := rest._factor(divisor):
            factor, upper, lower = factored
            return upper % (divisor // factor) * factor + lower
        if isinstance(inner := rest.atom, Remainder) and inner.divisor % divisor == 0:
            return inner.operand % divisor
        return Index.of(Remainder(rest, 0, divisor - 1, divisor))

    def clamp(self, low: int, high: int) -> Index:
        if low <= self.low and self.high <= high:
            return self
        return Index.of(Clamped(self, min(max(self.low, low), high), min(max(self.high, low), high)))

    @property
    def is_constant(self) -> bool:
        return not self.terms

    @property
    def atom(self) -> Atom | None:
        """The atom that this index is, if it is no more than that."""
        if self.constant or len(self.terms) != 1:
            return None
        ((atom, coefficient),) = self.terms.items()
        return atom if coefficient == 1 else None

    @property
    def lane(self) -> Lane | None:
        """The lane variable that it depends on, which makes it a vector of indices."""
        for variable in self.free:
            if isinstance(variable, Lane):
                return variable
        return None

    def stride(self, variable: Var) -> int | None:
        """How much the index grows with each step of `variable`; None if that varies."""
        if variable not in self.free:
            return 0
        for atom in self.terms:
            if atom is not variable and variable in atom.free:
                return None
        return self.terms[variable]

    def nested(self) -> Iterator[Index]:
        """This index, and each inside its derived atoms."""
        yield self
        for atom in self.terms:
            if isinstance(atom, Derived):
                yield from atom.operand.nested()

    def _split(self, divisor: int) -> tuple[Index, Index]:
        """`whole` and `rest` with `self == whole * divisor + rest` and `0 <= rest.low < divisor`."""
        rest = Index(self.constant, {atom: c for atom, c in self.terms.items() if c % divisor})
        carry = rest.low // divisor
        whole = Index(carry, {atom: c // divisor for atom, c in self.terms.items() if c % divisor == 0})
        return whole, rest - carry * divisor

    def _factor(self, divisor: int) -> tuple[int, Index, Index] | None:
        """A factor of `divisor`, `upper` and `lower` with `self == upper * factor + lower` and `lower < factor`."""
        factors = {math.gcd(coefficient, divisor) for coefficient in self.terms.values()} - {1}
        for factor in sorted(factors, reverse=True):
            upper, lower = self._split(factor)
            if lower.high < factor:
                return factor, upper, lower
        return None

    def _recombined(self) -> Index:
        """Undo `x // d * d + x % d`, which every reshape of a reshape leaves."""
        for atom, coefficient in self.terms.items():
            if isinstance(atom, Remainder):
                quotient, scale = atom.operand // atom.divisor, coefficient * atom.divisor
                if all(self.terms.get(each) == c * scale for each, c in quotient.terms.items()):
                    others = {each: c for each, c in self.terms.items() if each != atom and each not in quotient.terms}
                    rest = Index(self.constant - quotient.constant * scale, others)
                    return Index.sum([(rest, 1), (atom.operand, coefficient)])
        return self


Position = tuple[Index, ...]
"""One index for each dimension of an array."""


def extents(variables: Iterable[Var]) -> list[int]:
    return [each.extent for each in variables]


def volume(variables: Iterable[Var]) -> int:
    """How many points the variables run over together."""
    return math.prod(extents(variables))


def flatten(position: Sequence[Index], dimensions: Sequence[int]) -> Index:
    """The row-major offset of a position."""
    return Index.sum([(index, math.prod(dimensions[d + 1 :])) for d, index in enumerate(position)])


def unflatten(offset: Index, dimensions: Sequence[int]) -> Position:
    """The position at a row-major offset that lies inside the array."""
    quotients = [offset // math.prod(dimensions[d + 1 :]) for d in range(len(dimensions))]
    return tuple(quotient % size for quotient, size in zip(quotients, dimensions, strict=True))
