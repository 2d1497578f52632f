"""Writes the loops of a product, from the outermost in."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from pyxla.loops import arithmetic
from pyxla.loops.index import Index, Lane, Var, extents, flatten, unflatten, volume
from pyxla.loops.nest import Nest
from pyxla.loops.scalar import Array, Const, Indexed, Load, Local, Scalar, Substitution, walk, within
from pyxla.loops.statements import Assign, Body, For, Statement, Store, Switch, Write
from pyxla_cpu.codegen.gathers import BLOCK_SIDE
from pyxla_cpu.schedule.costs import size, transposed_along
from pyxla_cpu.schedule.general import CHUNKS, Lowered, write_nest
from pyxla_cpu.schedule.loops import Loops, Point, Span, Steps
from pyxla_cpu.schedule.matmul.blocking import Blocking, choose_blocking
from pyxla_cpu.schedule.matmul.recognition import Product
from pyxla_cpu.schedule.normalize import in_step
from pyxla_cpu.schedule.scratch import Scratch
from pyxla_cpu.targets import Target

_FEW_TERMS = 256
_SHORT_EPILOGUE = 5  # statements
_SHORTEST_TIGHT_LOOP = 8


def lower_product(
    product: Product, target: Target, scratch: Scratch, threads: int = 1, steps: Steps | None = None
) -> Lowered:
    """`steps` is the range of tiles that a thread is to run."""
    blocking = choose_blocking(product, target, threads)
    lowering = _Lowering(product, blocking, scratch)
    groups = lowering.group.extent
    # Every chunk that starts inside a group packs its panels again.
    chunks = max(min(groups // threads, CHUNKS), 1) if blocking.packs else CHUNKS
    return Lowered(lowering.write(steps), groups * blocking.group_tiles if steps else 1, chunks)


def _finishes_in_registers(product: Product, blocking: Blocking) -> bool:
    """With few terms, the way through scratch is a good part of the work, and a short epilogue is written out."""
    nest, tile, columns = product.nest, blocking.tile, product.columns
    if blocking.terms.are_several or volume(product.terms) > _FEW_TERMS or columns.extent % blocking.panel_columns:
        return False
    if size(nest.outer) + len(nest.stores) > _SHORT_EPILOGUE:
        return False
    loads = [each for each in nest.outer if isinstance(each, Load)]
    if any(each.index.stride(columns) not in (0, 1) for each in loads):
        return False
    # A tile that moves back does some rows again, and must not read what it may have overwritten.
    return tile.run % tile.rows == 0 or not any(each.free.issuperset(nest.variables) for each in loads)


class _Lowering:
    def __init__(self, product: Product, blocking: Blocking, scratch: Scratch) -> None:
        self.product, self.blocking, self.terms = product, blocking, blocking.terms
        tile, kind = blocking.tile, product.left.type

        # One loop runs over the batch, the blocks of columns and the groups of tiles.
        sizes = [*extents(product.batch), blocking.blocks, blocking.groups]
        self.group = Var(volume(product.batch) * blocking.blocks * blocking.groups)
        *batch, self.block, group_in_block = unflatten(Index.of(self.group), sizes)
        self.outer: Point = dict(zip(product.batch, batch, strict=True)) | self.terms.point
        self.first_column = self.block * blocking.block_columns
        self.first_tile = group_in_block * blocking.group_tiles

        self.tile_in_group = Var(blocking.group_tiles)
        number = self.first_tile + Index.of(self.tile_in_group)
        wanted = number % tile.in_run * tile.rows
        moved = wanted.clamp(0, tile.run - tile.rows)
        self.first_row = number // tile.in_run * tile.run + moved
        self.repeated_rows = wanted - moved  # which the tile before has done

        self.sums: Array | None = None
        self.packed: Array | None = None
        if not _finishes_in_registers(product, blocking):
            waiting_tiles = blocking.group_tiles if self.terms.are_several else 1
            self.sums = scratch.take(Array("sums", kind, waiting_tiles * tile.rows * blocking.block_columns))
        if blocking.packs:
            self.packed = scratch.take(Array("packed", kind, volume(self.terms.variables) * blocking.block_columns))
        self.strip: Array | None = None
        if length := blocking.strip_rows:
            self.strip = scratch.take(Array("strip", kind, volume(self.terms.variables) * length))
            self.first_in_strip = (number * tile.rows // length * length).clamp(0, tile.run - length)
            self.tile_in_strip = number % (length // tile.rows)

    def write(self, steps: Steps | None) -> Body:
        count = self.blocking.group_tiles
        first_group = last_group = None
        start, stop = Index(), (Index(self.blocking.tiles) - self.first_tile).clamp(0, count)
        if steps:
            first_group, last_group = steps.begin // count, (steps.end + (count - 1)) // count
            done = Index.of(self.group) * count
            start = (steps.begin - done).clamp(0, count)
            stop -= (stop - (steps.end - done)).clamp(0, count)  # the lesser of the two
        each_tile = [*self._fill_strip(start), self._sum_panels(), *self._finish_rows()]
        tiles = For(self.tile_in_group, each_tile, start, stop)
        return [For(self.group, [For(self.terms.number, [*self._pack(), tiles])], first_group, last_group)]

    def _pack(self) -> Body:
        if self.packed is None:
            return []
        blocking, columns = self.blocking, self.product.columns
        panel = Index.of(columns) // blocking.panel_columns - self.block * blocking.block_panels
        offset = self._packed_offset(panel, Index.of(columns) % blocking.panel_columns)
        right = Substitution(self.outer).scalar(self.product.right)
        stores = (Store(self.packed, offset, right),)
        across = transposed_along(walk([right]), columns, self.terms.variables)
        if across and self.terms.length.is_constant:
            return self._over_columns(Nest((columns, *self.terms.variables), stores), {across: BLOCK_SIDE})
        return self._over_terms(self._over_columns(Nest((columns,), stores), {columns: blocking.tile.vectors}))

    def _fill_strip(self, start: Index) -> Body:
        """The first of the tiles that share a strip copies it. So does the tile at `start`, where a thread begins."""
        if self.strip is None:
            return []
        product, row = self.product, Var(self.blocking.strip_rows)
        left = Substitution(self.outer | {product.rows[0]: self.first_in_strip + Index.of(row)}).scalar(product.left)
        nest = Nest((row,), (Store(self.strip, self._strip_offset(Index.of(row)), left),))
        copy = write_nest(nest, Loops([row], row, product.width, product.width, unrolled={row}))
        firsts = [within(each, 1) for each in (self.tile_in_strip, Index.of(self.tile_in_group) - start)]
        return [Switch(arithmetic.apply("or", *firsts), [self._over_terms(copy), []])]

    def _sum_panels(self) -> Statement:
        """For each panel of the block: the tile's sums over this block of terms, and their stores."""
        product, blocking, zero = self.product, self.blocking, Const(self.product.left.type, 0)
        panel, lane = Var(blocking.block_panels), Index.of(Lane(product.width, product.width))
        in_panel = [lane + number * product.width for number in range(blocking.tile.vectors)]
        columns = [Index.of(panel) * blocking.panel_columns + each for each in in_panel]  # in the block
        if self.packed:
            rights: list[Scalar] = [Load(self.packed, self._packed_offset(Index.of(panel), each)) for each in in_panel]
        else:
            start = self.first_column + Index.of(panel) * blocking.panel_columns
            if product.columns.extent % blocking.panel_columns:
                start = start.clamp(0, product.columns.extent - blocking.panel_columns)
            points = [self.outer | {product.columns: start + each} for each in in_panel]
            rights = [Substitution(point).scalar(product.right) for point in points]

        sums: list[tuple[Local, Scalar]] = []
        stores: list[Store] = []
        for row in map(Index, range(blocking.tile.rows)):
            point = self._row(row)
            if self.strip:
                left: Scalar = Load(self.strip, self._strip_offset(self.first_row + row - self.first_in_strip))
            else:
                left = Substitution(point).scalar(product.left)
            for column, right in zip(columns, rights, strict=True):
                total = Local(zero.type, product.width)
                sums.append((total, arithmetic.apply("add", total, arithmetic.apply("multiply", left, right))))
                if self.sums:
                    stores.append(Store(self.sums, self._sum_offset(row, column), total))
                else:
                    stores += self._epilogue(point | self._column(column), total)

        body = [Assign([(total, zero) for total, _ in sums]), *self._sum_terms(sums), self._save(stores)]
        panels_left = Index(blocking.panels) - self.block * blocking.block_panels
        return For(panel, body, stop=panels_left.clamp(0, blocking.block_panels))

    def _sum_terms(self, sums: Sequence[tuple[Local, Scalar]]) -> Body:
        """Packing lines up the terms of the right operand. If the left one's are in line too, one loop will do."""
        variables = self.terms.variables
        indexed = [each for each in walk(value for _, value in sums) if isinstance(each, Indexed)]
        indices = [index for each in indexed for index in each.index.nested()]
        if len(variables) == 1 or not all(in_step(outer, inner, indices) for outer, inner in pairwise(variables)):
            return self._over_terms([Assign(sums)], is_tight=True)
        term = Var(volume(variables))
        change = Substitution({**dict.fromkeys(variables, Index()), variables[-1]: Index.of(term)})
        step = Assign([(total, change.scalar(value)) for total, value in sums])
        return [For(term, [step], stop=self.terms.length * volume(variables[1:]), is_tight=True)]

    def _save(self, stores: Sequence[Store]) -> Statement:
        """The first block of terms stores its sums, and the others add theirs."""
        if not self.terms.are_several:
            return Write(stores)
        added = [Store(array, at, arithmetic.apply("add", Load(array, at), total)) for array, at, total in stores]
        return Switch(self._is_term_block(0), [[Write(stores)], [Write(added)]])

    def _finish_rows(self) -> Body:
        """After the last block of terms: the epilogue of sums that went through scratch."""
        if self.sums is None:
            return []
        row, columns = Var(self.blocking.tile.rows), self.product.columns
        in_block = Index.of(columns) - self.first_column
        if not self.packed and (moved := -columns.extent % self.blocking.panel_columns):
            # The last panel moved back, so its own columns lie that much further on among the sums.
            in_block += Index.of(columns) // (columns.extent + moved - self.blocking.panel_columns) * moved
        total = Load(self.sums, self._sum_offset(Index.of(row), in_block))
        stores = self._epilogue(self._row(Index.of(row)), total)
        rows = For(row, self._over_columns(Nest((columns,), stores), {}), start=self.repeated_rows)
        return [Switch(self._is_term_block(self.terms.number.extent - 1), [[rows], []])]

    def _epilogue(self, point: Point, total: Scalar) -> tuple[Store, ...]:
        nest = self.product.nest
        assert nest.fold
        change = Substitution({**point, nest.fold.results[0]: total})
        return tuple(store.replaced(change) for store in nest.stores)

    # Loops

    def _over_terms(self, body: Body, is_tight: bool = False) -> Body:
        """The loops over one block of terms. Only the innermost can be tight."""
        variables = self.terms.variables
        for variable in reversed(variables):
            stop = self.terms.length if variable is variables[0] else None
            is_innermost = variable is variables[-1]
            tight = is_tight and is_innermost and variable.extent >= _SHORTEST_TIGHT_LOOP
            body = [For(variable, body, stop=stop, is_tight=tight)]
        return body

    def _over_columns(self, nest: Nest, copies: dict[Var, int]) -> Body:
        """The nest's loops, the first of which runs over this block's columns."""
        columns, width = self.product.columns, self.product.width
        steps = self.blocking.block_columns // width // copies.get(columns, 1)
        span = Span(columns, Steps(self.block * steps, self.block * steps + steps))
        return write_nest(nest, Loops(nest.variables, columns, width, width, copies, span=span))

    # Positions

    def _is_term_block(self, number: int) -> Scalar:
        return within(Index.of(self.terms.number) - number, 1)

    def _row(self, in_tile: Index) -> Point:
        position = unflatten(self.first_row + in_tile, extents(self.product.rows))
        return self.outer | dict(zip(self.product.rows, position, strict=True))

    def _column(self, in_block: Index) -> Point:
        return {self.product.columns: self.first_column + in_block}

    def _packed_offset(self, panel: Index, column: Index) -> Index:
        sizes = [self.blocking.block_panels, *extents(self.terms.variables), self.blocking.panel_columns]
        return flatten([panel, *map(Index.of, self.terms.variables), column], sizes)

    def _strip_offset(self, row: Index) -> Index:
        variables = self.terms.variables
        return flatten([*map(Index.of, variables), row], [*extents(variables), self.blocking.strip_rows])

    def _sum_offset(self, row: Index, column: Index) -> Index:
        waiting = Index.of(self.tile_in_group) if self.terms.are_several else Index()
        return (waiting * self.blocking.tile.rows + row) * self.blocking.block_columns + column
