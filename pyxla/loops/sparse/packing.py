"""Turns packs of terms into vector expressions, from the results up, and single terms into scalar ones.

A pack whose terms all apply one function is that function of the packs of their operands. Since terms keep the form
that the program gave them, that goes on until a pack is all constants, all one term, or a run of a parameter.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from pyxla.ir.graphs import Walk, run_nested
from pyxla.loops import arithmetic
from pyxla.loops.index import Index, Lane
from pyxla.loops.scalar import Apply, Array, Const, Load, Scalar, Shuffle, select, within
from pyxla.loops.sparse.terms import Term, ancestors, on_scalars

Pack = tuple[Term, ...]
_Recipe = tuple[Sequence[Pack], Callable[..., Scalar]]  # the packs that it needs, and what to make of them

_CHOICES = ("compare", "maximum", "minimum")


class Roundings:
    """What keeps one value of the program one number for all its readers."""

    def __init__(self, results: Sequence[Term]) -> None:
        terms = ancestors(results)
        # These are computed once, and not again in a vector, where they might be rounded another way.
        self.compared = set(ancestors(each for each in terms if each.function in _CHOICES))
        # These must not fuse with an add.
        self.shared_multiplies: set[Term] = set()
        readers = Counter([*results, *(operand for each in terms for operand in each.operands)])
        for term in reversed(terms):
            if readers[term] > 1 and term.function in ("negate", "select"):
                readers.update(term.operands)
            elif readers[term] > 1 and term.function == "multiply" and term.type.is_float:
                self.shared_multiplies.add(term)


class Packer:
    """`row` is the batch's row, if there is one. Each of `calls` is a pack that is computed for its single terms."""

    def __init__(
        self,
        operands: Sequence[Array],
        width: int,
        roundings: Roundings,
        row: Index | None = None,
        calls: Iterable[Pack] = (),
    ) -> None:
        self._operands, self._width, self._row, self._roundings = operands, width, row or Index(), roundings
        self._calls = {term: pack for pack in calls for term in pack}
        self._done: dict[Pack, Scalar] = {}
        self._results: dict[Pack, Scalar] = {}  # of the calls
        self._lanes: dict[tuple[int, int], Index] = {}

    @property
    def scalars(self) -> list[Term]:
        """The terms that have been computed alone."""
        return [key[0] for key in self._done if len(key) == 1]

    def lane(self, count: int, width: int = 0) -> Index:
        key = count, width or self._width
        if key not in self._lanes:
            self._lanes[key] = Index.of(Lane(*key))
        return self._lanes[key]

    def expression(self, pack: Pack) -> Scalar:
        """A vector; or a scalar, if the terms are all one number."""
        run_nested(self._make(pack))
        return self._done[_key(pack)]

    def _make(self, pack: Pack) -> Walk:
        if (key := _key(pack)) not in self._done:
            needs, make = self._scalar(key[0]) if len(key) == 1 else self._vector(pack, key)
            yield from map(self._make, needs)
            self._done[key] = make(*(self._done[_key(each)] for each in needs))

    def _scalar(self, term: Term) -> _Recipe:
        if term.source:
            array, offset, stride = self._operands[term.source.parameter], *term.source[1:]
            return (), lambda: Load(array, self._row * stride + offset)
        if not term.op:
            return (), lambda: Const(term.type, term.value)
        if pack := self._calls.get(term):
            return [(x,) for each in pack for x in each.operands], lambda *_: self._from_call(pack, term)
        return [(each,) for each in term.operands], lambda *operands: self._rounded((term,), _apply(term, operands))

    def _rounded(self, terms: Pack, value: Scalar) -> Scalar:
        return value if self._roundings.shared_multiplies.isdisjoint(terms) else Apply("rounded", value.type, value)

    def _from_call(self, pack: Pack, term: Term) -> Scalar:
        if pack not in self._results:
            # Spare lanes repeat a term, since a zero could send the whole call down its slow path.
            width = 1 << (len(pack) - 1).bit_length()
            columns = zip(*(each.operands for each in (pack * 2)[:width]), strict=True)
            self._results[pack] = _apply(term, [self._assembled(each, self.lane(width, width)) for each in columns])
        return Shuffle(self._results[pack], self._results[pack], [pack.index(term)])

    def _vector(self, pack: Pack, key: Pack) -> _Recipe:
        lane, first, needed = self.lane(len(pack)), pack[0], [each for each in key if each.value is None]
        if loaded := self._run_of_a_parameter(key):
            return (), lambda: loaded
        are_alike = first.op and all(_signature(each) == _signature(first) for each in pack)
        if needed and are_alike and self._roundings.compared.isdisjoint(needed):
            columns = list(zip(*(each.operands for each in pack), strict=True))
            if same := [each for each in columns if _key(each) == key]:  # as in x + 0
                return same[:1], lambda operand: operand
            return columns, lambda *operands: self._rounded(key, _apply(first, operands))
        return [(each,) for each in needed], lambda *_: self._assembled(key, lane)

    def _run_of_a_parameter(self, key: Pack) -> Scalar | None:
        first = key[0].source
        if first and all(x.source == first._replace(offset=first.offset + n) for n, x in enumerate(key)):
            return Load(self._operands[first.parameter], self.lane(len(key)) + first.offset)
        return None

    def _assembled(self, terms: Pack, lane: Index) -> Scalar:
        """A vector of constants, with the other terms blended in."""
        dtype, start = terms[0].type, 0
        values = [dtype.dtype.type(0) if each.value is None else each.value for each in terms]
        has_constants = any(each.value is not None for each in terms)
        vector: Scalar | None = Load(Array("table", dtype, len(terms), values), lane) if has_constants else None
        for term, run in itertools.groupby(terms):
            count = len(list(run))
            if term.value is None:
                scalar = self._done[term,]
                vector = select(within(lane - start, count), scalar, vector) if vector else scalar
            start += count
        assert vector
        return vector


def _key(pack: Pack) -> Pack:
    """Equal for packs of the same numbers."""
    key = tuple([each.simple for each in pack])
    return key[:1] if key.count(key[0]) == len(key) else key


def _signature(term: Term) -> object:
    return term.op, term.operands and term.operands[0].type


def _apply(term: Term, operands: Sequence[Scalar]) -> Scalar:
    assert term.op
    return arithmetic.elementwise(on_scalars(term.op, term.type, term.operands), operands)


def independent_calls(scalars: Iterable[Term], is_call: Callable[[Term], bool], width: int) -> list[Pack]:
    """Packs of calls of one function, such as a sine, that do not depend on each other.

    Those with equally many calls before them are independent, and so are those with equally many after them.
    """
    terms = ancestors(scalars)
    before, after = dict[Term, int](), defaultdict[Term, int](int)
    for term in terms:
        before[term] = max((before[each] + is_call(each) for each in term.operands), default=0)
    for term in reversed(terms):
        for operand in term.operands:
            after[operand] = max(after[operand], after[term] + is_call(term))

    def packs(depth: Mapping[Term, int]) -> list[Pack]:
        groups = defaultdict(list)
        for term in filter(is_call, terms):
            groups[term.op, term.type, depth[term]].append(term)
        return [tuple(group[at : at + width]) for group in groups.values() for at in range(0, len(group), width)]

    return [each for each in min(packs(before), packs(after), key=len) if len(each) > 1]
