"""Gaussian elimination and substitution: LU, Cholesky, and triangular and tridiagonal solves."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.ir import ElementType, Shape
from pyxla.routines.routine import STATUS, Job, Routine, size_flags

_PANEL_BYTES = 2 * 64 * (128 + 4)  # what `subtract_product` in c/product.h packs, with the widest vectors


def _blocked(results: list[Shape], sizes: tuple[int, ...], cost: int, flags: tuple[str, ...]) -> Job:
    return Job(results, sizes, cost, _PANEL_BYTES if flags else 0, flags)


def _first(failed: np.ndarray) -> int:
    """The place of the first failure, counted from 1, or 0."""
    return int(failed.argmax()) + 1 if failed.any() else 0


def _rough_magnitude(x: Any) -> Any:
    """What LAPACK compares to choose a pivot."""
    return abs(x.real) + abs(x.imag)


def _plan_lu(kind: ElementType, m: int, n: int) -> Job:
    results = [Shape(kind, (m, n)), Shape(ElementType.S32, (min(m, n),)), STATUS]
    return _blocked(results, (m, n), m * n * min(m, n), size_flags(min(m, n)))


def _lu(a: np.ndarray) -> tuple[Any, ...]:
    """L below the diagonal and U from it on; the row that each step swapped in, and the first zero pivot, from 1."""
    a, pivots = a.copy(), []
    for j in range(min(a.shape)):
        sizes = _rough_magnitude(a[j:, j])
        pivot = j if np.isnan(sizes[0]) else j + int(np.nanargmax(sizes))
        pivots.append(pivot + 1)
        a[[j, pivot]] = a[[pivot, j]]
        if a[j, j] != 0:
            a[j + 1 :, j] /= a[j, j]
        a[j + 1 :, j + 1 :] -= np.outer(a[j + 1 :, j], a[j, j + 1 :])
    return a, pivots, _first(a.diagonal() == 0)


def _plan_cholesky(kind: ElementType, n: int) -> Job:
    return _blocked([Shape(kind, (n, n)), STATUS], (n,), n**3 // 2, size_flags(n))


def _cholesky(a: np.ndarray) -> tuple[Any, ...]:
    """From the lower triangle: L below the diagonal and its adjoint above; the first pivot that is not positive."""
    a = np.tril(a)
    for j in range(len(a)):
        column = a[j:, j] - a[j:, :j] @ a[j, :j].conj()
        root = np.sqrt(column[0].real)
        a[j:, j], a[j, j] = column / root, root
    return a + np.tril(a, -1).conj().T, _first(~(a.diagonal().real > 0))


def _plan_triangular_solve(kind: ElementType, m: int, n: int, lower: int, unit: int) -> Job:
    return _blocked([Shape(kind, (m, n))], (m, n, lower, unit), m * m * n, size_flags(m, m, max(n, m // 8)))


def _triangular_solve(a: np.ndarray, b: np.ndarray, lower: int, unit: int) -> tuple[Any, ...]:
    """The x with `a x = b`. It reads one triangle of a, and takes the diagonal for ones if `unit`."""
    x, m = b.copy(), a.shape[-1]
    for i in range(m) if lower else reversed(range(m)):
        known = slice(0, i) if lower else slice(i + 1, m)
        x[..., i : i + 1, :] -= a[..., i : i + 1, known] @ x[..., known, :]
        if not unit:
            x[..., i, :] /= a[..., i, i, None]
    return (x,)


def _plan_tridiagonal_solve(kind: ElementType, m: int, n: int, perturb: int) -> Job:
    return Job([Shape(kind, (m, n)), STATUS], (m, n, perturb), 8 * m * (n + 2), 3 * m * kind.byte_width)


def _tridiagonal_solve(
    below: np.ndarray, diagonal: np.ndarray, above: np.ndarray, b: np.ndarray, perturb: int
) -> tuple[Any, ...]:
    """The solution, by partial pivoting, and the first zero pivot. With `perturb`, tiny pivots are enlarged."""
    m, x = len(b), b.copy()
    rows = np.stack([below, diagonal, np.append(above[:-1], above.dtype.type(0))], axis=1)
    rows[0] = *rows[0, 1:], 0  # once it is reached, a row starts at its diagonal
    for i in range(m - 1):
        if _rough_magnitude(rows[i + 1, 0]) > _rough_magnitude(rows[i, 0]):
            rows[[i, i + 1]], x[[i, i + 1]] = rows[[i + 1, i]], x[[i + 1, i]]
        factor = rows[i + 1, 0] / rows[i, 0] if rows[i, 0] != 0 else 0
        rows[i + 1] = *(rows[i + 1, 1:] - factor * rows[i, 1:]), 0
        x[i + 1] -= factor * x[i]
    pivots = rows[:, 0]
    if perturb:
        least = np.finfo(b.dtype).eps * (_rough_magnitude(rows).max() or 1)
        pivots = np.where(_rough_magnitude(pivots) < least, np.copysign(least, pivots.real), pivots)
    for i in reversed(range(m)):
        x[i] = (x[i] - rows[i, 1 : m - i] @ x[i + 1 : i + 3]) / pivots[i]
    return x, _first(pivots == 0)


LU = Routine("lu", "mn", _plan_lu, _lu)
CHOLESKY = Routine("cholesky", "nn", _plan_cholesky, _cholesky)
TRIANGULAR_SOLVE = Routine(
    "triangular_solve", "mm mn", _plan_triangular_solve, _triangular_solve, ("lower", "unit"), takes_batch=True
)
TRIDIAGONAL_SOLVE = Routine("tridiagonal_solve", "m m m mn", _plan_tridiagonal_solve, _tridiagonal_solve, ("perturb",))
