"""Tells whether a nest is a matrix product, and which of its variables are the rows, columns and terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyxla.loops import rules
from pyxla.loops.index import Index, Var, extents, unflatten, volume
from pyxla.loops.nest import Nest
from pyxla.loops.scalar import Apply, Load, Scalar, walk
from pyxla_cpu.rounding import round_up
from pyxla_cpu.schedule.normalize import by_stride, in_step
from pyxla_cpu.targets import Target

_FEWEST_PRODUCTS = 2048
_FEWEST_ROWS = 4
_FEWEST_COLUMNS = 3
_FEWEST_LANES = 4
_FAR_BYTES = 2 << 20
_FAR_TERM_BYTES = 256
_LONG_ROW = 256
_PACKING_CYCLES = 3  # for an element, in each of which two whole vectors could be multiplied


@dataclass(frozen=True)
class Product:
    """The nest sums `left * right` over `terms`. Vectors of `width` lanes run along the columns."""

    nest: Nest
    left: Scalar
    right: Scalar
    batch: Sequence[Var]
    rows: Sequence[Var]
    columns: Var
    terms: Sequence[Var]
    width: int

    @property
    def cost(self) -> float:
        return volume([*self.nest.variables, *self.terms]) / self.width

    @property
    def left_is_transposed(self) -> bool:
        """Whether the left operand's rows lie side by side, and its terms far apart, as in the gradient of a weight."""
        if not isinstance(self.left, Load) or not self.rows or self.left.index.stride(self.rows[-1]) != 1:
            return False
        return abs(self.left.index.stride(self.terms[-1]) or 0) * self.left.type.byte_width >= _FAR_TERM_BYTES

    @property
    def right_is_far(self) -> bool:
        """Whether the right operand is long rows of an array that no cache near the core holds."""
        right, columns = self.right, self.columns
        if not isinstance(right, Load) or right.index.stride(columns) != 1 or columns.extent < _LONG_ROW:
            return False
        return (right.index.high - right.index.low) * right.type.byte_width >= _FAR_BYTES


def as_product(nest: Nest, target: Target) -> Product | None:
    """The nest as a matrix product, if it is one with enough rows and columns to fill tiles."""
    fold = nest.fold
    if not fold or fold.combine is not rules.add or not nest.variables:
        return None
    nest = _with_fuller_vectors(nest, target.lanes(fold.terms[0].type.byte_width))
    fold = nest.fold
    assert fold and isinstance(fold.terms[0], Apply)
    *others, columns = nest.variables
    left, right = sorted(fold.terms[0].operands, key=lambda factor: columns in factor.free)
    if columns in left.free:
        return None
    rows = [each for each in others if each in left.free and each not in right.free]
    batch = [each for each in others if each not in rows]
    width = target.lanes(left.type.byte_width)
    while width > _FEWEST_LANES and width >= 2 * columns.extent:
        width //= 2
    # Packing can put the right operand's terms in any order, so the left one's decides.
    terms = by_stride(fold.variables, [each.index for each in walk([left]) if isinstance(each, Load)])
    product = Product(nest, left, right, batch, rows, columns, terms, width)
    return product if _fills_tiles(product) else None


def _with_fuller_vectors(nest: Nest, width: int) -> Nest:
    """The nest with its last variables joined into the columns, if the last alone would leave many lanes idle.

    The right operand is then packed an element at a time, which takes enough rows to repay.
    """
    assert nest.fold and isinstance(nest.fold.terms[0], Apply)
    *others, last = nest.variables
    left, right = sorted(nest.fold.terms[0].operands, key=lambda factor: last in factor.free)
    rows = volume([each for each in others if each not in right.free])
    if last in left.free or rows * (round_up(last.extent, width) / last.extent - 1) < _PACKING_CYCLES * 2 * width:
        return nest
    joined, offsets = [last], [store.offset for store in nest.stores]
    while others and others[-1] not in left.free and in_step(others[-1], joined[0], offsets):
        joined.insert(0, others.pop())
    if len(joined) == 1:
        return nest
    columns = Var(volume(joined))
    position = unflatten(Index.of(columns), extents(joined))
    return nest.rebound(dict(zip(joined, position, strict=True)), [*others, columns])


def _fills_tiles(product: Product) -> bool:
    rows, columns = volume(product.rows), product.columns.extent
    if rows < _FEWEST_ROWS and not product.right_is_far:
        return False
    return columns >= _FEWEST_COLUMNS and rows * columns * volume(product.terms) >= _FEWEST_PRODUCTS
