"""Tells which of a contraction's variables are the batch, the rows, the columns and K, and whether tiles pay."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyxla import ElementType
from pyxla.provisional import (
    Apply,
    Factor,
    Index,
    Indexed,
    Load,
    Nest,
    Number,
    Scalar,
    Var,
    extents,
    unflatten,
    volume,
    walk,
)
from pyxla_cpu.rounding import round_up
from pyxla_cpu.schedule.matmul.words import Words, choose_words
from pyxla_cpu.schedule.normalize import by_stride, in_step
from pyxla_cpu.targets import Target

_FEWEST_MULTIPLIES = 2048
_FEWEST_ROWS = 4
_FEWEST_COLUMNS = 3
_FEWEST_LANES = 4
_FAR_TERM_BYTES = 256
_LONG_ROW = 256
_FEWEST_ROW_TERMS = 16
_FULL_SHARE = 0.75
_ROW_COST = 4  # instructions for each multiply-add
_PACKING_CYCLES = 3  # for an element, in each of which two whole vectors could be multiplied


class Matmul(NamedTuple):
    """The nest accumulators `lhs * rhs` over `k`. Vectors of `width` accumulators run along the columns.

    The operands are as they are stored, which may be narrower than the accumulators.
    """

    nest: Nest
    lhs: Scalar
    rhs: Scalar
    lhs_type: ElementType
    rhs_type: ElementType
    accumulator: ElementType
    batch: Sequence[Var]
    rows: Sequence[Var]
    columns: Var
    k: Sequence[Var]
    width: int
    words: Words | None = None  # for narrow elements that one instruction takes several of
    stored_panel: int = 0  # the width of the panels in which the right operand is stored already, if it is

    @property
    def depth(self) -> int:
        """The terms in one step of the microkernel."""
        return self.words.depth if self.words else 1

    @property
    def cost(self) -> float:
        return volume([*self.nest.variables, *self.k]) / self.width / self.depth

    def is_worth_sharing(self, target: Target) -> bool:
        """A single row loads a vector for each multiply-add, and threads keep their parts of those in cache."""
        return self.cost * (_ROW_COST if self.is_near_row(target) else 1) >= target.parallel_cost

    @property
    def lhs_is_transposed(self) -> bool:
        """Whether the left operand's rows lie side by side, and its terms far apart, as in the gradient of a weight."""
        if not isinstance(self.lhs, Load) or not self.rows or self.lhs.index.stride(self.rows[-1]) != 1:
            return False
        return abs(self.lhs.index.stride(self.k[-1]) or 0) * self.lhs.type.byte_width >= _FAR_TERM_BYTES

    @property
    def rhs_row_bytes(self) -> int:
        """How far apart the right operand's terms lie, if it is stored."""
        return (self.rhs.index.stride(self.k[-1]) or 0) * self.rhs.type.byte_width if isinstance(self.rhs, Load) else 0

    def is_near_row(self, target: Target) -> bool:
        """Whether it is one row of floats times a matrix in cache, and nearly fills tiles of that one row."""
        rhs, columns, panel = self.rhs, self.columns, target.accumulators * self.width
        if self.rows or self.stored_panel or self.width == 1 or volume(self.k) < _FEWEST_ROW_TERMS:
            return False
        if columns.extent < max(panel, _FULL_SHARE * round_up(columns.extent, panel)) or self.rhs_is_far(target):
            return False
        is_plain = self.lhs_type is self.rhs_type is self.accumulator and self.accumulator.is_float
        return is_plain and isinstance(self.lhs, Load) and isinstance(rhs, Load) and rhs.index.stride(columns) == 1

    def rhs_is_far(self, target: Target) -> bool:
        """Whether the right operand is long rows of an array that no cache near the core holds."""
        rhs, columns = self.rhs, self.columns
        if not isinstance(rhs, Load) or rhs.index.stride(columns) != 1 or columns.extent < _LONG_ROW:
            return False
        return (rhs.index.high - rhs.index.low) * rhs.type.byte_width >= target.far_bytes


def as_matmul(nest: Nest, target: Target) -> Matmul | None:
    """The nest as a matmul, if it is one with enough rows and columns to fill tiles."""
    if not nest.reduction or not nest.reduction.contraction or not nest.variables:
        return None
    accumulator = nest.reduction.results[0].type
    width = target.lanes(accumulator.byte_width)
    left, right = _factors(nest)
    words = choose_words(left, right, accumulator, target)
    depth = words.depth if words else 1
    stored_panel = _stored_panel(nest, depth, width, target)
    nest = _with_whole_k(nest, depth)
    nest = _with_joined_columns(nest, most=2) if stored_panel else _with_fuller_vectors(nest, width)
    *others, columns = nest.variables
    (lhs, _), (rhs, _) = _factors(nest)
    if columns in lhs.free:
        return None
    rows = [each for each in others if each in lhs.free and each not in rhs.free]
    batch = [each for each in others if each not in rows]
    while width > _FEWEST_LANES and width >= 2 * columns.extent:
        width //= 2
    types = left.dtype, right.dtype, accumulator
    matmul = Matmul(nest, lhs, rhs, *types, batch, rows, columns, _k(nest), width, words, stored_panel)
    return matmul if _fills_tiles(matmul, target) else None


