"""Discrete Fourier transforms of many short signals, whose length has only small prime factors.

A complex array is two real ones, as it is elsewhere in compiled code. The last operand of each routine is a constant
table of roots of unity, so that the C computes no sine.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyxla.errors import VerifyError
from pyxla.ir import Builder, ElementType, Instruction, Shape
from pyxla.routines.routine import GROUP, REAL, VECTOR_BYTES, Job, Routine

Signal = tuple[Instruction, Instruction]
"""The real and the imaginary part."""

_LARGEST_FACTOR = 97  # from about here on, a convolution of twice the length is cheaper
_CHUNK = 32  # as in c/butterflies.h


def transform(
    build: Builder, x: Signal, scale: float, *, rows_in: bool = False, rows_out: bool = False, twisted: bool = False
) -> Signal:
    """`scale` times the transform of each column of a batch of matrices, or with `rows_in` of each row.

    The results are columns, or with `rows_out` rows. If `twisted`, element j of signal k is first multiplied by the
    root of unity `jk / (size of the matrix)`.
    """
    _, height, width = x[0].shape.dimensions
    n, count = (width, height) if rows_in else (height, width)
    table = [np.array([scale]), roots(np.arange(n), n).view(float)]
    if twisted:
        # The twist is the product of one root for the signal's place in its group, and one for the group.
        within = roots(np.outer(range(n), range(GROUP)), n * count)
        groups = roots(np.outer(range(0, count, GROUP), range(n)), n * count)
        table += [np.stack([within.real, within.imag], axis=1).ravel(), groups.ravel().view(float)]
    constant = build.constant(np.concatenate(table), x[0].shape.element_type)
    real, imaginary = FFT(build, *x, constant, rows_in=rows_in, rows_out=rows_out, twisted=twisted)
    return real, imaginary


def from_real(build: Builder, rows: Instruction) -> Signal:
    """The first half of the transform of each real row, whose length is even."""
    real, imaginary = RFFT(build, rows, _all_roots(build, rows.shape.dimensions[1], rows.shape.element_type))
    return real, imaginary


def to_real(build: Builder, rows: Signal) -> Instruction:
    """The inverse of `from_real`."""
    return IRFFT(build, *rows, _all_roots(build, 2 * rows[0].shape.dimensions[1] - 2, rows[0].shape.element_type))[0]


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


def _all_roots(build: Builder, n: int, kind: ElementType) -> Instruction:
    return build.constant(roots(np.arange(n), n).view(float), kind)


def _job(results: list[Shape], n: int, count: int, spare_table: int, *sizes: int, batch: int = 1) -> Job:
    if spare_table or not is_smooth(n) or n >= 2**30:
        raise VerifyError(f"a transform of length {n} needs its own table, and no prime factor over {_LARGEST_FACTOR}")
    work_bytes = (n + 1 + max(_CHUNK, _LARGEST_FACTOR)) * 2 * VECTOR_BYTES + 4 * (n + 16)
    cost = GROUP * n * (8 + 3 * sum(small_factors(n)))
    flags = ("HAS_ODD_FACTOR",) if n & (n - 1) else ()
    return Job(results, (n, count, *sizes), cost, work_bytes, flags, tasks=batch * -(-count // GROUP))


def _plan_fft(kind: ElementType, b: int, h: int, w: int, t: int, rows_in: int, rows_out: int, twisted: int) -> Job:
    n, count = (w, h) if rows_in else (h, w)
    table = 1 + 2 * n + (2 * n * (GROUP + -(-count // GROUP)) if twisted else 0)
    results = [Shape(kind, (b, count, n) if rows_out else (b, n, count))] * 2
    return _job(results, n, count, t - table, rows_in, rows_out, twisted, batch=b)


def _fft(
    real: np.ndarray, imaginary: np.ndarray, table: np.ndarray, rows_in: int, rows_out: int, twisted: int
) -> tuple[Any, ...]:
    x = _complex(real, imaginary) if rows_in else _complex(real, imaginary).mT
    if twisted:
        x = x * roots(np.outer(*map(range, x.shape[1:])), x[0].size)
    y = np.fft.fft(x) if rows_out else np.fft.fft(x).mT
    return y.real * table[0], y.imag * table[0]


def _plan_rfft(kind: ElementType, c: int, n: int, t: int) -> Job:
    return _job([Shape(kind, (c, n // 2 + 1))] * 2, n // 2, c, n % 2 or t - 2 * n)


def _rfft(x: np.ndarray, table: np.ndarray) -> tuple[Any, ...]:
    y = np.fft.rfft(x.astype(float))
    return y.real, y.imag


def _plan_irfft(kind: ElementType, c: int, h: int, t: int) -> Job:
    return _job([Shape(kind, (c, max(2 * h - 2, 0)))], h - 1, c, t - 4 * (h - 1))


def _irfft(real: np.ndarray, imaginary: np.ndarray, table: np.ndarray) -> tuple[Any, ...]:
    return (np.fft.irfft(_complex(real, imaginary)),)


def _complex(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    return np.stack([real, imaginary], axis=-1, dtype=float).view(complex)[..., 0]


FFT = Routine("fft", "bhw bhw t", _plan_fft, _fft, ("rows_in", "rows_out", "twisted"), REAL)
RFFT = Routine("rfft", "cn t", _plan_rfft, _rfft, kinds=REAL)
IRFFT = Routine("irfft", "ch ch t", _plan_irfft, _irfft, kinds=REAL)
