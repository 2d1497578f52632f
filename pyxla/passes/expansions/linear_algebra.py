"""Cholesky factorization and triangular solves, as calls of routines or, when tiny, as plain arithmetic."""

from __future__ import annotations

import math

from pyxla.ir import Builder, ElementType, Instruction, ops


def expand_linear_algebra(build: Builder, instruction: Instruction) -> Instruction | None:
    op = instruction.op
    if not isinstance(op, ops.Cholesky | ops.TriangularSolve):
        return None
    from pyxla.routines import matrices

    kind = instruction.shape.element_type
    operands = [build.convert(each, kind if kind.bits >= 32 else ElementType.F32) for each in instruction.operands]
    if isinstance(op, ops.TriangularSolve):
        return build.convert(matrices.triangular_solve(build, op, *operands), kind)
    factor, status = matrices.cholesky(build, operands[0], op.lower)
    failed = build.broadcast(build.compare(status, "NE", 0), factor.shape.dimensions, range(status.shape.rank))
    return build.convert(build.select(failed, math.nan, factor), kind)
