"""Cuts a matmul into tiles that fit the registers, and blocks that fit the caches."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pyxla.provisional import Index, Load, Var, extents, unflatten, volume
from pyxla_cpu.rounding import ceil_div, round_up
from pyxla_cpu.schedule.loops import Point
from pyxla_cpu.schedule.matmul.recognition import Matmul
from pyxla_cpu.schedule.normalize import in_step
from pyxla_cpu.targets import Target

TILE_VECTORS = (2, 4, 3, 1)  # a tie goes to the first
_TALLEST_TILE = 8
_PACKED_SHARE = 7 / 16  # of the L2 cache, for a block of packed panels; the rest is for the left operand and results
_LARGEST_L2_BYTES = 1 << 20  # that is put to use, since each thread's scratch grows with it
_PANELS_IN_A_BLOCK = 6  # to leave room for, if the terms have to be cut anyway
_WIDEST_BLOCK = 1024  # columns; the accumulators of a tile across them should stay in the first-level cache
_TRANSPOSED_TERMS = 256  # each takes a cache line of a transposed left operand, and those crowd into few sets
_TILES_IN_A_STRIP = 4
_PANELS_WORTH_A_STRIP = 3
_TERMS_FOR_A_TILE = 6  # in a streamed block: each tile takes a share of the fetching, and adds to the accumulators
_SMALLEST_BLOCK = 2048  # elements, however short the rows
_FEWEST_STREAMING_ROWS = 3  # fewer leave memory no idle time to fill
_FEW_TILES = 48  # with more, the wait for a block of the right operand hardly counts
_TALL = 16  # tiles for each panel; with that many, packing a panel on several threads hardly counts


class Tile(NamedTuple):
    """`rows` by `vectors` accumulators. Tiles cover each `run` of rows apart; its last tile moves back to fit."""

    rows: int
    vectors: int
    run: int

    @property
    def in_run(self) -> int:
        return ceil_div(self.run, self.rows)

    def covering(self, matmul: Matmul) -> int:
        """How many cover all the rows."""
        return volume(matmul.rows) // self.run * self.in_run


class KBlocks(NamedTuple):
    """The terms, cut into blocks. `number` runs over the blocks, and `variables` over the terms of one.

    For narrow types they count words, and `point` is at a word's first term.
    """

    number: Var
    variables: Sequence[Var]
    length: Index  # where the first of the variables stops, which is sooner in a last block
    point: Point  # the matmul's variables that were cut, in terms of these

    @property
    def are_several(self) -> bool:
        return self.number.extent > 1


class Blocking(NamedTuple):
    """The rows are `tiles` tiles, in groups. The columns are `panels` panels, each as wide as a tile, in blocks."""

    tile: Tile
    tiles: int
    group_tiles: int
    panel_columns: int
    panels: int
    block_panels: int
    k: KBlocks
    packs: bool  # whether the right operand is copied into panels
    moved_columns: int  # how far the last panel moves back to fit, where the right operand has no panels
    strip_rows: int  # how many rows of the left operand are copied at a time, into a strip; 0 to read it in place
    streams: bool  # whether each block of the right operand is fetched while the one before is multiplied

    @property
    def groups(self) -> int:
        return ceil_div(self.tiles, self.group_tiles)

    @property
    def blocks(self) -> int:
        return ceil_div(self.panels, self.block_panels)

    @property
    def block_columns(self) -> int:
        return self.block_panels * self.panel_columns


def choose_blocking(matmul: Matmul, target: Target, threads: int) -> Blocking:
    tile = _choose_tile(matmul, target)
    tiles, panel_columns = tile.covering(matmul), tile.vectors * matmul.width
    panels = ceil_div(matmul.columns.extent, panel_columns)
    room = int(min(target.l2_bytes, _LARGEST_L2_BYTES) * _PACKED_SHARE) // matmul.accumulator.byte_width  # in elements

    streams, packs = _streams(matmul, tiles, target), _is_worth_packing(matmul, tiles, panel_columns)
    fewest_terms = _SMALLEST_BLOCK // matmul.columns.extent

    if matmul.is_near_row(target):  # nothing is read twice, so nothing has to stay in cache
        room, most_terms, most_columns = volume(matmul.k) * _WIDEST_BLOCK, volume(matmul.k), _WIDEST_BLOCK
    # With few rows, time goes to reading the right operand, which is fastest a few whole rows at a time.
    elif not matmul.stored_panel and not packs and (streams or matmul.rhs_is_far(target)):
        share_one_set = streams and matmul.rhs_row_bytes % (target.l1_bytes // target.l1_ways) == 0
        most_terms, most_columns = max(target.l1_ways if share_one_set else target.streams, fewest_terms), room
    elif not matmul.stored_panel and streams:
        most_terms = max(1 << (_TERMS_FOR_A_TILE * tiles).bit_length() - 1, fewest_terms)
        most_columns = min(room // (tiles * tile.rows), _WIDEST_BLOCK)  # so that all tiles are one group
    else:
        most_terms, most_columns = room // panel_columns, _WIDEST_BLOCK
        # With a single panel to a block, each row of the left operand would come from afar for little work.
        if volume(matmul.k) // matmul.depth * panel_columns * min(panels, 2) > room:
            most_terms //= min(panels, _PANELS_IN_A_BLOCK)
        if matmul.lhs_is_transposed:
            most_terms = min(most_terms, _TRANSPOSED_TERMS)
    terms = _cut_words(matmul, max(most_terms, 1))

    most_columns = min(room // volume(terms.variables) // (2 if streams else 1), most_columns)  # two blocks at a time
    blocks = ceil_div(panels, max(most_columns // panel_columns, 1))
    # Threads that split the rows meet those that they had in the kernel before, but each reads all the right operand.
    is_small = volume([*matmul.k, matmul.columns]) * matmul.rhs.type.byte_width <= target.l1_bytes
    if volume(matmul.batch) < threads and tiles < (2 * threads if is_small and not packs else _TALL * panels):
        blocks = min(round_up(blocks, threads), panels)  # so that no two threads pack the same
    block_panels = ceil_div(panels, blocks)

    group_tiles = tiles
    if terms.are_several:  # between them, the accumulators of a whole group of tiles wait in scratch
        group_tiles = min(max(room // (tile.rows * block_panels * panel_columns), 1), tiles)
    strip_rows = _strip_rows(matmul, tile) if block_panels >= _PANELS_WORTH_A_STRIP else 0
    moved = 0 if packs or matmul.stored_panel else -matmul.columns.extent % panel_columns
    return Blocking(
        tile, tiles, group_tiles, panel_columns, panels, block_panels, terms, packs, moved, strip_rows, streams
    )


def most_rows(vectors: int, registers: int) -> int:
    """Of a tile that leaves registers for a row of the right operand and an element of the left."""
    return min((registers - vectors - 1) // vectors, _TALLEST_TILE)


def _choose_tile(matmul: Matmul, target: Target) -> Tile:
    """The fastest that fits the registers."""
    if matmul.is_near_row(target):
        return Tile(1, target.accumulators, 1)
    runs = dict.fromkeys([volume(matmul.rows[-1:]), volume(matmul.rows)])
    registers = target.registers - (matmul.words.registers if matmul.words else 0)
    widths: Sequence[int] = TILE_VECTORS
    if panel := matmul.stored_panel:  # with hardly any rows, several panels at once keep more of memory busy
        counts = (1, 2, 3) if volume(matmul.rows) < _FEWEST_STREAMING_ROWS else (1,)
        widths = [n * panel // matmul.width for n in counts if ceil_div(matmul.columns.extent, panel) % n == 0]
    tiles = [
        Tile(rows, vectors, run)
        for vectors in widths
        for run in runs
        for rows in range(min(most_rows(vectors, registers), run), 0, -1)
    ]
    return min(tiles, key=lambda tile: _cycles(matmul, tile))


def _cycles(matmul: Matmul, tile: Tile) -> float:
    """A cycle takes two multiply-adds, or four instructions. Those of one accumulator are over four cycles apart."""
    terms, products = volume(matmul.k) / matmul.depth, tile.rows * tile.vectors
    loads, counting, storing = tile.rows + tile.vectors, 4, 12
    step = max(products / 2, (products + loads + counting) / 4, 4.4) + loads / 16  # a tie goes to fewer loads
    # A tile that spans several variables finds its rows by division, and holds an address for each.
    finding_rows = 0 if tile.run == volume(matmul.rows[-1:]) else 6 * tile.rows + terms * 0.2
    panels = ceil_div(matmul.columns.extent, tile.vectors * matmul.width)
    return tile.covering(matmul) * (panels * (terms * step + storing) + finding_rows)


def _cut_words(matmul: Matmul, most: int) -> KBlocks:
    *outer, last = matmul.k
    if matmul.depth == 1:
        return _cut_k(matmul.k, most)
    word = Var(ceil_div(last.extent, matmul.depth))
    blocks = _cut_k([*outer, word], most)
    return blocks._replace(point=blocks.point | {last: blocks.point.get(word, Index.of(word)) * matmul.depth})


def _cut_k(variables: Sequence[Var], most: int) -> KBlocks:
    """Blocks of at most `most` terms: the inner variables whole, and one variable in pieces.

    Extents of 3, 10 and 8 with at most 50 terms give 3 * 2 blocks of 5 * 8.
    """
    at = next(i for i in range(len(variables)) if volume(variables[i + 1 :]) <= most)
    outer, cut, inner = variables[:at], variables[at], variables[at + 1 :]
    fewest = ceil_div(cut.extent, most // volume(inner))
    evenly = (count for count in range(fewest, 2 * fewest) if cut.extent % count == 0)
    piece = Var(ceil_div(cut.extent, next(evenly, fewest)))
    pieces = ceil_div(cut.extent, piece.extent)

    number = Var(volume(outer) * pieces)
    *outer_position, piece_number = unflatten(Index.of(number), [*extents(outer), pieces])
    start = piece_number * piece.extent
    length = (Index(cut.extent) - start).clamp(0, piece.extent) if cut.extent % piece.extent else Index(piece.extent)
    point = dict(zip(outer, outer_position, strict=True)) | {cut: start + Index.of(piece)}
    return KBlocks(number, [piece, *inner], length, point)


def _streams(matmul: Matmul, tiles: int, target: Target) -> bool:
    """Whether the right operand is probably not in cache, and has too few rows to hide the wait for it."""
    rhs = matmul.rhs
    if not isinstance(rhs, Load) or tiles > _FEW_TILES or rhs.array.task:
        return False
    if volume([*matmul.k, matmul.columns]) * rhs.type.byte_width < target.l2_bytes // 2:
        return False
    is_matrix = rhs.index.stride(matmul.columns) == 1 and all(in_step(*x, [rhs.index]) for x in pairwise(matmul.k))
    return (is_matrix or bool(matmul.stored_panel)) and volume(matmul.rows) >= _FEWEST_STREAMING_ROWS


def _strip_rows(matmul: Matmul, tile: Tile) -> int:
    """In place, a tile would use a few elements of each cache line of a transposed operand, and fetch it again."""
    rows = _TILES_IN_A_STRIP * tile.rows
    return rows if matmul.lhs_is_transposed and not matmul.words and len(matmul.rows) == 1 and tile.run >= rows else 0


def _is_worth_packing(matmul: Matmul, tiles: int, panel_columns: int) -> bool:
    """Packing pays unless the panels lie in memory nearly so already, or are used only a few times."""
    rhs, columns = matmul.rhs, matmul.columns
    if matmul.stored_panel:
        return False
    if matmul.words or not isinstance(rhs, Load) or rhs.index.stride(columns) != 1 or columns.extent < panel_columns:
        return True
    is_compact = abs(rhs.index.stride(matmul.k[-1]) or 0) <= 4 * panel_columns
    return tiles > (9 if is_compact else 4)  # even a compact one is seldom aligned to cache lines
