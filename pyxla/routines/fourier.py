"""Discrete Fourier transforms of many short signals, whose length has only small prime factors.

A complex array is passed as a real one with a last dimension of 2. The last operand of each routine is a constant
table of roots of unity, so that the C computes no sine.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyxla.errors import VerifyError
from pyxla.ir import Builder, ElementType, Instruction, Shape
from pyxla.routines.routine import GROUP, REAL, VECTOR_BYTES, Job, Routine, reinterpret

_LARGEST_FACTOR = 97  # from about here on, a convolution of twice the length is cheaper


def transform(
    build: Builder, x: Instruction, inverse: bool, rows_in: bool = False, rows_out: bool = False, twisted: bool = False
) -> Instruction:
    """The transform of each column of a batch of complex matrices, or with `rows_in` of each row.

    The results are columns, or with `rows_out` rows, as they must be for rows. If `twisted`, element j of column k is
    first multiplied by the root of unity `jk / (size of the matrix)`.
    """
    _, height, width = x.shape.dimensions
    n, count = (width, height) if rows_in else (height, width)
    table = [roots(np.arange(n), n).view(float)]
    if twisted:
        # The twist is the product of one root for the column's place in its group, and one for the group.
        powers = np.arange(n) * (-1 if inverse else 1)
        within = roots(np.outer(powers, range(GROUP)), n * count)
        groups = roots(np.outer(range(0, count, GROUP), powers), n * count)
        table += [within.ravel().view(float), groups.ravel().view(float)]
    constant = build.constant(np.concatenate(table), x.shape.element_type.real_type)
    options = {"inverse": inverse, "rows_in": rows_in, "rows_out": rows_out, "twisted": twisted}
    return _as_complex(build, *FFT(build, _as_pairs(build, x), constant, **options))


def from_real(build: Builder, x: Instruction, rows: bool) -> Instruction:
    """The first half of the transform of each column or row of a batch of real matrices. Its length is even."""
    table = _all_roots(build, x.shape.dimensions[1 + rows], x.shape.element_type)
    return _as_complex(build, *RFFT(build, x, table, rows=rows))


def to_real(build: Builder, x: Instruction, rows: bool) -> Instruction:
    """The inverse of `from_real`."""
    table = _all_roots(build, 2 * x.shape.dimensions[1 + rows] - 2, x.shape.element_type.real_type)
    return IRFFT(build, _as_pairs(build, x), table, rows=rows)[0]


def _as_pairs(build: Builder, x: Instruction) -> Instruction:
    return reinterpret(build, x, Shape(x.shape.element_type.real_type, (*x.shape.dimensions, 2)))


def _as_complex(build: Builder, pairs: Instruction) -> Instruction:
    return reinterpret(build, pairs, Shape(pairs.shape.element_type.complex_type, pairs.shape.dimensions[:-1]))


def roots(powers: np.ndarray, n: int) -> np.ndarray:
    """`exp(-2πi powers / n)`. Whole quarter turns are taken out first, and so are exact."""
    quarters, rest = np.divmod(powers % n * 4 + n // 2, n)
    return np.array([1, -1j, -1, 1j, 1])[quarters] * np.exp((rest - n // 2) * (-0.5j * np.pi / n))  # type: ignore[no-any-return]


def small_factors(n: int) -> list[int]:
    """The prime factors of n that the routines can deal with, rising."""
    factors = []
    for factor in range(2, _LARGEST_FACTOR + 1):
        while n > 1 and n % factor == 0:
            factors.append(factor)
            n //= factor
    return factors


def is_smooth(n: int) -> bool:
    return math.prod(small_factors(n)) == n


def _all_roots(build: Builder, n: int, dtype: ElementType) -> Instruction:
    return build.constant(roots(np.arange(n), n).view(float), dtype)


def _job(result: Shape, n: int, count: int, fits: bool, *sizes: int, batch: int) -> Job:
    """For `count` signals of length `n` in each of `batch` matrices. `fits` says whether the other sizes are right."""
    if not (fits and is_smooth(n) and n < 2**30):
        raise VerifyError(f"the operands do not fit a transform of length {n}, or it has a large prime factor")
    work_bytes = (n + 1 + _LARGEST_FACTOR) * 2 * VECTOR_BYTES + 4 * (n + 16)
    cost = GROUP * n * (8 + 3 * sum(small_factors(n)))
    flags = ("HAS_ODD_FACTOR",) if n & (n - 1) else ()
    return Job([result], (n, count, *sizes), cost, work_bytes, flags, tasks=batch * -(-count // GROUP))


def _plan_fft(
    dtype: ElementType, b: int, h: int, w: int, p: int, t: int, inverse: int, rows_in: int, rows_out: int, twisted: int
) -> Job:
    """The operands are [batch, height, width, parts] and [table]."""
    n, count = (w, h) if rows_in else (h, w)
    circles = 1 + GROUP + -(-count // GROUP) if twisted else 1  # of n roots, as `transform` lays them out
    fits = p == 2 and t == 2 * n * circles and not (rows_in and (twisted or not rows_out))
    result = Shape(dtype, (b, count, n, 2) if rows_out else (b, n, count, 2))
    return _job(result, n, count, fits, inverse, rows_in, rows_out, twisted, batch=b)


def _fft(x: np.ndarray, table: np.ndarray, inverse: int, rows_in: int, rows_out: int, twisted: int) -> tuple[Any, ...]:
    x = _complex(x) if rows_in else _complex(x).mT
    if twisted:
        x = x * roots(np.outer(range(x.shape[1]), range(x.shape[2])) * (-1 if inverse else 1), x[0].size)
    y = np.fft.ifft(x) if inverse else np.fft.fft(x)
    return (_pairs(y if rows_out else y.mT),)


def _plan_rfft(dtype: ElementType, b: int, h: int, w: int, t: int, rows: int) -> Job:
    n, count = (w, h) if rows else (h, w)
    result = Shape(dtype, (b, h, n // 2 + 1, 2) if rows else (b, n // 2 + 1, w, 2))
    return _job(result, n // 2, count, n % 2 == 0 and t == 2 * n, rows, batch=b)


def _rfft(x: np.ndarray, table: np.ndarray, rows: int) -> tuple[Any, ...]:
    return (_pairs(np.fft.rfft(x.astype(float), axis=2 if rows else 1)),)


def _plan_irfft(dtype: ElementType, b: int, h: int, w: int, p: int, t: int, rows: int) -> Job:
    n, count = (max(w - 1, 0), h) if rows else (max(h - 1, 0), w)
    result = Shape(dtype, (b, h, 2 * n) if rows else (b, 2 * n, w))
    return _job(result, n, count, p == 2 and t == 4 * n, rows, batch=b)


def _irfft(x: np.ndarray, table: np.ndarray, rows: int) -> tuple[Any, ...]:
    return (np.fft.irfft(_complex(x), axis=2 if rows else 1),)


def _complex(pairs: np.ndarray) -> np.ndarray:
    return pairs.astype(float, order="C").view(complex)[..., 0]


def _pairs(x: np.ndarray) -> np.ndarray:
    return np.stack([x.real, x.imag], axis=-1)


FFT = Routine("fft", "bhwp t", _plan_fft, _fft, ("inverse", "rows_in", "rows_out", "twisted"), REAL)
RFFT = Routine("rfft", "bhw t", _plan_rfft, _rfft, ("rows",), REAL)
IRFFT = Routine("irfft", "bhwp t", _plan_irfft, _irfft, ("rows",), REAL)
