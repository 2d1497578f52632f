"""Writes the loops of a matmul, from the outermost in."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from pyxla import ElementType
from pyxla.provisional import (
    Apply,
    Array,
    Assign,
    Body,
    Const,
    For,
    Hint,
    Index,
    Indexed,
    Lane,
    Load,
    Local,
    Nest,
    Number,
    Scalar,
    Statement,
    Store,
    Substitution,
    Switch,
    Var,
    Write,
    arithmetic,
    extents,
    flatten,
    select,
    storage_type,
    unflatten,
    volume,
    walk,
    within,
)
from pyxla_cpu.codegen.gathers import BLOCK_SIDE
from pyxla_cpu.schedule.costs import size, transposed_along
from pyxla_cpu.schedule.general import CHUNKS, Lowered, write_nest
from pyxla_cpu.schedule.loops import Loops, Point, Span, Steps
from pyxla_cpu.schedule.matmul.blocking import Blocking, choose_blocking
from pyxla_cpu.schedule.matmul.prefetch import fetch_next_block
from pyxla_cpu.schedule.matmul.recognition import Matmul, kept_where
from pyxla_cpu.schedule.matmul.routines import Routines, table
from pyxla_cpu.schedule.matmul.words import WORD
from pyxla_cpu.schedule.normalize import in_step
from pyxla_cpu.schedule.scratch import Scratch
from pyxla_cpu.targets import Target

_FEW_TERMS = 256
_TERMS_FOR_A_CALL = 32  # with fewer, calling a routine for a tile is a good part of the work
_MANY_TILES = 32
_SHORT_EPILOGUE = 5  # statements
_UNROLL_FACTOR = 4  # of a long matmul's microkernel: its counting tells where two threads share a core


def lower_matmul(
    matmul: Matmul, target: Target, scratch: Scratch, threads: int, steps: Steps | None, is_tailored: bool
) -> Lowered:
    """`steps` is the range of tiles that a thread is to run. See `Effort.TAILORED` for the last."""
    blocking = choose_blocking(matmul, target, threads)
    lowering = _Lowering(matmul, blocking, scratch, target, is_tailored)
    groups = lowering.group.extent
    # A mask makes chunks uneven, and in a long matmul so does a core that something else slows down.
    most = 4 * CHUNKS if lowering.kept_where or matmul.cost >= target.long_matmul_cost else CHUNKS
    # Every chunk that starts inside a group packs or fetches its panels again.
    chunks = max(min(groups // threads, most), 1) if blocking.packs or blocking.streams else most
    return Lowered(lowering.write(steps), groups * blocking.group_tiles if steps else 1, chunks)


def _finishes_in_registers(matmul: Matmul, blocking: Blocking, target: Target) -> bool:
    """With few terms, the way through scratch is a good part of the work, and a short epilogue is written out."""
    nest, tile, columns = matmul.nest, blocking.tile, matmul.columns
    if blocking.k.are_several or volume(matmul.k) > _FEW_TERMS or columns.extent % blocking.panel_columns:
        return False
    is_expensive = any(isinstance(each, Apply) and target.cost(each.function) > 1 for each in nest.outer)
    if is_expensive or size(nest.outer) + len(nest.stores) > _SHORT_EPILOGUE:
        return False
    loads = [each for each in nest.outer if isinstance(each, Load)]
    if any(each.index.stride(columns) not in (0, 1) for each in loads):
        return False
    # A tile that moves back does some rows again, and must not read what it may have overwritten.
    return tile.run % tile.rows == 0 or not any(each.free.issuperset(nest.variables) for each in loads)


def _lies_in_words(matmul: Matmul) -> bool:
    """Whether the left operand's words can be read where they are."""
    lhs, last = matmul.lhs, matmul.k[-1]
    return isinstance(lhs, Load) and lhs.index.stride(last) == 1 and last.extent % matmul.depth == 0


def _hints(loads: Sequence[Load]) -> Body:
    return [Hint(loads=loads)] if loads else []


