"""Tells which of a contraction's variables are the batch, the rows, the columns and K, and whether tiles pay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyxla import ElementType
from pyxla.provisional import Factor, Index, Load, Nest, Scalar, Var, extents, unflatten, volume, walk
from pyxla_cpu.rounding import round_up
from pyxla_cpu.schedule.normalize import by_stride, in_step
from pyxla_cpu.targets import Target

_FEWEST_MULTIPLIES = 2048
_FEWEST_ROWS = 4
_FEWEST_COLUMNS = 3
_FEWEST_LANES = 4
_FAR_BYTES = 2 << 20
_FAR_TERM_BYTES = 256
_LONG_ROW = 256
_PACKING_CYCLES = 3  # for an element, in each of which two whole vectors could be multiplied


@dataclass(frozen=True)
class Matmul:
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

    @property
    def cost(self) -> float:
        return volume([*self.nest.variables, *self.k]) / self.width

    @property
    def lhs_is_transposed(self) -> bool:
        """Whether the left operand's rows lie side by side, and its terms far apart, as in the gradient of a weight."""
        if not isinstance(self.lhs, Load) or not self.rows or self.lhs.index.stride(self.rows[-1]) != 1:
            return False
        return abs(self.lhs.index.stride(self.k[-1]) or 0) * self.lhs.type.byte_width >= _FAR_TERM_BYTES

    @property
    def rhs_is_far(self) -> bool:
        """Whether the right operand is long rows of an array that no cache near the core holds."""
        rhs, columns = self.rhs, self.columns
        if not isinstance(rhs, Load) or rhs.index.stride(columns) != 1 or columns.extent < _LONG_ROW:
            return False
        return (rhs.index.high - rhs.index.low) * rhs.type.byte_width >= _FAR_BYTES


def as_matmul(nest: Nest, target: Target) -> Matmul | None:
    """The nest as a matmul, if it is one with enough rows and columns to fill tiles."""
    if not nest.reduction or not nest.reduction.contraction or not nest.variables:
        return None
    accumulator = nest.reduction.results[0].type
    width = target.lanes(accumulator.byte_width)
    nest = _with_fuller_vectors(nest, width)
    *others, columns = nest.variables
    (lhs, lhs_type), (rhs, rhs_type) = _factors(nest)
    if columns in lhs.free:
        return None
    rows = [each for each in others if each in lhs.free and each not in rhs.free]
    batch = [each for each in others if each not in rows]
    while width > _FEWEST_LANES and width >= 2 * columns.extent:
        width //= 2
    # Packing can put the right operand's terms in any order, so the left one's decides.
    terms = by_stride(nest.reduced, [each.index for each in walk([lhs]) if isinstance(each, Load)])
    matmul = Matmul(nest, lhs, rhs, lhs_type, rhs_type, accumulator, batch, rows, columns, terms, width)
    return matmul if _fills_tiles(matmul) else None


def _factors(nest: Nest) -> list[Factor]:
    """The contraction's two, with the one that has the nest's last variable on the right."""
    assert nest.reduction
    return sorted(nest.reduction.contraction, key=lambda each: nest.variables[-1] in each.value.free)


def _with_fuller_vectors(nest: Nest, width: int) -> Nest:
    """The nest with its last variables joined into the columns, if the last alone would leave many lanes idle.

    The right operand is then packed an element at a time, which takes enough rows to repay.
    """
    *others, last = nest.variables
    (lhs, _), (rhs, _) = _factors(nest)
    rows = volume([each for each in others if each not in rhs.free])
    if last in lhs.free or rows * (round_up(last.extent, width) / last.extent - 1) < _PACKING_CYCLES * 2 * width:
        return nest
    joined, offsets = [last], [store.offset for store in nest.stores]
    while others and others[-1] not in lhs.free and in_step(others[-1], joined[0], offsets):
        joined.insert(0, others.pop())
    if len(joined) == 1:
        return nest
    columns = Var(volume(joined))
    position = unflatten(Index.of(columns), extents(joined))
    return nest.rebound(dict(zip(joined, position, strict=True)), [*others, columns])


def _fills_tiles(matmul: Matmul) -> bool:
    rows, columns = volume(matmul.rows), matmul.columns.extent
    if rows < _FEWEST_ROWS and not matmul.rhs_is_far:
        return False
    return columns >= _FEWEST_COLUMNS and rows * columns * volume(matmul.k) >= _FEWEST_MULTIPLIES
