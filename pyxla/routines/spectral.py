"""Eigenvalues and singular values. A matrix that is not finite gives NaN and the status 1.

Vectors are fixed only up to a sign or a phase, and the two forms of a routine may choose differently.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.errors import VerifyError
from pyxla.ir import ElementType, Shape
from pyxla.routines.householder import SWEEP_PARTS, norm, reflection_bytes
from pyxla.routines.routine import SMALL, STATUS, Job, Routine, is_small, padded_bytes


def _failure(arrays: int) -> tuple[Any, ...]:
    return *[np.nan] * arrays, 1


def _merge_bytes(dtype: ElementType, n: int) -> int:
    """The work space of c/merge.h: two matrices, and ten arrays of 64-bit numbers."""
    return 0 if is_small(n) else padded_bytes(dtype, 2 * n, n + 8) + 10 * 8 * (n + 16)


def _plan_eigh(dtype: ElementType, n: int) -> Job:
    results = [Shape(dtype, (n, n)), Shape(dtype.real_type, (n,)), STATUS]
    steps = padded_bytes(dtype, 3 + SWEEP_PARTS, n + 1), _merge_bytes(dtype, n), reflection_bytes(dtype, n, n, n)
    work_bytes = padded_bytes(dtype, 2 * n + 3, n + 1) + max(steps)
    return Job(results, (n,), 10 * n**3 + 200 * n, work_bytes).blocked(dtype, n, n)


def _eigh(a: np.ndarray) -> tuple[Any, ...]:
    """From the lower triangle of a Hermitian matrix: the vectors as columns, and the values, rising."""
    if not np.isfinite(np.tril(a)).all():
        return _failure(2)
    values, vectors = np.linalg.eigh(a)
    return vectors, values, 0


def _plan_svd(dtype: ElementType, m: int, n: int, vectors: int, full: int) -> Job:
    if m < n:
        raise VerifyError(f"svd takes no matrix that is wider than it is tall, as {m} x {n} is")
    count = (m if full else n) if vectors else 0
    factors = [Shape(dtype, (count, m)), Shape(dtype, (n, n))] if vectors else []
    has_qr = m >= 2 * n and not is_small(n)
    steps = [padded_bytes(dtype, 3 + 2 * SWEEP_PARTS, m), reflection_bytes(dtype, n, max(count, n), m)]
    squares = padded_bytes(dtype, (2 * bool(vectors) + has_qr) * n + 6, n + 1)  # V, its reflectors, R, and some rows
    work_bytes = padded_bytes(dtype, n + count, m) + squares + max(*steps, _merge_bytes(dtype, n) if vectors else 0)
    cost = 6 * m * n * (n + count) + 200 * n
    return Job([Shape(dtype.real_type, (n,)), *factors, STATUS], (m, n, count), cost, work_bytes).blocked(dtype, n, m)


def _svd(a: np.ndarray, vectors: int, full: int) -> tuple[Any, ...]:
    """The values, falling; then, if `vectors`, the left and the right vectors as rows."""
    if not np.isfinite(a).all():
        return _failure(3 if vectors else 1)
    if not vectors:
        return np.linalg.svd(a, compute_uv=False), 0
    u, values, v_adjoint = np.linalg.svd(a, full_matrices=bool(full))
    return values, u.T, v_adjoint.conj(), 0


def _plan_schur(dtype: ElementType, n: int, balance: int, vectors: int) -> Job:
    results = [*[Shape(dtype.real_type, (n,))] * 3, STATUS, *[Shape(dtype, (n, n))] * (2 if vectors else 0)]
    return Job(results, (n, balance, vectors), 30 * n**3, padded_bytes(dtype, (2 if vectors else 1) * n + 2, n), SMALL)


def _schur(a: np.ndarray, balance: int, vectors: int) -> tuple[Any, ...]:
    """The eigenvalues' two parts, S's diagonal and the status; then, if `vectors`, T and Z with `a = S Z T Z* / S`.

    Z is unitary. T is upper triangular, but if `a` is real it has a block [[p, q], [r, p]] for each complex pair.
    S is the identity unless `balance` allows powers of two there, which bring rows and columns to like sizes.
    """
    if not np.isfinite(a).all():
        return *_failure(3), np.nan, np.nan
    n, t = len(a), a.astype(np.result_type(a, np.float64))
    scales = _balance(t) if balance else np.ones(n)
    if not vectors:
        values = np.linalg.eigvals(t)
        return values.real, values.imag, scales, 0
    z, values = np.eye(n, dtype=t.dtype), np.zeros(n, complex)

    def change_basis(start: int, first_vectors: np.ndarray) -> None:
        q = np.linalg.qr(first_vectors, mode="complete").Q
        span = slice(start, start + len(q))
        t[span] = q.conj().T @ t[span]
        t[:, span], z[:, span] = t[:, span] @ q, z[:, span] @ q

    j = 0
    while j < n:
        # Split off one eigenvector, or the plane of a complex pair. The SVD finds it well even if it is defective.
        value = np.linalg.eigvals(t[j:, j:])[0]
        is_pair = np.isrealobj(t) and value.imag != 0
        value = value.real if value.imag == 0 else value
        vector = np.linalg.svd(t[j:, j:] - value * np.eye(n - j)).Vh[-1].conj()
        change_basis(j, np.stack([vector.real, vector.imag], axis=1) if is_pair else vector[:, None])
        if is_pair:
            t[j + 2 :, j : j + 2] = 0
            angle = np.arctan2(t[j + 1, j + 1] - t[j, j], t[j, j + 1] + t[j + 1, j]) / 2
            change_basis(j, np.array([[np.cos(angle)], [np.sin(angle)]]))
            t[j + 1, j + 1] = t[j, j]
            values[j : j + 2] = t[j, j] + np.array([1j, -1j]) * np.sqrt(abs(t[j, j + 1])) * np.sqrt(abs(t[j + 1, j]))
        else:
            t[j + 1 :, j], values[j] = 0, t[j, j]
        j += 2 if is_pair else 1
    return values.real, values.imag, scales, 0, t, z


def _balance(a: np.ndarray) -> np.ndarray:
    """Scale columns up and rows down alike, in place, and give the factors."""
    scales, changed = np.ones(len(a)), True
    while changed:
        changed = False
        for j in range(len(a)):
            column, row = norm(a[:, j]), norm(a[j])
            factor = 2.0 if row > 4 * column else 0.5 if column > 4 * row else 1.0
            if column and row and factor != 1 and 2.0**-30 < scales[j] * factor < 2.0**30:
                a[:, j] *= factor
                a[j] /= factor
                scales[j] *= factor
                changed = True
    return scales


def _plan_eigenvectors(dtype: ElementType, n: int, real: int) -> Job:
    return Job([Shape(dtype, (n, n))], (n, real), 8 * n**3, padded_bytes(dtype, 2 * n + 2, n), SMALL)


def _eigenvectors(t: np.ndarray, z: np.ndarray, values: np.ndarray, real: int) -> tuple[Any, ...]:
    """`z` times the eigenvectors of a Schur form, as columns of length 1 whose largest entry is real.

    If the matrix was `real`, so are the vectors of its real eigenvalues.
    """
    n, t, z = len(t), t.astype(complex), z.astype(complex)
    for j in range(n - 1):
        if t[j + 1, j] != 0:  # a block [[p, q], [r, p]], whose first eigenvector becomes the first axis
            vector = np.array([values[j] - t[j + 1, j + 1], t[j + 1, j]])
            x, y = vector / norm(vector)
            q, pair = np.array([[x, -y.conj()], [y, x.conj()]]), slice(j, j + 2)
            t[pair] = q.conj().T @ t[pair]
            t[:, pair], z[:, pair] = t[:, pair] @ q, z[:, pair] @ q
    x = np.eye(n, dtype=complex)
    least = np.maximum(np.finfo(values.dtype).eps * abs(values), np.float64(abs(t).max() or 1) * 1e-100)
    for i in reversed(range(n - 1)):
        gaps = values[i + 1 :] - values[i]
        x[i, i + 1 :] = t[i, i + 1 :] @ x[i + 1 :, i + 1 :] / np.where(abs(gaps) < least[i + 1 :], least[i + 1 :], gaps)
        x /= np.maximum(abs(x[i]), 1)
    x = z @ x
    largest = x[abs(x).argmax(axis=0), range(n)]
    x *= largest.conj() / abs(largest)
    x = np.where(values.imag == 0, x.real, x) if real else x
    return (x / norm(x),)


EIGH = Routine("eigh", "nn", _plan_eigh, _eigh)
SVD = Routine("svd", "mn", _plan_svd, _svd, ("vectors", "full"))
SCHUR = Routine("schur", "nn", _plan_schur, _schur, ("balance", "vectors"))
EIGENVECTORS = Routine(
    "eigenvectors", "nn nn n", _plan_eigenvectors, _eigenvectors, ("real",), (ElementType.C64, ElementType.C128)
)
