"""Products, diagonals, factorizations and Fourier transforms."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pyxla import ElementType, Shape, UnsupportedError, VerifyError
from pyxla.plugin import Instruction, ops
from pyxla_tensorflow.rules.indexing import gather
from pyxla_tensorflow.site import Site, rule
from pyxla_tensorflow.tensor import Tensor, common_shape

Labels = list[str | int]
"""The name of each dimension in an einsum: a letter, or for one of those in an ellipsis, its place from the end."""


@rule("MatMul")
def _matrix_product(site: Site, a: Tensor, b: Tensor) -> Tensor:
    return a.dot(b, ([0 if site.get("transpose_a", False) else 1], [1 if site.get("transpose_b", False) else 0]))


@rule("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batched_product(site: Site, a: Tensor, b: Tensor) -> Tensor:
    a, b = (each.astype(site.get("Tout", each.dtype)) for each in (a, b))
    left, a = ("...ki", a.conjugate()) if site.get("adj_x", False) else ("...ik", a)
    right, b = ("...jk", b.conjugate()) if site.get("adj_y", False) else ("...kj", b)
    return _einsum(f"{left},{right}->...ij", [a, b])


@rule("Einsum XlaEinsum")
def _einsum_rule(site: Site, *operands: Tensor) -> Tensor:
    return _einsum(site.get("equation"), operands)


def _labels(term: str, rank: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    labels: Labels = [*before, *(range(rank - len(before + after), 0, -1) if ellipsis else ()), *after]
    if len(labels) != rank:
        raise VerifyError(f"the term {term!r} does not fit an array with {rank} dimensions")
    return labels


def _einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    """Each operand is summed over the labels that nothing else has, and what is left of two is one dot."""
    terms, output_term = re.sub(r"\s", "", equation).split("->")
    inputs = [(x, _labels(term, x.rank)) for x, term in zip(operands, terms.split(","), strict=True)]
    sizes: dict[str | int, int] = {}
    for x, labels in inputs:
        for label, size in zip(labels, x.shape, strict=True):
            (sizes[label],) = common_shape([sizes.get(label, 1)], [size])
    ellipsis_rank = sum(isinstance(label, int) for label in sizes) if "..." in output_term else 0
    output = _labels(output_term, len(output_term.replace("...", "")) + ellipsis_rank)

    inputs = [_without_broadcasts(x, labels, sizes) for x, labels in inputs]
    uses = Counter(label for _, labels in inputs for label in set(labels))
    needed = {*output, *(label for label, count in uses.items() if count > 1)}
    (result, labels), *rest = [_summed(x, labels, needed) for x, labels in inputs]
    for x, theirs in rest:
        result, labels = _contracted(result, labels, x, theirs, output)

    distinct, shape = list(dict.fromkeys(output)), [sizes[each] for each in output]
    result = result.transpose(_axes(labels, distinct))
    result = result.wrap(result.build.broadcast(result.instruction, shape, _axes(output, distinct)))
    return _on_diagonals(result, output)


def _axes(labels: Labels, wanted: Labels) -> list[int]:
    return [labels.index(each) for each in wanted]


def _without_broadcasts(x: Tensor, labels: Labels, sizes: Mapping[str | int, int]) -> tuple[Tensor, Labels]:
    """A dimension that broadcasts is dropped, which makes it the other operand's own."""
    kept = [d for d, label in enumerate(labels) if x.shape[d] == sizes[label]]
    return x.reshape(x.shape[d] for d in kept), [labels[d] for d in kept]


def _contracted(a: Tensor, left: Labels, b: Tensor, right: Labels, output: Labels) -> tuple[Tensor, Labels]:
    shared = [each for each in left if each in right]
    batch = [each for each in shared if each in output]
    summed = [each for each in shared if each not in output]
    product = a.dot(b, (_axes(left, summed), _axes(right, summed)), (_axes(left, batch), _axes(right, batch)))
    return product, batch + [each for each in left + right if each not in shared]


