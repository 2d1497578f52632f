"""Factorizations made of Householder reflectors, stored as LAPACK stores them.

A reflector is `I - tau v v*`. The first entry of v is 1, and the rest are kept in the entries that it turned to zero.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.errors import VerifyError
from pyxla.ir import ElementType, Shape
from pyxla.routines.routine import SMALL, Job, Routine, is_small, padded_bytes

SWEEP_PARTS = 8  # as in c/sweeps.h


def norm(x: np.ndarray) -> Any:
    """The length of a vector, or of each column, without overflow."""
    return np.hypot.reduce(abs(x), axis=0, initial=0)


def _make_reflector(x: np.ndarray) -> Any:
    """Store in x the reflector whose adjoint takes it to a real multiple of the first axis, and give its tau."""
    alpha = x[0]
    if alpha.imag == 0 and not x[1:].any():
        return 0
    if norm(x) < 2.0**-480:  # near underflow, too few digits are left to make it orthogonal
        x *= 2.0**480
        tau = _make_reflector(x)
        x[0] *= 2.0**-480
        return tau
    beta = -np.copysign(norm(x), alpha.real)
    x[0], x[1:] = beta, x[1:] / (alpha - beta)
    return (beta - alpha) / beta


def _reflect(a: np.ndarray, stored: np.ndarray, tau: Any) -> None:
    """Multiply `a` in place by a reflector, from the left."""
    if tau != 0:
        v = np.concatenate([np.ones(1, a.dtype), stored[1:]])
        a -= tau * np.outer(v, v.conj() @ a)


def _widen(a: np.ndarray) -> np.ndarray:
    return a.astype(np.result_type(a, np.float64))


def reflection_bytes(dtype: ElementType, count: int, columns: int, length: int) -> int:
    """The work space in which c/reflections.h applies `count` reflectors to so many columns of that length."""
    if is_small(count):
        return padded_bytes(dtype, 1, length)
    block = 64 if dtype is ElementType.F32 else 32
    return padded_bytes(dtype, block, length) + padded_bytes(dtype, 2 * (block + columns), block)


def _reflecting(dtype: ElementType, results: list[Shape], sizes: tuple[int, ...], m: int, n: int, k: int) -> Job:
    """For `k` reflectors and a matrix of m x n."""
    work_bytes = padded_bytes(dtype, n, m) + reflection_bytes(dtype, k, n, m)
    return Job(results, sizes, 3 * m * n * k, work_bytes).blocked(dtype, k, max(m, n))


def _plan_qr(dtype: ElementType, h: int, w: int, transposed: int) -> Job:
    m, n = (w, h) if transposed else (h, w)
    return _reflecting(dtype, [Shape(dtype, (n, m)), Shape(dtype, (min(m, n),))], (m, n, transposed), m, n, min(m, n))


def _qr(a: np.ndarray, transposed: int) -> tuple[Any, ...]:
    """The transpose of R with the reflectors below it, and the taus. The routines that use those take them so."""
    a = a.T if transposed else a
    packed, _, taus = _pivoted_qr(a, np.ones(a.shape[1]))
    return packed.T, taus


def _plan_pivoted_qr(dtype: ElementType, m: int, n: int) -> Job:
    results = [Shape(dtype, (m, n)), Shape(ElementType.S32, (n,)), Shape(dtype, (min(m, n),))]
    return Job(results, (m, n), 3 * m * n * min(m, n), padded_bytes(dtype, n + 1, m), SMALL)


def _pivoted_qr(a: np.ndarray, leading: np.ndarray) -> tuple[Any, ...]:
    """R with the reflectors below it, the columns' order from 1, and the taus.

    The columns that `leading` marks come first, in order; after them, always the longest that is left.
    """
    a, order, taus = _widen(a), np.arange(a.shape[1]), []
    for j in range(min(a.shape)):
        marked = leading[order[j:]] != 0
        pivot = j + int(np.argmax(marked if marked.any() else norm(a[j:, j:])))
        a[:, [j, pivot]], order[[j, pivot]] = a[:, [pivot, j]], order[[pivot, j]]
        taus.append(_make_reflector(a[j:, j]))
        _reflect(a[j:, j + 1 :], a[j:, j], np.conj(taus[j]))
    return a, order + 1, taus


def _plan_orthogonal_factor(dtype: ElementType, m: int, n: int, k: int) -> Job:
    if not k <= n <= m:
        raise VerifyError(f"{k} reflectors cannot give the first {n} columns of a matrix of size {m}")
    return _reflecting(dtype, [Shape(dtype, (m, n))], (m, n, k), m, n, k)


def _orthogonal_factor(a: np.ndarray, taus: np.ndarray) -> tuple[Any, ...]:
    """The first columns of Q, the product of the reflectors."""
    q = _widen(np.eye(*a.T.shape, dtype=a.dtype))
    for j in reversed(range(len(taus))):
        _reflect(q[j:, j:], a[j, j:], taus[j])
    return (q,)


def _plan_apply_reflectors(dtype: ElementType, m: int, n: int, k: int, p: int, adjoint: int) -> Job:
    if k > min(m, n):
        raise VerifyError(f"a matrix of {m} x {n} cannot hold {k} reflectors")
    return _reflecting(dtype, [Shape(dtype, (m, p))], (m, n, k, p, adjoint), m, p, k)


def _apply_reflectors(a: np.ndarray, taus: np.ndarray, c: np.ndarray, adjoint: int) -> tuple[Any, ...]:
    """`Q c`, or `Q* c`."""
    c = _widen(c)
    for j in range(len(taus)) if adjoint else reversed(range(len(taus))):
        _reflect(c[j:], a[j, j:], taus[j].conj() if adjoint else taus[j])
    return (c,)


def _plan_hessenberg(dtype: ElementType, n: int) -> Job:
    results = [Shape(dtype, (n, n)), Shape(dtype, (max(n - 1, 0),))]
    return Job(results, (n,), 4 * n**3, padded_bytes(dtype, n + 2, n), SMALL)


def _hessenberg(a: np.ndarray) -> tuple[Any, ...]:
    """`Q* a Q`, which is zero below its subdiagonal, with the reflectors in that space; and the taus."""
    a, taus = _widen(a), []
    for j in range(len(a) - 1):
        stored = a[j + 1 :, j]
        taus.append(_make_reflector(stored))
        _reflect(a[:, j + 1 :].T, stored.conj(), taus[j])
        _reflect(a[j + 1 :, j + 1 :], stored, np.conj(taus[j]))
    return a, taus


def _plan_tridiagonalize(dtype: ElementType, n: int) -> Job:
    off = max(n - 1, 0)
    results = [Shape(dtype, (n, n)), Shape(dtype.real_type, (n,)), Shape(dtype.real_type, (off,)), Shape(dtype, (off,))]
    return Job(results, (n,), 2 * n**3, padded_bytes(dtype, n + 4 + SWEEP_PARTS, n + 1), SMALL * is_small(n))


def _tridiagonalize(a: np.ndarray) -> tuple[Any, ...]:
    """`hessenberg` within the lower triangle of a Hermitian matrix; the diagonal, the subdiagonal and the taus."""
    reduced, taus = _hessenberg(np.tril(a, -1) + np.tril(a, -1).conj().T + np.diag(a.diagonal().real))
    diagonal = reduced.diagonal().real
    return np.tril(reduced, -1) + np.diag(diagonal) + np.triu(a, 1), diagonal, reduced.diagonal(-1).real, taus


QR = Routine("qr", "hw", _plan_qr, _qr, ("transposed",))
PIVOTED_QR = Routine("pivoted_qr", "mn n", _plan_pivoted_qr, _pivoted_qr)
ORTHOGONAL_FACTOR = Routine("orthogonal_factor", "nm k", _plan_orthogonal_factor, _orthogonal_factor)
APPLY_REFLECTORS = Routine("apply_reflectors", "nm k mp", _plan_apply_reflectors, _apply_reflectors, ("adjoint",))
HESSENBERG = Routine("hessenberg", "nn", _plan_hessenberg, _hessenberg)
TRIDIAGONALIZE = Routine("tridiagonalize", "nn", _plan_tridiagonalize, _tridiagonalize)
