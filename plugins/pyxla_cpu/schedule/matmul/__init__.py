"""Lowers a nest that is a matrix product, whichever dot or convolution it came from.

The fold's term is `left * right`. The nest's last variable, the columns, is in `right` alone; the rows are the
variables in `left` alone; the others are a batch. Then:

    for each batch, block of columns, and group of tiles:       <- threads share these, tile by tile
        for each block of terms:
            pack `right` into panels, a few vectors wide        <- absorbs transposes and cheap producers
            for each tile of a few rows:
                for each panel: the tile's sums, in registers   <- `left` is broadcast straight from memory
                after the last terms: the nest's stores         <- the epilogue, while the tile is in cache

`recognition` finds the parts of the product, `blocking` chooses the sizes, and `lowering` writes the loops.
"""

from pyxla_cpu.schedule.matmul.lowering import lower_product
from pyxla_cpu.schedule.matmul.recognition import as_product

__all__ = ["as_product", "lower_product"]
