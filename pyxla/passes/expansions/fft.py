"""Fourier transforms of any length, reduced to the short ones with small factors that `routines.fourier` does.

Those work on many signals at once, one in each lane of a vector. So a long signal is folded into a matrix of short
ones, and a length with a large prime factor becomes a convolution of a better length.
"""

from __future__ import annotations

import math

import numpy as np

from pyxla.ir import Builder, ElementType, Instruction, ops
from pyxla.routines import fourier
from pyxla.routines.fourier import Signal

_LONGEST = 4096  # a vector of longer signals would not stay in the second-level cache
_FEW = 8  # fewer signals leave most lanes idle
_SHORT = 128  # up to this length, idle lanes cost less than a second step


def expand_fft(build: Builder, instruction: Instruction) -> Instruction:
    assert isinstance(instruction.op, ops.Fft)
    (x,), kind, lengths = instruction.operands, instruction.op.kind, instruction.op.lengths
    is_inverse, last = kind in ("IFFT", "IRFFT"), x.shape.rank - 1
    signal = _of_real(build, x) if kind == "RFFT" else (build.apply("real", x), build.apply("imag", x))
    for axis in range(x.shape.rank - len(lengths), last if "R" in kind else last + 1):
        signal = _inverse(build, signal, axis) if is_inverse else _transform(build, signal, axis)
    return _to_real(build, signal, lengths[-1]) if kind == "IRFFT" else build.apply("complex", *signal)


def _inverse(build: Builder, x: Signal, axis: int) -> Signal:
    """Exchanging the two parts before and after a transform inverts it."""
    imaginary, real = _transform(build, (x[1], x[0]), axis, 1 / x[0].shape.dimensions[axis])
    return real, imaginary


def _transform(build: Builder, x: Signal, axis: int, scale: float = 1) -> Signal:
    sizes = x[0].shape.dimensions
    before, n, after = math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])
    if n == 1 and scale == 1:
        return x
    if after >= _FEW and _is_direct(n, after):
        return _reshape(build, fourier.transform(build, _reshape(build, x, before, n, after), scale), *sizes)
    rows = _reshape(build, _transpose(build, _reshape(build, x, before, n, after)), 1, before * after, n)
    if _is_direct(n, before * after):
        rows = fourier.transform(build, rows, scale, rows_in=True, rows_out=True)
    elif fourier.is_smooth(n):
        rows = _in_two_steps(build, rows, scale)
    else:
        rows = _by_convolution(build, rows, scale)
    return _reshape(build, _transpose(build, _reshape(build, rows, before, after, n)), *sizes)


def _is_direct(n: int, count: int) -> bool:
    return fourier.is_smooth(n) and n <= (_LONGEST if count >= _FEW else _SHORT)


def _in_two_steps(build: Builder, rows: Signal, scale: float) -> Signal:
    """Cooley and Tukey's split: transform the columns of the signal as a matrix, twist it, and transform its rows."""
    _, count, n = rows[0].shape.dimensions
    height = 1
    for factor in reversed(fourier.small_factors(n)):
        if (height * factor) ** 2 <= n:
            height *= factor
    transposed = fourier.transform(build, _reshape(build, rows, count, n // height, height), 1, rows_out=True)
    return fourier.transform(build, transposed, scale, twisted=True)


def _by_convolution(build: Builder, rows: Signal, scale: float) -> Signal:
    """Bluestein's method: as `2jk = j² + k² - (k - j)²`, the transform is a convolution with a chirp."""
    n = rows[0].shape.dimensions[2]
    length = min(odd << ((2 * n - 2) // odd).bit_length() for odd in (1, 3, 5))
    chirp = fourier.roots(np.arange(n, dtype=np.int64) ** 2, 2 * n)
    response = np.fft.fft(np.concatenate([chirp, np.zeros(length - 2 * n + 1), chirp[:0:-1]]).conj())
    real, imaginary = (build.pad(each, 0, [(0, 0), (0, 0), (0, length - n)]) for each in _times(build, rows, chirp))
    convolved = _inverse(build, _times(build, _transform(build, (real, imaginary), 2), response * scale), 2)
    return _times(build, _start(build, convolved, n), chirp)


def _of_real(build: Builder, x: Instruction) -> Signal:
    *batch, n = x.shape.dimensions
    rows = build.reshape(x, (math.prod(batch), n))
    if n % 2 == 0 and _is_direct(n // 2, math.prod(batch)):
        spectrum = fourier.from_real(build, rows)
    else:
        spectrum = _start(build, _transform(build, (rows, build.full_like(rows, 0)), 1), n // 2 + 1)
    return _reshape(build, spectrum, *batch, n // 2 + 1)


def _to_real(build: Builder, spectrum: Signal, n: int) -> Instruction:
    *batch, half = spectrum[0].shape.dimensions
    rows = _reshape(build, spectrum, math.prod(batch), half)
    if n % 2 == 0 and _is_direct(n // 2, math.prod(batch)):
        return build.reshape(fourier.to_real(build, rows), (*batch, n))
    # The missing half mirrors the given one, and so adds as much again to the real part. The constant and the
    # alternating term have no mirror image, and no imaginary part.
    frequency = build.iota(rows[0].shape.with_type(ElementType.S64), 1)
    is_paired = build.compare(build.remainder(build.add(frequency, frequency), n), "NE", 0)
    doubled = (build.select(is_paired, build.add(x, x), alone) for x, alone in zip(rows, (rows[0], 0), strict=True))
    real, imaginary = (build.pad(each, 0, [(0, 0), (0, n - half)]) for each in doubled)
    return build.reshape(_inverse(build, (real, imaginary), 1)[0], (*batch, n))


def _times(build: Builder, x: Signal, factors: np.ndarray) -> Signal:
    """Each row of `x`, times a constant one."""
    (a, b), shape = x, x[0].shape
    constants = (build.constant(each, shape.element_type) for each in (factors.real, factors.imag))
    c, d = (build.broadcast(each, shape.dimensions, [shape.rank - 1]) for each in constants)
    real = build.subtract(build.multiply(a, c), build.multiply(b, d))
    return real, build.add(build.multiply(a, d), build.multiply(b, c))


def _start(build: Builder, x: Signal, length: int) -> Signal:
    real, imaginary = (build.slice_along(each, each.shape.rank - 1, 0, length) for each in x)
    return real, imaginary


def _reshape(build: Builder, x: Signal, *sizes: int) -> Signal:
    return build.reshape(x[0], sizes), build.reshape(x[1], sizes)


def _transpose(build: Builder, x: Signal) -> Signal:
    if 1 in x[0].shape.dimensions[1:]:
        return x  # the reshape that follows is enough
    return build.transpose(x[0], (0, 2, 1)), build.transpose(x[1], (0, 2, 1))
