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


def fetch_next_block(matmul: Matmul, blocking: Blocking, point: Point, tile: Index, target: Target) -> list[Load]:
    """What one step of a microkernel asks for. `point` is at its panel's first column. The tiles share the work."""
    rhs, variables, tiles = matmul.rhs, blocking.k.variables, blocking.tiles
    if not blocking.streams or not isinstance(rhs, Load):
        return []
    steps, step = volume(variables), flatten([*map(Index.of, variables)], extents(variables))
    start = Substitution(dict.fromkeys(variables, Index())).index(Substitution(point).index(rhs.index))
    line, several = target.cache_line_bytes // rhs.type.byte_width, blocking.k.are_several
    if matmul.stored_panel:
        stride = matmul.stored_panel * matmul.depth
        start += steps * stride * (1 if several else blocking.block_panels)
        start += tile * ceil_div(steps * stride, tiles) + step * ceil_div(stride, tiles)
        return [Load(rhs.array, start + each) for each in range(0, ceil_div(stride, tiles), line)]
    row = rhs.index.stride(matmul.k[0]) or 0
    start += steps * matmul.depth * row if several else blocking.block_columns
    slowdown = 1 << (tiles.bit_length() - 1)  # a shift, where the number of tiles would take a division
    start += (tile * ceil_div(steps, tiles) + step // slowdown) * matmul.depth * row
    lines = range(0, blocking.panel_columns, line)
    return [Load(rhs.array, start + term * row + each) for term in range(matmul.depth) for each in lines]
