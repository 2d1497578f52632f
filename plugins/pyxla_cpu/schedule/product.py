"""Lowers a nest that is a matrix product, whichever dot or convolution it came from.

The fold's term is `left * right`. The nest's last variable, the columns, is in `right` alone; the rows are the
variables in `left` alone; the others are a batch. Then:

    for each batch, block of columns, and group of tiles:       <- threads share these, tile by tile
        for each block of terms:
            pack `right` into panels, a few vectors wide        <- absorbs transposes and cheap producers
            for each tile of a few rows:
                for each panel: the tile's sums, in registers   <- `left` is broadcast straight from memory
                after the last terms: the nest's stores         <- the epilogue, while the tile is in cache
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from pyxla.loops import arithmetic, rules
from pyxla.loops.index import Index, Lane, Var, flatten, unflatten
from pyxla.loops.nest import Nest
from pyxla.loops.scalar import (
    Apply,
    Array,
    Const,
    Indexed,
    Load,
    Local,
    Scalar,
    Substitution,
    walk,
    within,
)
from pyxla.loops.statements import Assign, Body, For, Statement, Store, Switch, Write
from pyxla_cpu.schedule.choice import size, transposed_along
from pyxla_cpu.schedule.general import Lowered, write_nest
from pyxla_cpu.schedule.loops import Loops, Point, Span
from pyxla_cpu.schedule.normalize import in_step
from pyxla_cpu.schedule.scratch import Scratch
from pyxla_cpu.target import Target

_FEWEST_PRODUCTS = 2048
_PACKED_VECTORS = 7168
_FEW_TERMS = 256
_WIDEST_BLOCK = 1024  # columns; the sums of a tile across them should stay in the first-level cache
_FAR_BYTES = 2 << 20
_STREAMS = 16  # runs of memory that a processor can follow at once


@dataclass(frozen=True)
class Product:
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
        return _count([*self.nest.variables, *self.terms]) / self.width


def as_product(nest: Nest, target: Target) -> Product | None:
    """The nest as a matrix product, if it is one with enough rows and columns to fill tiles."""
    fold = nest.fold
    if not fold or fold.combine is not rules.add or not nest.variables:
        return None
    assert isinstance(fold.terms[0], Apply)
    columns = nest.variables[-1]
    left, right = sorted(fold.terms[0].operands, key=lambda factor: columns in factor.free)
    rows = [each for each in nest.variables if each in left.free and each not in right.free]
    width = target.lanes(left.type.byte_width)
    while width > 4 and width >= 2 * columns.extent:
        width //= 2
    if (
        columns in left.free
        or (_count(rows) < 4 and not _is_far(right, columns))
        or 2 * columns.extent <= width
        or columns.extent < 3
    ):
        return None
    if _count([*rows, columns, *fold.variables]) < _FEWEST_PRODUCTS:
        return None
    batch = [each for each in nest.variables[:-1] if each not in rows]
    # Packing can put the right operand's terms in any order, so the left one's decides.
    strides = [each.index.terms for each in walk([left]) if isinstance(each, Load)]
    terms = sorted(fold.variables, key=lambda term: -max((abs(each.get(term, 0)) for each in strides), default=0))
    return Product(nest, left, right, batch, rows, columns, terms, width)


def _is_far(right: Scalar, columns: Var) -> bool:
    """Whether the right operand is long rows of an array that no cache near the core holds."""
    if not isinstance(right, Load) or right.index.stride(columns) != 1 or columns.extent < 256:
        return False
    return (right.index.high - right.index.low) * right.type.byte_width >= _FAR_BYTES


@dataclass(frozen=True)
class _Tile:
    """`rows` by `vectors` running totals. Tiles cover each `run` of rows apart; its last tile moves back to fit."""

    rows: int
    vectors: int
    run: int


def _choose_tile(product: Product, target: Target) -> _Tile:
    rows, terms, vectors = _count(product.rows), _count(product.terms), -(-product.columns.extent // product.width)

    last_run = _count(product.rows[-1:])

    def cycles(tile: _Tile) -> float:
        # Two multiply-adds a cycle, and about three instructions of any kind.
        products = tile.rows * tile.vectors
        step = max(products / 2, (products + tile.rows + tile.vectors + 3) / 3, 4)
        finding_rows = 0 if tile.run == last_run else 6 * tile.rows + terms * 0.2
        tiles = rows // tile.run * -(-tile.run // tile.rows)
        return tiles * (-(-vectors // tile.vectors) * (terms * step + 12) + finding_rows)

    tiles = [
        _Tile(height, across, run)
        for across in (2, 4, 3, 1)
        for run in dict.fromkeys((last_run, rows))
        for height in range(min((target.registers - across - 1) // across, 8, run), 0, -1)
    ]
    return min(tiles, key=cycles)


class _Lowering:
    def __init__(self, product: Product, target: Target, scratch: Scratch, threads: int) -> None:
        self.product, self.tile = product, _choose_tile(product, target)
        tile, kind = self.tile, product.left.type
        self.panel = tile.vectors * product.width
        self.tiles_in_run = -(-tile.run // tile.rows)
        self.tiles = _count(product.rows) // tile.run * self.tiles_in_run
        self.panels = -(-product.columns.extent // self.panel)

        # A block of packed panels should stay in the second-level cache, which is larger where vectors are wider.
        room = max(target.vector_bytes, 1) * _PACKED_VECTORS // kind.byte_width
        # With a single panel to a block, each row of the left operand would come from afar for little work.
        whole = _count(product.terms) * self.panel * min(self.panels, 2) <= room
        # With few rows, time goes to reading the right operand, which is quickest a few whole rows at a time.
        streams = self.tiles <= 2 and _is_far(product.right, product.columns)
        self._block_terms(_STREAMS if streams else room // self.panel // (1 if whole else min(self.panels, 6)))
        widest = min(room // _count(self.terms), room if streams else _WIDEST_BLOCK)
        blocks = -(-self.panels // max(widest // self.panel, 1))
        if threads > 1 and _count(product.batch) < threads and self.tiles < 16 * self.panels:
            blocks = min(-(-blocks // threads) * threads, self.panels)  # so that no two threads pack the same
        self.block_panels = -(-self.panels // blocks)
        self.blocks = -(-self.panels // self.block_panels)
        self.block_columns = self.block_panels * self.panel

        # Between blocks of terms, the sums of a whole group of tiles wait in scratch.
        self.group_tiles = self.tiles
        if self.term_blocks.extent > 1:
            self.group_tiles = min(max(room // (tile.rows * self.block_columns), 1), self.tiles)
        waiting = self.group_tiles if self.term_blocks.extent > 1 else 1
        self.sums = scratch.take(Array("sums", kind, waiting * tile.rows * self.block_columns))
        self.packed = (
            scratch.take(Array("packed", kind, _count(self.terms) * self.block_columns)) if self._packs() else None
        )

        self.groups = Var(_count(product.batch) * self.blocks * -(-self.tiles // self.group_tiles))
        extents = [*(each.extent for each in product.batch), self.blocks, -(-self.tiles // self.group_tiles)]
        *batch, self.block, group = unflatten(Index.of(self.groups), extents)
        self.outer: Point = dict(zip(product.batch, batch, strict=True)) | self.term_point
        self.first_tile = group * self.group_tiles
        self.tile_number = Var(self.group_tiles)

    def _block_terms(self, most: int) -> None:
        """Cut the terms into blocks of at most `most`: the inner variables whole, and one variable in pieces."""
        variables = self.product.terms
        cut = next(i for i in range(len(variables)) if _count(variables[i + 1 :]) <= max(most, 1))
        extent, inner = variables[cut].extent, variables[cut + 1 :]
        pieces = -(-extent // max(most // _count(inner), 1))
        pieces = next((count for count in range(pieces, 2 * pieces) if extent % count == 0), pieces)
        piece = Var(-(-extent // pieces))
        pieces = -(-extent // piece.extent)
        self.term_blocks = Var(_count(variables[:cut]) * pieces)
        *outer, number = unflatten(Index.of(self.term_blocks), [*(each.extent for each in variables[:cut]), pieces])
        self.terms = [piece, *inner]
        left_over = number * -piece.extent + extent
        self.piece_length = left_over.clamp(0, piece.extent) if extent % piece.extent else Index(piece.extent)
        self.term_point = dict(
            zip(variables[: cut + 1], [*outer, number * piece.extent + Index.of(piece)], strict=True)
        )

    def _packs(self) -> bool:
        """Packing pays unless the panels lie in memory nearly so already, or are used only a few times."""
        right, columns = self.product.right, self.product.columns
        if not isinstance(right, Load) or right.index.stride(columns) != 1 or columns.extent % self.panel:
            return True
        compact = abs(right.index.stride(self.product.terms[-1]) or 0) <= 4 * self.panel
        return self.tiles > (9 if compact else 4)  # even a compact one is seldom aligned to cache lines

    def write(self, steps: tuple[Index, Index] | None) -> Body:
        first, last, start, stop = None, None, Index(), (self.first_tile * -1 + self.tiles).clamp(0, self.group_tiles)
        if steps:
            (begin, end), done = steps, Index.of(self.groups) * self.group_tiles
            first, last = begin // self.group_tiles, (end + (self.group_tiles - 1)) // self.group_tiles
            start = (begin - done).clamp(0, self.group_tiles)
            stop -= (stop - (end - done)).clamp(0, self.group_tiles)  # the lesser of the two
        is_last = within(Index.of(self.term_blocks) - (self.term_blocks.extent - 1), 1)
        finish = [] if self._finishes_in_registers else [Switch(is_last, [[self._finish_rows()], []])]
        tiles = For(self.tile_number, [self._sum_panels(), *finish], start, stop)
        return [For(self.groups, [For(self.term_blocks, [*self._pack(), tiles])], first, last)]

    def _over_terms(self, body: Body, is_tight: bool = False) -> Body:
        for variable in reversed(self.terms):
            stop = self.piece_length if variable is self.terms[0] else None
            body, is_tight = [For(variable, body, stop=stop, is_tight=is_tight and variable.extent >= 8)], False
        return body

    def _over_columns(self, nest: Nest, copies: dict[Var, int]) -> list[Statement]:
        """The nest's loops, the first of which runs over this block's columns."""
        columns, width = self.product.columns, self.product.width
        steps = self.block_columns // width // copies.get(columns, 1)
        span = Span(columns, self.block * steps, self.block * steps + steps)
        return write_nest(nest, Loops(nest.variables, columns, width, width, copies, span=span))

    def _packed_offset(self, panel: Index, column: Index) -> Index:
        extents = [self.block_panels, *(each.extent for each in self.terms), self.panel]
        return flatten([panel, *map(Index.of, self.terms), column], extents)

    def _pack(self) -> Body:
        if self.packed is None:
            return []
        columns, column = self.product.columns, Index.of(self.product.columns)
        offset = self._packed_offset(column // self.panel - self.block * self.block_panels, column % self.panel)
        right = Substitution(self.outer).scalar(self.product.right)
        stores = (Store(self.packed, offset, right),)
        if not self.piece_length.terms and (across := transposed_along(walk([right]), columns, self.terms)):
            return self._over_columns(Nest((columns, *self.terms), stores), {across: 4})
        return self._over_terms(self._over_columns(Nest((columns,), stores), {columns: self.tile.vectors}))

    @cached_property
    def _first_row(self) -> tuple[Index, Index]:
        """The tile's first row, and how many of its rows the tile before has done."""
        number, tile = self.first_tile + Index.of(self.tile_number), self.tile
        wanted = number % self.tiles_in_run * tile.rows
        moved = wanted.clamp(0, tile.run - tile.rows)
        return number // self.tiles_in_run * tile.run + moved, wanted - moved

    def _row(self, row: Index) -> Point:
        position = unflatten(self._first_row[0] + row, [each.extent for each in self.product.rows])
        return self.outer | dict(zip(self.product.rows, position, strict=True))

    def _sum_offset(self, row: Index, column: Index) -> Index:
        waiting = Index.of(self.tile_number) if self.term_blocks.extent > 1 else Index()
        return (waiting * self.tile.rows + row) * self.block_columns + column

    @cached_property
    def _finishes_in_registers(self) -> bool:
        """With few terms, the way through scratch is a good part of the work, and a short epilogue is written out."""
        nest, tile = self.product.nest, self.tile
        if self.term_blocks.extent > 1 or _count(self.terms) > _FEW_TERMS or self.product.columns.extent % self.panel:
            return False
        loads = [each for each in nest.outer if isinstance(each, Load)]
        if size(nest.outer) + len(nest.stores) > 5 or any(
            x.index.stride(self.product.columns) not in (0, 1) for x in loads
        ):
            return False
        # A tile that moves back does some rows again, and must not read what it may have overwritten.
        return tile.run % tile.rows == 0 or not any({*nest.variables} <= each.free for each in loads)

    def _sum_panels(self) -> Statement:
        product, panel, zero = self.product, Var(self.block_panels), Const(self.sums.type, 0)
        lane = Index.of(Lane(product.width, product.width))
        columns = [lane + number * product.width for number in range(self.tile.vectors)]
        first_column = Index.of(panel) * self.panel
        start = self.block * self.block_columns + first_column
        if self.packed:
            rights: list[Scalar] = [Load(self.packed, self._packed_offset(Index.of(panel), each)) for each in columns]
        else:
            rights = [Substitution(self.outer | {product.columns: start + c}).scalar(product.right) for c in columns]
        totals, steps, stores = [], [], list[Store]()
        for row in map(Index, range(self.tile.rows)):
            point = self._row(row)
            left = Substitution(point).scalar(product.left)
            for column, right in zip(columns, rights, strict=True):
                totals.append(total := Local(zero.type, product.width))
                steps.append((total, arithmetic.apply("add", total, arithmetic.apply("multiply", left, right))))
                if self._finishes_in_registers:
                    stores += self._epilogue(point | {product.columns: start + column}, total)
                else:
                    stores.append(Store(self.sums, self._sum_offset(row, first_column + column), total))
        save: Statement = Write(stores)
        if self.term_blocks.extent > 1:
            added = [s._replace(value=arithmetic.apply("add", Load(s.array, s.offset), s.value)) for s in stores]
            save = Switch(within(Index.of(self.term_blocks), 1), [[save], [Write(added)]])
        body = [Assign([(total, zero) for total in totals]), *self._sum_terms(steps), save]
        return For(panel, body, stop=(self.block * -self.block_panels + self.panels).clamp(0, self.block_panels))

    def _sum_terms(self, steps: Sequence[tuple[Local, Scalar]]) -> Body:
        """Packing lines up the terms of the right operand. If the left one's are in line too, one loop will do."""
        indices = [
            x for each in walk(step for _, step in steps) if isinstance(each, Indexed) for x in each.index.nested()
        ]
        if len(self.terms) == 1 or not all(in_step(*pair, indices) for pair in pairwise(self.terms)):
            return self._over_terms([Assign(steps)], is_tight=True)
        term = Var(_count(self.terms))
        change = Substitution({**dict.fromkeys(self.terms, Index()), self.terms[-1]: Index.of(term)})
        step = Assign([(total, change.scalar(value)) for total, value in steps])
        return [For(term, [step], stop=self.piece_length * _count(self.terms[1:]), is_tight=True)]

    def _epilogue(self, point: Point, total: Scalar) -> tuple[Store, ...]:
        nest = self.product.nest
        assert nest.fold
        change = Substitution({**point, nest.fold.results[0]: total})
        return tuple(store.replaced(change) for store in nest.stores)

    def _finish_rows(self) -> Statement:
        product, row = self.product, Var(self.tile.rows)
        column = Index.of(product.columns) - self.block * self.block_columns
        stores = self._epilogue(self._row(Index.of(row)), Load(self.sums, self._sum_offset(Index.of(row), column)))
        return For(row, self._over_columns(Nest((product.columns,), stores), {}), start=self._first_row[1])


def lower_product(
    product: Product, target: Target, scratch: Scratch, threads: int = 1, steps: tuple[Index, Index] | None = None
) -> Lowered:
    """`steps` is the range of tiles that a thread is to run."""
    lowering = _Lowering(product, target, scratch, threads)
    groups = lowering.groups.extent
    chunks = max(min(groups // threads, 4), 1) if lowering.packed else 4
    return Lowered(lowering.write(steps), groups * lowering.group_tiles if steps else 1, chunks)


def _count(variables: Sequence[Var]) -> int:
    return math.prod(each.extent for each in variables)
