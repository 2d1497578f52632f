"""Optimization barriers, which `jax.checkpoint` puts before what it wants computed a second time.

A barrier stays to the end. It keeps that work from being merged with the first, and from running before the last of the
barrier's operands is there. It costs no code, but its operands must be in memory.
"""

from __future__ import annotations

from pyxla.expand.flatten_tuples import leaves, nest
from pyxla.ir import Builder, Instruction, ops


def flatten_barrier(build: Builder, barrier: Instruction) -> Instruction | None:
    """The barrier on one flat tuple. Scalars and their broadcasts go around it, since they take no memory."""
    (x,) = barrier.operands
    if isinstance(x.op, ops.Tuple) and x.operands and all(map(_takes_memory, x.operands)):
        return None
    arrays = leaves(build, x)
    held = [each for each in arrays if _takes_memory(each)]
    passed = iter(build.unpack(build.emit(barrier.op, build.pack(held))) if held else ())
    return nest(build, [next(passed) if _takes_memory(each) else each for each in arrays], x.shape)


def _takes_memory(x: Instruction) -> bool:
    return x.shape.size > 1 and not (isinstance(x.op, ops.Broadcast) and x.operands[0].shape.size == 1)