def kept_where(matmul: Matmul) -> Index | None:
    """A linear index that is negative wherever a mask discards the sum, as a lower triangle or a causal mask does."""
    nest = matmul.nest
    assert nest.reduction

    def reads_sum(value: Scalar) -> bool:
        return nest.reduction is not None and nest.reduction.results[0] in walk([value])

    match [store.value for store in nest.stores if reads_sum(store.value)]:
        case [Apply(function="select", operands=[Apply(operands=[Number() as x, Number() as y]) as test, _, other])]:
            gap = {"GE": x.index - y.index, "GT": x.index - y.index, "LE": y.index - x.index, "LT": y.index - x.index}
            found = None if reads_sum(other) else gap.get(test.function)
            return found if found and found.high >= 0 and all(isinstance(x, Var) for x in found.terms) else None
    return None


def _factors(nest: Nest) -> list[Factor]:
    """The contraction's two, with the one that has the nest's last variable on the right."""
    assert nest.reduction
    return sorted(nest.reduction.contraction, key=lambda each: nest.variables[-1] in each.value.free)


def _k(nest: Nest) -> list[Var]:
    """Packing can put the right operand's terms in any order, so the left one's decides."""
    return by_stride(nest.reduced, [each.index for each in walk([_factors(nest)[0].value]) if isinstance(each, Load)])


def _stored_panel(nest: Nest, depth: int, width: int, target: Target) -> int:
    """The columns of a panel, if the right operand is stored as packing would leave it; else 0."""
    rhs, last, k = _factors(nest)[1].value, nest.variables[-1], _k(nest)
    if not isinstance(rhs, Load) or (
        depth > 1 and not (_ends_in_a_word(nest, depth) and rhs.index.stride(k.pop()) == 1)
    ):
        return 0
    columns = (rhs.index.stride(k[-1]) or 0) // depth
    if columns % width or not 2 <= columns // width <= target.panel_vectors:
        return 0
    if last.extent < columns or (last.extent > columns and rhs.index.stride(last) is not None):
        return 0
    # `normalize` has made the place in the panel a variable of its own, unless the last panel is partly empty.
    place = (Index.of(last) % columns).atom
    return (
        columns if place and rhs.index.terms.get(place) == depth and rhs.index.stride(k[-1]) == columns * depth else 0
    )


def _ends_in_a_word(nest: Nest, depth: int) -> bool:
    """Whether K's last variable is the terms of one word, and only the right operand tells it from the one before."""
    k, indexed = _k(nest), [each for each in walk([_factors(nest)[0].value]) if isinstance(each, Indexed)]
    indices = [index for each in indexed for index in each.index.nested()]
    return len(k) > 1 and k[-1].extent == depth and in_step(k[-2], k[-1], indices)


def _with_whole_k(nest: Nest, depth: int) -> Nest:
    """Undoes the cut that `normalize` makes in K for weights that are stored in words."""
    if depth == 1 or not _ends_in_a_word(nest, depth):
        return nest
    *outer, word, term = _k(nest)
    whole = Var(word.extent * depth)
    return nest.rebound(
        {word: Index.of(whole) // depth, term: Index.of(whole) % depth}, nest.variables, [*outer, whole]
    )


def _with_fuller_vectors(nest: Nest, width: int) -> Nest:
    """The nest with its last variables joined into the columns, if the last alone would leave many lanes idle.

    The right operand is then packed an element at a time, which takes enough rows to repay.
    """
    *others, last = nest.variables
    (lhs, _), (rhs, _) = _factors(nest)
    rows = volume([each for each in others if each not in rhs.free])
    if last in lhs.free or rows * (round_up(last.extent, width) / last.extent - 1) < _PACKING_CYCLES * 2 * width:
        return nest
    return _with_joined_columns(nest, most=len(nest.variables))


def _with_joined_columns(nest: Nest, most: int) -> Nest:
    """The last variables become one, as far as they are the right operand's alone and the results lie in line."""
    *others, last = nest.variables
    lhs, joined, offsets = _factors(nest)[0].value, [last], [store.offset for store in nest.stores]
    while others and len(joined) < most and others[-1] not in lhs.free and in_step(others[-1], joined[0], offsets):
        joined.insert(0, others.pop())
    if len(joined) == 1:
        return nest
    columns = Var(volume(joined))
    position = unflatten(Index.of(columns), extents(joined))
    return nest.rebound(dict(zip(joined, position, strict=True)), [*others, columns])


def _fills_tiles(matmul: Matmul, target: Target) -> bool:
    rows, columns = volume(matmul.rows), matmul.columns.extent
    if matmul.stored_panel and (matmul.words or columns % matmul.stored_panel):  # no other schedule reads those well
        return True
    if rows < _FEWEST_ROWS and (matmul.words or not (matmul.rhs_is_far(target) or matmul.is_near_row(target))):
        return False
    return columns >= _FEWEST_COLUMNS and rows * columns * volume(matmul.k) >= _FEWEST_MULTIPLIES
