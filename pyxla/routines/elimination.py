"""Gaussian elimination and substitution: LU, Cholesky, and triangular and tridiagonal solves."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.ir import ElementType, Shape
from pyxla.routines.routine import MOST_SCRATCH_BYTES, STATUS, Job, Routine, padded_bytes

_STRIP_BYTES = 256  # of each row of a right-hand side, for one task
_FEWEST_WIDE_STRIPS = 8


def _across(entries: int, most: int) -> int:
    """Matrices go one to a lane only while all their entries stay in the first-level cache."""
    return entries if entries <= most else 0


def _first(failed: np.ndarray) -> int:
    """The place of the first failure, counted from 1, or 0."""
    return int(failed.argmax()) + 1 if failed.any() else 0


def _rough_magnitude(x: Any) -> Any:
    """What LAPACK compares to choose a pivot."""
    return abs(x.real) + abs(x.imag)


def _plan_lu(dtype: ElementType, m: int, n: int) -> Job:
    results = [Shape(dtype, (m, n)), Shape(ElementType.S32, (min(m, n),)), STATUS]
    job = Job(results, (m, n), m * n * (min(m, n) + 8), padded_bytes(dtype, m, n), across=_across(m * n, 400))
    return job.blocked(dtype, min(m, n), max(m, n))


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


def _plan_cholesky(dtype: ElementType, n: int) -> Job:
    results, cost = [Shape(dtype, (n, n)), STATUS], n * n * (n // 2 + 8)
    return Job(results, (n,), cost, padded_bytes(dtype, n + 1, n), across=_across(n * n, 1024)).blocked(dtype, n, n)


def _cholesky(a: np.ndarray) -> tuple[Any, ...]:
    """From the lower triangle: L, and the first pivot that is zero or negative. As in JAX, NaN only spreads."""
    a, pivots = np.tril(a), np.zeros(len(a))
    for j in range(len(a)):
        column = a[j:, j] - a[j:, :j] @ a[j, :j].conj()
        pivots[j], root = column[0].real, np.sqrt(column[0].real)
        a[j:, j], a[j, j] = column / root, root
    return a, _first(pivots <= 0)


def _plan_triangular_solve(dtype: ElementType, m: int, n: int, lower: int, unit: int, transposed: int) -> Job:
    # Each task reads the whole triangle, so a large system gets wider strips, while they fit in scratch.
    narrow = _STRIP_BYTES // dtype.byte_width
    wide = (k * narrow for k in (3, 2) if min(m, n) >= _FEWEST_WIDE_STRIPS * k * narrow)
    width = next((x for x in wide if padded_bytes(dtype, m + 256, x) <= MOST_SCRATCH_BYTES), max(min(n, narrow), 1))
    sizes, cost, work_bytes = (m, n, lower, unit, transposed, width), m * m * (width + 8), padded_bytes(dtype, m, width)
    across = _across(m * (m + n), 1088) if n < 16 else 0
    return Job([Shape(dtype, (m, n))], sizes, cost, work_bytes, tasks=-(-n // width), across=across).blocked(
        dtype, m, max(m, width)
    )


def _triangular_solve(a: np.ndarray, b: np.ndarray, lower: int, unit: int, transposed: int) -> tuple[Any, ...]:
    """The x with `a x = b`. It reads one triangle of a, after any transpose, and takes ones for a `unit` diagonal."""
    a, x, m = a.mT if transposed else a, b.copy(), a.shape[-1]
    for i in range(m) if lower else reversed(range(m)):
        known = slice(0, i) if lower else slice(i + 1, m)
        x[..., i : i + 1, :] -= a[..., i : i + 1, known] @ x[..., known, :]
        if not unit:
            x[..., i, :] /= a[..., i, i, None]
    return (x,)


def _plan_tridiagonal_solve(dtype: ElementType, m: int, n: int, perturb: int) -> Job:
    return Job([Shape(dtype, (m, n)), STATUS], (m, n, perturb), 8 * m * (n + 2), 3 * m * dtype.byte_width)


def _tridiagonal_solve(
    below: np.ndarray, diagonal: np.ndarray, above: np.ndarray, b: np.ndarray, perturb: int
) -> tuple[Any, ...]:
    """The solution, by partial pivoting, and the first zero pivot. With `perturb`, tiny pivots are enlarged."""
    m, x = len(b), b.copy()
    if not m:
        return x, 0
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
    "triangular_solve",
    "mm mn",
    _plan_triangular_solve,
    _triangular_solve,
    ("lower", "unit", "transposed"),
    takes_batch=True,
)
TRIDIAGONAL_SOLVE = Routine("tridiagonal_solve", "m m m mn", _plan_tridiagonal_solve, _tridiagonal_solve, ("perturb",))
