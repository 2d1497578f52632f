"""Optimization barriers, which is how `jax.checkpoint` asks for a value to be computed twice rather than kept.

The second computation reads its arguments through a barrier, so that it does not look like the first and is not merged
with it. A barrier has done its work once no pass merges any more, and must not stay in the way of fusion.
"""

from __future__ import annotations

from pyxla.ir import Builder, Instruction, Module, ops, rewrite
from pyxla.ir.patterns import uniform_value
from pyxla.passes.flatten_tuples import leaves, nest


def split_barrier(build: Builder, barrier: Instruction) -> Instruction | None:
    """The rule: one barrier for each array. Scalars and uniform constants take no memory worth saving, and get none."""
    (x,) = barrier.operands
    if x.shape.is_tuple:
        return nest(build, [build.emit(barrier.op, leaf) for leaf in leaves(build, x)], barrier.shape)
    return x if not x.shape.dimensions or uniform_value(x) is not None else None


def drop_barriers(module: Module) -> Module:
    """The module without barriers."""
    if not any(
        isinstance(each.op, ops.OptimizationBarrier) for one in module.computations for each in one.instructions
    ):
        return module
    return rewrite(module, lambda _, each: each.operands[0] if isinstance(each.op, ops.OptimizationBarrier) else None)