def _on_diagonals(x: Tensor, labels: Labels) -> Tensor:
    """x with zeros wherever two dimensions of one name have different indices."""
    for d, label in enumerate(labels):
        if (first := labels.index(label)) != d:
            x = x.iota(x.shape, first).equals(x.iota(x.shape, d)).where(x, 0)
    return x


def _summed(x: Tensor, labels: Labels, needed: set[str | int]) -> tuple[Tensor, Labels]:
    axes = [d for d, label in enumerate(labels) if label not in needed or labels.index(label) != d]
    return _on_diagonals(x, labels).sum(axes), [label for d, label in enumerate(labels) if d not in axes]


# Diagonals and bands


def _diagonal_number(x: Tensor, shape: Sequence[int]) -> Tensor:
    """0 on the main diagonal of each matrix, and positive above it."""
    return x.iota(shape, -1) - x.iota(shape, -2)


def _one_diagonal(which: Tensor | None) -> int:
    if which is not None and len(set(which.ints())) > 1:
        raise UnsupportedError("pyxla handles one diagonal at a time, not a band of them")
    return 0 if which is None else which.ints()[0]


@rule("MatrixBandPart")
def _band(site: Site, x: Tensor, below: Tensor, above: Tensor) -> Tensor:
    number = _diagonal_number(x, x.shape[-2:]).astype(below.dtype)
    return (((below < 0) | (-number <= below)) & ((above < 0) | (number <= above))).where(x, 0)


@rule("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def _set_diagonal(site: Site, x: Tensor, diagonal: Tensor, which: Tensor | None = None) -> Tensor:
    k = _one_diagonal(which)
    columns = (max(k, 0), x.shape[-1] - max(k, 0) - diagonal.shape[-1])
    by_column = diagonal.pad([*[(0, 0)] * (diagonal.rank - 1), columns]).expand_dims(-2)
    return _diagonal_number(x, x.shape[-2:]).equals(k).where(by_column, x)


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
    k, (*batch, rows, columns) = _one_diagonal(which), x.shape
    length = min(rows + min(k, 0), columns - max(k, 0))
    first = k if k >= 0 else -k * columns
    flat = x.reshape((*batch, rows * columns))
    return flat.slice(-1, first, first + max((length - 1) * (columns + 1) + 1, 0), columns + 1)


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
    return (_diagonal_number(x, x.shape) <= 0).where(x.emit(ops.Cholesky(lower=True), x), 0)


@rule("MatrixTriangularSolve")
def _triangular_solve(site: Site, a: Tensor, b: Tensor) -> Tensor:
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    transposition = "ADJOINT" if site.get("adjoint", False) else "NO_TRANSPOSE"
    op = ops.TriangularSolve(left_side=True, lower=site.get("lower", True), transpose_a=transposition)
    return a.emit(op, *(each.broadcast_to(batch + each.shape[-2:]) for each in (a, b)))


def _lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """Both triangular factors in one matrix, and the row that each row in turn was swapped with."""
    letter = {"f32": "s", "f64": "d", "c64": "c", "c128": "z"}.get(str(a.dtype))
    if letter is None:
        raise UnsupportedError(f"pyxla cannot factor matrices of {a.dtype}")
    shapes = [a.instruction.shape, Shape(ElementType.S32, a.shape[:-1]), Shape(ElementType.S32, a.shape[:-2])]
    call = a.build.emit(ops.CustomCall(f"lapack_{letter}getrf_ffi"), a.instruction, shape=Shape.tuple(shapes))
    factors, pivots, _ = a.wrap(call).parts()
    return factors, pivots - 1


@rule("MatrixSolve MatrixInverse")
def _solve(site: Site, a: Tensor, b: Tensor | None = None) -> Tensor:
    b = _diagonal_number(a, a.shape).equals(0).astype(a.dtype) if b is None else b
    factors, pivots = _lu(a.conjugate().moveaxis(-1, -2) if site.get("adjoint", False) else a)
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
    factors, pivots = _lu(a)
    diagonal = _diagonal(site, factors)
    terms = pivots.equals(pivots.iota(pivots.shape, -1)).where(diagonal, -diagonal)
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
