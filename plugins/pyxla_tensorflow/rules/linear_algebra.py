"""Products, diagonals, factorizations and Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyxla import UnsupportedError
from pyxla.plugin import Instruction, ops
from pyxla_tensorflow.site import Site, rule
from pyxla_tensors import linear_algebra
from pyxla_tensors.indexing import gather
from pyxla_tensors.linear_algebra import diagonal_number, einsum, lu
from pyxla_tensors.tensor import Tensor, common_shape


@rule("MatMul")
def _matrix_product(site: Site, a: Tensor, b: Tensor) -> Tensor:
    return a.dot(b, ([0 if site.get("transpose_a", False) else 1], [1 if site.get("transpose_b", False) else 0]))


@rule("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batched_product(site: Site, a: Tensor, b: Tensor) -> Tensor:
    a, b = (each.astype(site.get("Tout", each.dtype)) for each in (a, b))
    left, a = ("...ki", a.conjugate()) if site.get("adj_x", False) else ("...ik", a)
    right, b = ("...jk", b.conjugate()) if site.get("adj_y", False) else ("...kj", b)
    return einsum(f"{left},{right}->...ij", [a, b])


@rule("Einsum XlaEinsum")
def _einsum_rule(site: Site, *operands: Tensor) -> Tensor:
    return einsum(site.get("equation"), operands)


# Diagonals and bands


def _one_diagonal(which: Tensor | None) -> int:
    if which is not None and len(set(which.ints())) > 1:
        raise UnsupportedError("pyxla handles one diagonal at a time, not a band of them")
    return 0 if which is None else which.ints()[0]


@rule("MatrixBandPart")
def _band(site: Site, x: Tensor, below: Tensor, above: Tensor) -> Tensor:
    number = diagonal_number(x, x.shape[-2:]).astype(below.dtype)
    return (((below < 0) | (-number <= below)) & ((above < 0) | (number <= above))).where(x, 0)


@rule("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def _set_diagonal(site: Site, x: Tensor, diagonal: Tensor, which: Tensor | None = None) -> Tensor:
    k = _one_diagonal(which)
    columns = (max(k, 0), x.shape[-1] - max(k, 0) - diagonal.shape[-1])
    by_column = diagonal.pad([*[(0, 0)] * (diagonal.rank - 1), columns]).expand_dims(-2)
    return diagonal_number(x, x.shape[-2:]).equals(k).where(by_column, x)


@rule("MatrixDiag MatrixDiagV2 MatrixDiagV3")
def _from_diagonal(site: Site, diagonal: Tensor, *options: Tensor) -> Tensor:
    """A negative number of rows or columns asks for the fewest that will do, and two for a square."""
    which, rows, columns, fill = options or (None, -1, -1, diagonal.like(0))
    k, length = _one_diagonal(which), diagonal.shape[-1]
    height, width = int(rows), int(columns)
    if height < 0 and width < 0:
        height = width = length + abs(k)
    elif height < 0:
        height = length - min(k, 0)
    elif width < 0:
        width = length + max(k, 0)
    return _set_diagonal(site, fill.broadcast_to((*diagonal.shape[:-1], height, width)), diagonal, which)


@rule("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def _diagonal(site: Site, x: Tensor, which: Tensor | None = None, fill: Tensor | None = None) -> Tensor:
    return linear_algebra.diagonal(x, _one_diagonal(which))


@rule("Diag")
def _from_diagonal_of_any_rank(site: Site, x: Tensor) -> Tensor:
    return _from_diagonal(site, x.reshape([-1])).reshape(x.shape * 2)


@rule("DiagPart")
def _diagonal_of_any_rank(site: Site, x: Tensor) -> Tensor:
    half = x.shape[: x.rank // 2]
    return _diagonal(site, x.reshape([math.prod(half)] * 2)).reshape(half)


@rule("Cross")
def _cross(site: Site, a: Tensor, b: Tensor) -> Tensor:
    def turned(x: Tensor, by: int) -> Tensor:
        return gather(x, site.constant([(each + by) % 3 for each in range(3)]), x.rank - 1)

    return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)


# Factorizations and transforms


@rule("Cholesky")
def _cholesky(site: Site, x: Tensor) -> Tensor:
    return (diagonal_number(x, x.shape) <= 0).where(x.emit(ops.Cholesky(lower=True), x), 0)


@rule("MatrixTriangularSolve")
def _triangular_solve(site: Site, a: Tensor, b: Tensor) -> Tensor:
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    transposition = "ADJOINT" if site.get("adjoint", False) else "NO_TRANSPOSE"
    op = ops.TriangularSolve(left_side=True, lower=site.get("lower", True), transpose_a=transposition)
    return a.emit(op, *(each.broadcast_to(batch + each.shape[-2:]) for each in (a, b)))


@rule("MatrixSolve MatrixInverse")
def _solve(site: Site, a: Tensor, b: Tensor | None = None) -> Tensor:
    b = diagonal_number(a, a.shape).equals(0).astype(a.dtype) if b is None else b
    factors, pivots = lu(a.conjugate().moveaxis(-1, -2) if site.get("adjoint", False) else a)
    site.require(_diagonal(site, factors).differs(0), "the matrix is not invertible")
    rows, last = pivots.iota(pivots.shape, -1), pivots.rank - 1

    def swap(state: Sequence[Instruction]) -> list[Instruction]:
        row, order = map(a.wrap, state)
        pivot = gather(pivots, row, last).expand_dims(-1)
        sources = rows.equals(row).where(pivot, rows.equals(pivot).where(row, rows))
        return site.unwrap([row + 1, gather(order, sources, last, batch=last)])

    start = site.unwrap([rows.like(0), rows])
    _, order = site.build.loop(lambda state: (a.wrap(state[0]) < a.shape[-1]).instruction, swap, start)
    b = gather(b, a.wrap(order), last, batch=last)
    b = b.emit(ops.TriangularSolve(left_side=True, lower=True, unit_diagonal=True), factors, b)
    return b.emit(ops.TriangularSolve(left_side=True, lower=False), factors, b)


@rule("MatrixDeterminant LogMatrixDeterminant")
def _determinant(site: Site, a: Tensor) -> list[Tensor]:
    terms = linear_algebra.determinant_factors(a)
    if site.op == "MatrixDeterminant":
        return [terms.reduce("multiply", [-1])]
    return [terms.sign().reduce("multiply", [-1]), abs(terms).log().sum([-1]).astype(a.dtype)]


@rule(" ".join(kind + rank for kind in ("FFT", "IFFT", "RFFT", "IRFFT") for rank in ("", "2D", "3D")))
def _fourier(site: Site, x: Tensor, given_lengths: Tensor | None = None) -> Tensor:
    kind, rank = (site.op[:-2], int(site.op[-2])) if site.op.endswith("D") else (site.op, 1)
    lengths = list(x.shape[-rank:]) if given_lengths is None else given_lengths.ints()
    taken = [*x.shape[:-rank], *lengths[:-1], lengths[-1] // 2 + 1 if kind == "IRFFT" else lengths[-1]]
    x = x.pad([(0, new - old) for old, new in zip(x.shape, taken, strict=True)])
    return x.emit(ops.Fft(kind, tuple(lengths)), x)
