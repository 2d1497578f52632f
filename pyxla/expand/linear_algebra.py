"""Cholesky factorization and triangular solves, as calls of routines or, when tiny, as plain arithmetic."""

from __future__ import annotations

import math

from pyxla.ir import Builder, ElementType, Instruction, ops
from pyxla.routines import matrices


def expand_linear_algebra(build: Builder, instruction: Instruction) -> Instruction:
    """The rule. Types narrower than f32 are computed in f32."""
    op = instruction.op
    assert isinstance(op, (ops.Cholesky, ops.TriangularSolve))
    dtype = instruction.shape.element_type
    operands = [build.convert(each, dtype if dtype.bits >= 32 else ElementType.F32) for each in instruction.operands]
    if isinstance(op, ops.TriangularSolve):
        return build.convert(matrices.triangular_solve(build, op, *operands), dtype)
    factor, status = matrices.cholesky(build, operands[0], op.lower)
    # A NaN anywhere reaches the last entry, and here counts as a failure too.
    *batch, n, _ = factor.shape.dimensions
    last = build.reshape(build.slice(factor, [*((0, size) for size in batch), (n - 1, n), (n - 1, n)]), batch)
    failed = build.or_(build.compare(status, "NE", 0), build.compare(last, "NE", last))
    failed = build.broadcast(failed, factor.shape.dimensions, range(len(batch)))
    return build.convert(build.select(failed, math.nan, factor), dtype)