class _Lowering:
    def __init__(self, matmul: Matmul, blocking: Blocking, scratch: Scratch, target: Target, is_tailored: bool) -> None:
        self.matmul, self.blocking, self.k, self.target = matmul, blocking, blocking.k, target
        tile, dtype = blocking.tile, matmul.accumulator
        self.held = WORD if matmul.words else dtype  # in the microkernel's registers
        self.lhs = arithmetic.widen(matmul.lhs, matmul.lhs_type, dtype)
        self.rhs = arithmetic.widen(matmul.rhs, matmul.rhs_type, dtype)

        # One loop runs over the batch, the blocks of columns and the groups of tiles.
        sizes = [*extents(matmul.batch), blocking.blocks, blocking.groups]
        self.group = Var(volume(matmul.batch) * blocking.blocks * blocking.groups)
        *batch, self.block, group_in_block = unflatten(Index.of(self.group), sizes)
        self.outer: Point = dict(zip(matmul.batch, batch, strict=True)) | self.k.point
        self.first_column = self.block * blocking.block_columns
        self.first_tile = group_in_block * blocking.group_tiles

        self.tile_in_group = Var(blocking.group_tiles)
        number = self.first_tile + Index.of(self.tile_in_group)
        wanted = number % tile.in_run * tile.rows
        moved = wanted.clamp(0, tile.run - tile.rows)
        self.first_row = number // tile.in_run * tile.run + moved
        self.repeated_rows = wanted - moved  # which the tile before has done

        self.kept_where = kept_where(matmul) if len(matmul.rows) == 1 and blocking.packs else None
        self.packed: Array | None = None
        if blocking.packs:
            self.packed = scratch.take(Array("packed", self.held, volume(self.k.variables) * blocking.block_columns))
        self.strip: Array | None = None
        if length := blocking.strip_rows:
            self.strip = scratch.take(Array("strip", dtype, volume(self.k.variables) * length))
            self.first_in_strip = (number * tile.rows // length * length).clamp(0, tile.run - length)
            self.tile_in_strip = number % (length // tile.rows)
        self.widened: Array | None = None
        term = matmul.words.lhs_type if matmul.words else dtype
        if not self.strip and (matmul.lhs_type is not term or (matmul.words and not _lies_in_words(matmul))):
            terms = tile.rows * volume(self.k.variables) * matmul.depth
            self.widened = scratch.take(Array("widened", storage_type(term), terms))

        self.panel, self.row, self.scratch = Var(blocking.block_panels), Var(tile.rows), scratch
        self.panels = (Index(blocking.panels) - self.block * blocking.block_panels).clamp(0, blocking.block_panels)
        self.panel_start = Index.of(self.panel) * blocking.panel_columns  # in the block
        corner = self.outer | self._column(Index())
        self.ahead = fetch_next_block(matmul, blocking, corner, number, Index.of(self.panel), target)
        self.routines = Routines(target, dtype, matmul.width, tile.vectors, self.k, self.row)
        in_registers = _finishes_in_registers(matmul, blocking, target)
        is_many_short = volume(matmul.k) <= _TERMS_FOR_A_CALL and blocking.tiles * blocking.panels >= _MANY_TILES
        self.operands = None if is_tailored and in_registers and is_many_short else self._operands_for_routine()
        self.accumulators: Array | None = None
        if not (self._plain_result() if self.operands else in_registers):
            waiting_rows = tile.rows * (blocking.group_tiles if self.k.are_several else 1)
            self.accumulators = scratch.take(Array("accumulators", dtype, waiting_rows * blocking.block_columns))

    def write(self, steps: Steps | None) -> Body:
        count = self.blocking.group_tiles
        first_group = last_group = None
        start, stop = Index(), (Index(self.blocking.tiles) - self.first_tile).clamp(0, count)
        if steps:
            if self.group.extent > 1:
                first_group, last_group = steps.begin // count, (steps.end + (count - 1)) // count
            done = Index.of(self.group) * count
            start = (steps.begin - done).clamp(0, count)
            stop -= (stop - (steps.end - done)).clamp(0, count)  # the lesser of the two
        multiply = self._call_microkernel(*self.operands) if self.operands else [self._microkernels()]
        each_tile = [*self._fill_strip(start), *self._widen_rows(), *self._end_rows(), *multiply, *self._finish_rows()]
        tiles = For(self.tile_in_group, each_tile, start, stop)
        return [For(self.group, [For(self.k.number, [*self._pack(), tiles])], first_group, last_group)]

    def _pack(self) -> Body:
        if self.packed is None:
            return []
        blocking, columns = self.blocking, self.matmul.columns
        panel = Index.of(columns) // blocking.panel_columns - self.block * blocking.block_panels
        offset = self._packed_offset(panel, Index.of(columns) % blocking.panel_columns)
        rhs = self._rhs_word() if self.matmul.words else Substitution(self.outer).scalar(self.rhs)
        count = (Index(columns.extent) - self.first_column).clamp(0, blocking.block_columns)
        if calls := self.routines.pack(self.packed, rhs, columns, self.first_column, count):
            return calls
        stores = (Store(self.packed, offset, rhs),)
        across = transposed_along(walk([rhs]), columns, self.k.variables)
        if across and self.k.length.is_constant:
            return self._over_columns(Nest((columns, *self.k.variables), stores), {across: BLOCK_SIDE})
        return self._over_k(self._over_columns(Nest((columns,), stores), {columns: blocking.tile.vectors}))

    def _rhs_word(self) -> Scalar:
        """Terms beyond the end of K are zero, so it does not matter what integers they meet."""
        words, last, zero = self.matmul.words, self.matmul.k[-1], Const(WORD, 0)
        assert words
        rhs, terms = arithmetic.convert(self.matmul.rhs, WORD), []
        for at in (self.outer[last] + number for number in range(words.depth)):
            if last.extent % words.depth:
                term = Substitution(self.outer | {last: at.clamp(0, last.extent - 1)}).scalar(rhs)
                terms.append(select(within(at, last.extent), term, zero))
            else:
                terms.append(Substitution(self.outer | {last: at}).scalar(rhs))
        return words.join(terms)

    def _fill_strip(self, start: Index) -> Body:
        """The first of the tiles that share a strip copies it. So does the tile at `start`, where a thread begins."""
        if self.strip is None:
            return []
        matmul, row = self.matmul, Var(self.blocking.strip_rows)
        lhs = Substitution(self.outer | {matmul.rows[0]: self.first_in_strip + Index.of(row)}).scalar(self.lhs)
        nest = Nest((row,), (Store(self.strip, self._strip_offset(Index.of(row)), lhs),))
        copy: Body = write_nest(nest, Loops([row], row, matmul.width, matmul.width, unrolled={row}))
        firsts = [within(each, 1) for each in (self.tile_in_strip, Index.of(self.tile_in_group) - start)]
        copy = self._unless_masked(
            self._over_k(copy), self.first_in_strip, row.extent, Index(), self.blocking.block_columns
        )
        return [Switch(arithmetic.apply("or", *firsts), [copy, []])]

    def _widen_rows(self) -> Body:
        """A narrow left operand is widened once for a tile, in vectors, and not at each of its broadcasts."""
        if self.widened is None:
            return []
        matmul, row, variables = self.matmul, Var(self.blocking.tile.rows), list(self.k.variables)
        point, length = self._row(Index.of(row)), self.k.length
        lhs, offset = self.lhs, self._widened_offset(Index.of(row))
        if matmul.words:  # the last variable counts words, and this copy goes by terms
            word, last, depth = variables.pop(), matmul.k[-1], matmul.depth
            term = Var(min(word.extent * depth, last.extent))
            length = length if variables else length * depth
            at_start = Substitution({word: Index()})
            at = at_start.index(point[last]) + Index.of(term)
            point[last] = at.clamp(0, last.extent - 1) if last.extent % depth else at
            lhs, offset = arithmetic.convert(matmul.lhs, self.widened.type), at_start.index(offset) + Index.of(term)
            variables.append(term)
        inner, width = variables[0 if length.is_constant else 1 :], matmul.width * matmul.depth
        nest = Nest((row, *inner), (Store(self.widened, offset, Substitution(point).scalar(lhs)),))
        if not isinstance(matmul.lhs, Load) or matmul.lhs.index.stride(matmul.k[-1]) != 1:
            width = matmul.width
        body = write_nest(nest, Loops(nest.variables, inner[-1] if inner else None, width, width))
        return body if length.is_constant else [For(variables[0], body, stop=length)]

    def _end_rows(self) -> Body:
        """The term of a word that lies beyond K meets a zero. A float must be zero too, or it might be infinite."""
        matmul, (*outer, word) = self.matmul, self.k.variables
        if not (self.widened and matmul.accumulator.is_float and matmul.k[-1].extent % matmul.depth):
            return []
        at_start, row, terms = Substitution({word: Index()}).index, Var(self.row.extent), word.extent * matmul.depth
        end = Index(matmul.k[-1].extent) - at_start(self.outer[matmul.k[-1]])
        offset = at_start(self._widened_offset(Index.of(row))) + end.clamp(0, terms - 1)
        nest = Nest((row, *outer), (Store(self.widened, offset, Const(self.widened.type, 0)),))
        return [Switch(within(end, terms), [write_nest(nest, Loops(nest.variables)), []])]

    def _operands_for_routine(self) -> tuple[Load, Load] | None:
        """A term of a row of the tile, and the first of a row of the panel, if there is a routine to multiply them."""
        lhs, rhs = self._lhs(Index.of(self.row)), self._rhs(0, Index())
        if volume(self.k.variables) < _TERMS_FOR_A_CALL and not self._in_line(*self.ahead):
            return None
        is_one_panel = self.matmul.stored_panel in (0, self.blocking.panel_columns)
        has_routine = is_one_panel and self.routines.has_microkernel(len(self.ahead))
        return (lhs, rhs) if has_routine and self.routines.takes(lhs) and self.routines.takes(rhs) else None

    def _in_line(self, *loads: Load) -> bool:
        """Whether one call can step through these for all the panels."""
        return all(each.index.stride(self.panel) is not None for each in loads)

    def _plain_result(self) -> Load | None:
        """Where a row of the tile's sums goes, if they are stored as they are."""
        matmul, total = self.matmul, Local(self.matmul.accumulator, 1)
        is_ragged = matmul.columns.extent % self.blocking.panel_columns and not self.blocking.moved_columns
        if self.k.are_several or is_ragged or len(matmul.nest.outer) > 1:
            return None
        (array, offset, value), *others = matmul.nest.finished(self._row(Index.of(self.row)), total)
        if others or value is not total or offset.stride(matmul.columns) != 1 or offset.stride(self.row) is None:
            return None
        return Load(array, Substitution({matmul.columns: self._panel_column()}).index(offset))

    def _call_microkernel(self, lhs: Load, rhs: Load) -> Body:
        row, panel, body = self.row, self.panel, list[Statement]()
        waiting = self._accumulator_offset(Index.of(row), self.panel_start)
        out = Load(self.accumulators, waiting) if self.accumulators else self._plain_result()
        assert out
        if (stride := lhs.index.stride(row)) is not None:
            rows = table([number * stride for number in range(row.extent)])
        else:
            rows = Load(self.scratch.take(Array("rows", ElementType.S64, row.extent)), Index())
            start = Substitution(dict.fromkeys(self.k.variables, Index())).index(lhs.index)
            body.append(For(row, [Write([Store(rows.array, Index.of(row), Number(ElementType.S64, start))])]))
            lhs = Load(lhs.array, lhs.index - start)
        if not self.kept_where and self._in_line(rhs, *self.ahead):
            return [*body, self.routines.multiply(out, lhs, rows, rhs, self.ahead, panel, self.panels)]
        call = self.routines.multiply(out, lhs, rows, rhs, self.ahead, Var(1), Index(1))
        return [*body, For(panel, self._unless_tile_masked([call]), stop=self.panels)]

    def _microkernels(self) -> Statement:
        """For each panel of the block: the tile's accumulators over this block of K, and their stores."""
        matmul, blocking, zero = self.matmul, self.blocking, Const(self.held, 0)
        lane, starts = Index.of(Lane(matmul.width, matmul.width)), range(0, blocking.panel_columns, matmul.width)
        columns = [self.panel_start + lane + each for each in starts]
        rhs_vectors = [self._rhs(each, lane) for each in starts]

        accumulators: list[tuple[Local, Scalar]] = []
        stores: list[Store] = []
        for row in map(Index, range(blocking.tile.rows)):
            point, lhs = self._row(row), self._lhs(row)
            for column, rhs in zip(columns, rhs_vectors, strict=True):
                accumulator = Local(zero.type, matmul.width)
                accumulators.append((accumulator, self._multiply_add(accumulator, lhs, rhs)))
                total = matmul.words.total(accumulator, matmul.accumulator) if matmul.words else accumulator
                if self.accumulators:
                    stores.append(Store(self.accumulators, self._accumulator_offset(row, column), total))
                else:
                    stores += matmul.nest.finished(point | self._column(column), total)

        body = [
            Assign([(accumulator, zero) for accumulator, _ in accumulators]),
            *self._unless_tile_masked(self._accumulate(accumulators, self.ahead)),
            self._save(stores),
        ]
        return For(self.panel, body, stop=self.panels)

    def _unless_tile_masked(self, body: Body) -> Body:
        return self._unless_masked(body, self.first_row, self.row.extent, self.panel_start, self.blocking.panel_columns)

    def _unless_masked(self, body: Body, row: Index, rows: int, column: Index, columns: int) -> Body:
        """So many rows and columns from these on need no terms if a triangular mask drops even their best corner."""
        if (gap := self.kept_where) is None:
            return body
        sides = (self.matmul.rows[0], row, rows), (self.matmul.columns, self.first_column + column, columns)
        corner = {variable: first + (count - 1) * ((gap.stride(variable) or 0) > 0) for variable, first, count in sides}
        best = Substitution(self.outer | corner).index(gap)
        return [Switch(within(best, best.high + 1), [body, []])]

    def _lhs(self, row: Index) -> Scalar:
        """What the microkernel broadcasts for a row of its tile."""
        words = self.matmul.words
        if self.strip:
            return Load(self.strip, self._strip_offset(self.first_row + row - self.first_in_strip))
        if self.widened:
            lhs: Scalar = Load(self.widened, self._widened_offset(row))
        else:
            lhs = Substitution(self._row(row)).scalar(self.matmul.lhs)
        return words.starting_at(lhs, words.lhs_type) if words else lhs

    def _rhs(self, in_panel: int, lane: Index) -> Scalar:
        """What the microkernel loads for the vector that starts at that column."""
        matmul = self.matmul
        if self.packed:
            return Load(self.packed, self._packed_offset(Index.of(self.panel), lane + in_panel))
        column = self._panel_column() + in_panel
        if not matmul.words:
            return Substitution(self.outer | {matmul.columns: column + lane}).scalar(self.rhs)
        first = Substitution(self.outer | {matmul.columns: column}).scalar(matmul.rhs)
        return matmul.words.starting_at(first, matmul.words.rhs_type, matmul.width)

    def _multiply_add(self, total: Scalar, lhs: Scalar, rhs: Scalar) -> Scalar:
        if self.matmul.words:
            return self.matmul.words.multiply_add(total, lhs, rhs)
        return arithmetic.apply("add", total, arithmetic.apply("multiply", lhs, rhs))

    def _accumulate(self, accumulators: Sequence[tuple[Local, Scalar]], ahead: Sequence[Load]) -> Body:
        """Packing lines up the terms of the right operand. If the left one's are in line too, one loop will do."""
        variables = self.k.variables
        indexed = [each for each in walk(value for _, value in accumulators) if isinstance(each, Indexed)]
        indices = [index for each in indexed for index in each.index.nested()]
        is_long = self.matmul.cost >= self.target.long_matmul_cost and variables[-1].extent >= 2 * _UNROLL_FACTOR
        unroll_factor = _UNROLL_FACTOR if is_long else 1
        if len(variables) == 1 or not all(in_step(outer, inner, indices) for outer, inner in pairwise(variables)):
            return self._over_k([*_hints(ahead), Assign(accumulators)], unroll_factor)
        term = Var(volume(variables))
        change = Substitution({**dict.fromkeys(variables, Index()), variables[-1]: Index.of(term)})
        step = Assign([(accumulator, change.scalar(value)) for accumulator, value in accumulators])
        hints = _hints([Load(each.array, change.index(each.index)) for each in ahead])
        return [For(term, [*hints, step], stop=self.k.length * volume(variables[1:]), unroll_factor=unroll_factor)]

    def _save(self, stores: Sequence[Store]) -> Statement:
        """The first block of K stores its accumulators, and the others add theirs."""
        if not self.k.are_several:
            return Write(stores)
        added = [
            Store(array, at, arithmetic.apply("add", Load(array, at), accumulator)) for array, at, accumulator in stores
        ]
        return Switch(self._is_k_block(0), [[Write(stores)], [Write(added)]])

    def _finish_rows(self) -> Body:
        """After the last block of K: the epilogue of accumulators that went through scratch."""
        if self.accumulators is None:
            return []
        row, columns = Var(self.blocking.tile.rows), self.matmul.columns
        in_block = Index.of(columns) - self.first_column
        if moved := self.blocking.moved_columns:
            # The last panel moved back, so its own columns lie that much further on among the accumulators.
            in_block += Index.of(columns) // (columns.extent + moved - self.blocking.panel_columns) * moved
        accumulator = Load(self.accumulators, self._accumulator_offset(Index.of(row), in_block))
        stores = tuple(self.matmul.nest.finished(self._row(Index.of(row)), accumulator))
        rows = For(row, self._over_columns(Nest((columns,), stores), {}), start=self.repeated_rows)
        return [Switch(self._is_k_block(self.k.number.extent - 1), [[rows], []])]

    # Loops

    def _over_k(self, body: Body, unroll_factor: int = 1) -> Body:
        """The loops over one block of K. Only the innermost is unrolled."""
        variables = self.k.variables
        for variable in reversed(variables):
            stop = self.k.length if variable is variables[0] else None
            body = [For(variable, body, stop=stop, unroll_factor=unroll_factor if variable is variables[-1] else 1)]
        return body

    def _over_columns(self, nest: Nest, unroll_factors: dict[Var, int]) -> Body:
        """The nest's loops, the first of which runs over this block's columns."""
        columns, width = self.matmul.columns, self.matmul.width
        steps = self.blocking.block_columns // width // unroll_factors.get(columns, 1)
        span = Span(columns, Steps(self.block * steps, self.block * steps + steps))
        return write_nest(nest, Loops(nest.variables, columns, width, width, unroll_factors, span=span))

    # Positions

    def _is_k_block(self, number: int) -> Scalar:
        return within(Index.of(self.k.number) - number, 1)

    def _row(self, in_tile: Index) -> Point:
        position = unflatten(self.first_row + in_tile, extents(self.matmul.rows))
        return self.outer | dict(zip(self.matmul.rows, position, strict=True))

    def _column(self, in_block: Index) -> Point:
        return {self.matmul.columns: self.first_column + in_block}

    def _panel_column(self) -> Index:
        """The first column that the panel multiplies."""
        column, last = self.first_column + self.panel_start, self.matmul.columns.extent - self.blocking.panel_columns
        return column.clamp(0, last) if self.blocking.moved_columns else column

    def _packed_offset(self, panel: Index, column: Index) -> Index:
        sizes = [self.blocking.block_panels, *extents(self.k.variables), self.blocking.panel_columns]
        return flatten([panel, *map(Index.of, self.k.variables), column], sizes)

    def _strip_offset(self, row: Index) -> Index:
        variables = self.k.variables
        return flatten([*map(Index.of, variables), row], [*extents(variables), self.blocking.strip_rows])

    def _widened_offset(self, row: Index) -> Index:
        sizes = [self.blocking.tile.rows, *extents(self.k.variables)]
        return flatten([row, *map(Index.of, self.k.variables)], sizes) * self.matmul.depth

    def _accumulator_offset(self, row: Index, column: Index) -> Index:
        waiting = Index.of(self.tile_in_group) if self.k.are_several else Index()
        return (waiting * self.blocking.tile.rows + row) * self.blocking.block_columns + column
