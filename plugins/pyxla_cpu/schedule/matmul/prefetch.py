"""Has the microkernels of one block fetch the next block's part of the right operand.

Left alone, a matmul of few rows waits for memory during its first tile, and leaves memory idle during the others.
"""

from __future__ import annotations

from pyxla.provisional import Index, Load, Substitution, extents, flatten, volume
from pyxla_cpu.rounding import ceil_div
from pyxla_cpu.schedule.loops import Point
from pyxla_cpu.schedule.matmul.blocking import Blocking
from pyxla_cpu.schedule.matmul.recognition import Matmul
from pyxla_cpu.targets import Target

_MOST_RUNS = 2  # for one microkernel; more would slow it down by more than they save


def fetch_next_block(
    matmul: Matmul, blocking: Blocking, point: Point, tile: Index, panel: Index, target: Target
) -> list[Load]:
    """What one step of a microkernel asks for. `point` is at the block's first column. Each fetches a run of memory."""
    rhs, variables, tiles = matmul.rhs, blocking.k.variables, blocking.tiles
    if not blocking.streams or not isinstance(rhs, Load):
        return []
    steps, step = volume(variables), flatten([*map(Index.of, variables)], extents(variables))
    if matmul.stored_panel:  # each is one run, which the tiles share
        point = point | {matmul.columns: point[matmul.columns] + panel * blocking.panel_columns}
        runs, length, stride = 1, steps * matmul.stored_panel * matmul.depth, 0
        ahead, number, sharers = Index(length * (1 if blocking.k.are_several else blocking.block_panels)), tile, tiles
    else:
        runs, length, stride = steps * matmul.depth, blocking.block_columns, rhs.index.stride(matmul.k[-1]) or 0
        is_last = (Index.of(blocking.k.number) + 1) // blocking.k.number.extent
        ahead = is_last * (length - blocking.k.number.extent * runs * stride) + runs * stride
        if length >= stride > 0:  # whole rows
            runs, length = 1, runs * stride
        number, sharers = tile * blocking.block_panels + panel, tiles * blocking.block_panels
    parts, whole_runs = max(sharers // runs, 1), ceil_div(runs, sharers)
    start = Substitution(dict.fromkeys(variables, Index())).index(Substitution(point).index(rhs.index)) + ahead
    start += number // parts * (whole_runs * stride) + number % parts * ceil_div(length, parts)
    pace, line = ceil_div(length, parts * steps), target.cache_line_bytes // rhs.type.byte_width
    return [
        Load(rhs.array, start + step * pace + (run * stride + each))
        for run in range(min(whole_runs, _MOST_RUNS))
        for each in range(0, pace, line)
    ]
