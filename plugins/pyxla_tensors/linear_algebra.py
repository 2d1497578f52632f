"""Matmul, einsum, diagonals and the LU factorization."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pyxla import ElementType, Shape, UnsupportedError, VerifyError
from pyxla.plugin import ops
from pyxla_tensors.tensor import Tensor, common_shape

Labels = list[str | int]
"""The name of each dimension in an einsum: a letter, or for one of those in an ellipsis, its place from the end."""


def matmul(a: Tensor, b: Tensor, dtype: ElementType | None = None) -> Tensor:
    """As NumPy's. `dtype` is the result's, if that is wider than the operands'."""
    if not a.rank or not b.rank or a.shape[-1] != b.shape[-min(b.rank, 2)]:
        raise VerifyError(f"cannot multiply {a.instruction.shape} by {b.instruction.shape}")
    row, column = "i" * (a.rank > 1), "j" * (b.rank > 1)
    return einsum(f"...{row}k,...k{column}->...{row}{column}", [a, b], dtype)


def einsum(equation: str, operands: Sequence[Tensor], dtype: ElementType | None = None) -> Tensor:
    """Each operand is summed over the labels that nothing else has, and the rest is a dot for each after the first."""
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
    while rest:
        (x, theirs), *rest = rest
        kept = {*output, *(label for _, later in rest for label in later)}
        result, labels = _contracted(result, labels, x, theirs, kept, dtype)

    distinct, shape = list(dict.fromkeys(output)), [sizes[each] for each in output]
    result = result.transpose(_axes(labels, distinct))
    result = result.wrap(result.build.broadcast(result.instruction, shape, _axes(output, distinct)))
    return _on_diagonals(result, output)


def _labels(term: str, rank: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    labels: Labels = [*before, *(range(rank - len(before + after), 0, -1) if ellipsis else ()), *after]
    if len(labels) != rank:
        raise VerifyError(f"the term {term!r} does not fit an array with {rank} dimensions")
    return labels


def _axes(labels: Labels, wanted: Labels) -> list[int]:
    return [labels.index(each) for each in wanted]


def _without_broadcasts(x: Tensor, labels: Labels, sizes: Mapping[str | int, int]) -> tuple[Tensor, Labels]:
    """A dimension that broadcasts is dropped, which makes it the other operand's own."""
    kept = [d for d, label in enumerate(labels) if x.shape[d] == sizes[label]]
    return x.reshape(x.shape[d] for d in kept), [labels[d] for d in kept]


def _contracted(
    a: Tensor, left: Labels, b: Tensor, right: Labels, kept: set[str | int], dtype: ElementType | None
) -> tuple[Tensor, Labels]:
    shared = [each for each in left if each in right]
    batch = [each for each in shared if each in kept]
    summed = [each for each in shared if each not in kept]
    product = a.dot(b, (_axes(left, summed), _axes(right, summed)), (_axes(left, batch), _axes(right, batch)), dtype)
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


def diagonal_number(x: Tensor, shape: Sequence[int]) -> Tensor:
    """0 on the main diagonal of each matrix, and positive above it."""
    return x.iota(shape, -1) - x.iota(shape, -2)


def diagonal(x: Tensor, k: int = 0) -> Tensor:
    """One diagonal of each matrix, numbered as in `diagonal_number`."""
    *batch, rows, columns = x.shape
    length = min(rows + min(k, 0), columns - max(k, 0))
    first = k if k >= 0 else -k * columns
    flat = x.reshape((*batch, rows * columns))
    return flat.slice(-1, first, first + max((length - 1) * (columns + 1) + 1, 0), columns + 1)


def lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """Both triangular factors in one matrix, and the row that each row in turn was swapped with."""
    letter = {"f32": "s", "f64": "d", "c64": "c", "c128": "z"}.get(str(a.dtype))
    if letter is None:
        raise UnsupportedError(f"pyxla cannot factor matrices of {a.dtype}")
    shapes = [a.instruction.shape, Shape(ElementType.S32, a.shape[:-1]), Shape(ElementType.S32, a.shape[:-2])]
    call = a.build.emit(ops.CustomCall(f"lapack_{letter}getrf_ffi"), a.instruction, shape=Shape.tuple(shapes))
    factors, pivots, _ = a.wrap(call).parts()
    return factors, pivots - 1


def determinant_factors(a: Tensor) -> Tensor:
    """For each matrix, a vector whose product is its determinant."""
    factors, pivots = lu(a)
    terms = diagonal(factors)
    return pivots.equals(pivots.iota(pivots.shape, -1)).where(terms, -terms)
