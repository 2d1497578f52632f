"""Kernels that are written out element by element, without their structural zeros. They assume finite numbers.

A Jacobian pushes the columns of an identity matrix through a function, so much of it adds and multiplies zeros:

    t = [1, 0, 0] * y + x * [0, 1, 0]      t[0] = y,  t[1] = x,  t[2] = 0

terms.py      evaluates a computation on symbols, one for each element, and drops those zeros
packing.py    puts terms back into vectors where several do the same: superword-level parallelism (SLP)
kernel.py     chooses what the vectors run along, and gives the statements
"""

from pyxla.loops.sparse.kernel import sparse_kernel
from pyxla.loops.sparse.terms import can_unroll

SPARSE_FUSION = "kCustom"
"""The kind of a fusion that is such a kernel, if it has no tasks."""

__all__ = ["SPARSE_FUSION", "can_unroll", "sparse_kernel"]
