"""Lowers a contraction as a blocked matmul (GEMM), whichever dot or convolution it came from.

The term is `lhs * rhs`, summed over K. The nest's last variable, the columns, is in `rhs` alone; the rows are the
variables in `lhs` alone; the others are a batch. Then:

    for each batch, block of columns, and group of tiles:       <- threads share these, tile by tile
        for each block of K:
            pack `rhs` into panels, a few vectors wide          <- absorbs transposes, widening and cheap producers
            for each tile of a few rows:
                widen its rows of `lhs`, if they are narrow
                for each panel: the microkernel                 <- accumulators in registers, `lhs` broadcast
                after the last block of K: the nest's stores    <- the epilogue, while the tile is in cache

Constant weights come in panels already (`pyxla.optimize.packed_weights`), and are read where they are.

`recognition` sorts the variables, `blocking` chooses the sizes, and `lowering` writes the loops. Plain floats are
packed and multiplied by `routines`, which all programs share. `words` has what is particular to narrow types, and
`prefetch` fetches the next block meanwhile. `matvec` is for a single column.
"""

from pyxla_cpu.schedule.matmul.lowering import lower_matmul
from pyxla_cpu.schedule.matmul.matvec import lower_matvec
from pyxla_cpu.schedule.matmul.recognition import as_matmul

__all__ = ["as_matmul", "lower_matmul", "lower_matvec"]
