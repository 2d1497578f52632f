"""Batches of matrices in HLO: rearranging them, and choosing how each is factored or solved."""

from __future__ import annotations

from pyxla.ir import Builder, ElementType, Instruction, ops
from pyxla.routines import unrolled
from pyxla.routines.elimination import CHOLESKY, LU, TRIANGULAR_SOLVE

_LARGE_SOLVE = 512  # from here on, one transpose costs less than every task reading the triangle down its columns


def transpose(build: Builder, a: Instruction) -> Instruction:
    *batch, rows, columns = range(a.shape.rank)
    return build.transpose(a, (*batch, columns, rows))


def conjugate(build: Builder, a: Instruction) -> Instruction:
    if not a.shape.element_type.is_complex:
        return a
    return build.apply("complex", build.apply("real", a), build.negate(build.apply("imag", a)))


def adjoint(build: Builder, a: Instruction) -> Instruction:
    return conjugate(build, transpose(build, a))


def triangle(build: Builder, a: Instruction, lower: bool) -> Instruction:
    """True in the lower or upper triangle of `a`, its diagonal included."""
    row, column = (build.iota(a.shape.with_type(ElementType.S32), a.shape.rank - d) for d in (2, 1))
    return build.compare(row, "GE" if lower else "LE", column)


def lu(build: Builder, a: Instruction) -> list[Instruction]:
    """The packed factors, the pivots and the status."""
    # Pivoting makes 4 x 4 some 150 instructions, which only a batch repays.
    return unrolled.lu(build, a) if unrolled.suits(a, 4 if a.shape.size >= 256 else 3) else LU(build, a)


def cholesky(build: Builder, a: Instruction, lower: bool) -> list[Instruction]:
    """From one triangle of `a`: the factor in that triangle, with zeros in the other, and the status."""
    a = a if lower else transpose(build, a)
    factor, status = unrolled.cholesky(build, a) if unrolled.suits(a, 5) else CHOLESKY(build, a)
    return [factor if lower else transpose(build, factor), status]


def triangular_solve(build: Builder, op: ops.TriangularSolve, a: Instruction, b: Instruction) -> Instruction:
    """Every case as `a x = b`, since `x a = b` is `a' x' = b'`."""
    transposed = (op.transpose_a != "NO_TRANSPOSE") == op.left_side
    lower, unit = op.lower != transposed, op.unit_diagonal
    if op.transpose_a == "ADJOINT":
        a = conjugate(build, a)
    b = b if op.left_side else transpose(build, b)
    if unrolled.suits(a, 4) and b.shape.size:
        (x,) = unrolled.triangular_solve(build, transpose(build, a) if transposed else a, b, lower, unit)
    elif transposed and min(b.shape.dimensions[-2:]) >= _LARGE_SOLVE:
        (x,) = TRIANGULAR_SOLVE(build, transpose(build, a), b, lower=lower, unit=unit, transposed=False)
    else:
        (x,) = TRIANGULAR_SOLVE(build, a, b, lower=lower, unit=unit, transposed=transposed)
    return x if op.left_side else transpose(build, x)
