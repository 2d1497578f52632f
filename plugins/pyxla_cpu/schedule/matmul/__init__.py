"""Lowers a nest that is a matmul, whichever dot or convolution it came from.

The reduction's term is `lhs * rhs`. The nest's last variable, the columns, is in `rhs` alone; the rows are the
variables in `lhs` alone; the others are a batch. Then:

    for each batch, block of columns, and group of tiles:       <- threads share these, tile by tile
        for each block of K:
            pack `rhs` into panels, a few vectors wide        <- absorbs transposes and cheap producers
            for each tile of a few rows:
                for each panel: the tile's accumulators, in registers   <- `lhs` is broadcast straight from memory
                after the last terms: the nest's stores         <- the epilogue, while the tile is in cache

`recognition` finds the parts of the matmul, `blocking` chooses the sizes, and `lowering` writes the loops.
"""

from pyxla_cpu.schedule.matmul.lowering import lower_matmul
from pyxla_cpu.schedule.matmul.recognition import as_matmul

__all__ = ["as_matmul", "lower_matmul"]
