"""Fusion, in two steps: instructions into loop nests, and nests into kernels that go a few rows at a time.

Both ask one question of each dependency, which `locality` answers: does a part of the result read only the same part
of the operand?
"""

from pyxla.fusion.nests import fuse_nests
from pyxla.fusion.rows import fuse_rows

__all__ = ["fuse_nests", "fuse_rows"]
