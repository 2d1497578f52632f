"""Scalar expressions: the value of one element. They never change, and they share subexpressions by identity.

Every load stays inside its array whatever the variables are, so any expression may be computed early or needlessly.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from pyxla.ir import ElementType
from pyxla.ir.graphs import postorder
from pyxla.loops.index import NOTHING, Computed, Derived, Index, Lane, Var

PRED = ElementType.PRED

_DEEPEST_RECURSION = 64


@dataclass(slots=True, eq=False)
class Array:
    """Row-major storage. A small constant brings its `values`.

    With a `task`, it is scratch that holds only the run of elements that the present task works on. If that run is
    short rows of `fields` elements, it is stored field by field, so that vectors can run across rows.
    """

    name: str
    type: ElementType
    size: int
    values: Sequence[Any] | None = None
    task: Var | None = None
    fields: int = 1
    has_small_weights: bool = False  # see `pyxla.machine.SMALL_WEIGHT`

    @property
    def byte_size(self) -> int:
        return self.size * self.type.byte_width

    def offset(self, in_whole: Index) -> Index:
        """Where an element is stored, given its row-major offset in the whole array."""
        if self.task is None:
            return in_whole
        in_run = IndexSubstitution({self.task: Index()}).index(in_whole)
        if self.fields == 1:
            return in_run
        row, field, rows = in_run // self.fields, in_run % self.fields, self.size // self.fields
        return field * rows + row


class Scalar:
    """An expression of `type`, which depends on the variables and holes in `free`."""

    __slots__ = ("free", "type")
    type: ElementType
    free: frozenset[Any]
    depth = 0  # of the functions that are applied to one another in it

    def replaced(self, substitution: Substitution) -> Scalar:
        """The same function of other operands."""
        return self

    def children(self) -> Iterable[Scalar]:
        return ()


class Const(Scalar):
    """A number, as a NumPy scalar."""

    __slots__ = ("value",)

    def __init__(self, element_type: ElementType, value: Any) -> None:
        self.type, self.free, self.value = element_type, NOTHING, element_type.dtype.type(value)


class Hole(Scalar):
    """Stands for an expression that a substitution puts in later."""

    __slots__ = ()

    def __init__(self, element_type: ElementType) -> None:
        self.type, self.free = element_type, frozenset((self,))


class Local(Scalar):
    """What a variable of the program holds now: a vector of `width` lanes, or a scalar if that is 1."""

    __slots__ = ("width",)

    def __init__(self, element_type: ElementType, width: int) -> None:
        self.type, self.free, self.width = element_type, NOTHING, width


class Indexed(Scalar):
    """An expression made from an index."""

    __slots__ = ("index",)

    def __init__(self, element_type: ElementType, index: Index) -> None:
        self.type, self.free, self.index = element_type, index.free, index

    def children(self) -> Iterable[Scalar]:
        return computed_scalars(self.index)


class Load(Indexed):
    """The element of `array` at the offset `index`."""

    __slots__ = ("array",)

    def __init__(self, array: Array, offset: Index) -> None:
        self.type, self.free, self.index, self.array = array.type, offset.free, offset, array

    def replaced(self, substitution: Substitution) -> Scalar:
        return load(self.array, substitution.index(self.index))


class Number(Indexed):
    """The index itself, as an integer."""

    __slots__ = ()

    def replaced(self, substitution: Substitution) -> Scalar:
        return number(self.type, substitution.index(self.index))


class Within(Indexed):
    """Whether `0 <= index < limit`."""

    __slots__ = ("limit",)

    def __init__(self, index: Index, limit: int) -> None:
        super().__init__(PRED, index)
        self.limit = limit

    def replaced(self, substitution: Substitution) -> Scalar:
        return within(substitution.index(self.index), self.limit)


class Apply(Scalar):
    """A function of other expressions: an elementwise opcode, a comparison such as LT, select, convert or bitcast.

    Each means what it means in C, and so is used only on operands for which C defines it. Integers wrap.
    `arithmetic.py` also makes a few that are faster than the opcodes, such as larger, smaller and modest-power.
    `rounded` gives its operand as it is, and keeps a multiply in that from fusing with an add outside.
    """

    __slots__ = ("depth", "function", "operands")

    def __init__(self, function: str, element_type: ElementType, *operands: Scalar) -> None:
        free, depth = operands[0].free, 0
        for operand in operands:
            if operand.depth > depth:
                depth = operand.depth
            if not operand.free <= free:
                free = operand.free if free <= operand.free else free | operand.free
        self.function, self.type, self.operands, self.free = function, element_type, operands, free
        self.depth = depth + 1

    def replaced(self, substitution: Substitution) -> Scalar:
        if self.function == "select":
            condition = substitution.scalar(self.operands[0])
            if isinstance(condition, Const):
                return substitution.scalar(self.operands[1 if condition.value else 2])
        return Apply(self.function, self.type, *map(substitution.scalar, self.operands))

    def children(self) -> Iterable[Scalar]:
        return self.operands


class Shuffle(Scalar):
    """Lane i is lane `pattern[i]` of the two vectors laid end to end. A pattern of one lane gives a scalar."""

    __slots__ = ("operands", "pattern")

    def __init__(self, first: Scalar, second: Scalar, pattern: Sequence[int]) -> None:
        self.type, self.free, self.operands, self.pattern = first.type, NOTHING, (first, second), pattern

    def children(self) -> Iterable[Scalar]:
        return self.operands


def storage_type(dtype: ElementType) -> ElementType:
    """Kernels move 16-bit floats as their bits."""
    return ElementType.U16 if dtype.is_float and dtype.bits == 16 else dtype


def load(array: Array, offset: Index) -> Scalar:
    if array.values is not None and offset.is_constant:
        return Const(array.type, array.values[offset.constant])
    return Load(array, offset)


def number(element_type: ElementType, index: Index) -> Scalar:
    return Const(element_type, index.constant) if index.is_constant else Number(element_type, index)


def within(index: Index, limit: int) -> Scalar:
    if index.high < 0 or index.low >= limit:
        return Const(PRED, False)
    return Const(PRED, True) if index.low >= 0 and index.high < limit else Within(index, limit)


def select(condition: Scalar, on_true: Scalar, on_false: Scalar) -> Scalar:
    if isinstance(condition, Const):
        return on_true if condition.value else on_false
    return Apply("select", on_true.type, condition, on_true, on_false)


def computed_index(scalar: Scalar, high: int, is_guarded: bool = False) -> Index:
    """An integer expression as an index, clamped to `[0, high]` unless a guard sees to that."""
    if isinstance(scalar, Const):
        return Index(min(max(int(scalar.value), 0), high))
    return Index.of(Computed(scalar, high, is_guarded))


def computed_scalars(index: Index) -> list[Scalar]:
    found: list[Scalar] = []
    for atom in index.terms:
        if not isinstance(atom, Var):
            found += computed_scalars(atom.operand) if isinstance(atom, Derived) else [cast(Computed, atom).scalar]
    return found


def walk(roots: Iterable[Scalar]) -> Iterator[Scalar]:
    """Every expression in `roots`, once."""
    stack = list(dict.fromkeys(roots))
    seen = set(stack)
    while stack:
        yield (scalar := stack.pop())
        for child in scalar.children():
            if child not in seen:
                seen.add(child)
                stack.append(child)


def operands_first(roots: Sequence[Scalar]) -> list[Apply]:
    """Every `Apply` in `roots`, in an order that they can be computed in."""
    return [each for each in postorder(roots, lambda each: each.children()) if isinstance(each, Apply)]


Binding = Mapping[Any, Any]
"""An `Index` for each of some variables, and a `Scalar` for each of some holes."""


class Substitution:
    """Puts a binding into expressions, simplifying as it goes. What does not depend on the binding stays shared."""

    def __init__(self, binding: Binding) -> None:
        self._bound = frozenset(binding)
        self._done: dict[Any, Any] = dict(binding)

    def scalar(self, scalar: Scalar) -> Scalar:
        if self._bound.isdisjoint(scalar.free):
            return scalar
        if (found := self._done.get(scalar)) is None:
            if scalar.depth > _DEEPEST_RECURSION:
                self._start_from_below(scalar)
            found = self._done[scalar] = scalar.replaced(self)
        return found

    def _start_from_below(self, scalar: Scalar) -> None:
        """Do the deep operands first, without recursion: a fused chain can be thousands of operations long."""

        def deep_operands(each: Scalar) -> list[Scalar]:
            return [operand for operand in each.children() if operand.depth > _DEEPEST_RECURSION]

        for each in postorder(deep_operands(scalar), deep_operands, self._done):
            self._done[each] = each if self._bound.isdisjoint(each.free) else each.replaced(self)

    def index(self, index: Index) -> Index:
        if self._bound.isdisjoint(index.free):
            return index
        if (found := self._done.get(index)) is None:
            parts = [(self._atom(atom), coefficient) for atom, coefficient in index.terms.items()]
            found = self._done[index] = Index.sum(parts, index.constant)
        return found

    def _atom(self, atom: Any) -> Index:
        if (found := self._done.get(atom)) is None:
            unchanged = isinstance(atom, Var) or self._bound.isdisjoint(atom.free)
            found = self._done[atom] = Index.of(atom) if unchanged else atom.replaced(self)
        return found


class IndexSubstitution(Substitution):
    """Leaves the scalars in computed indices as they are."""

    def scalar(self, scalar: Scalar) -> Scalar:
        return scalar


def at_lane(index: Index, lane: Lane, number: int) -> Index:
    """What a vector of indices has in one lane."""
    if (stride := index.stride(lane)) is None:
        return IndexSubstitution({lane: Index(number)}).index(index)
    others = dict(index.terms)
    others.pop(lane, None)
    return Index(index.constant + stride * number, others)
