"""Fourier transforms of any length, reduced to the short ones with small factors that `routines.fourier` does.

Those work on many signals at once, one in each lane of a vector. So a long signal is folded into a matrix of short
ones, and a length with a large prime factor becomes a convolution of a better length.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pyxla.ir import Builder, ElementType, Instruction, Shape, ops
from pyxla.routines import fourier
from pyxla.routines.routine import reinterpret

_LONGEST = 4096  # a vector of longer signals would not stay in the second-level cache
_FEW = 8  # fewer signals leave most lanes idle
_MOST_STEPS = 8
_SHORT = 128  # up to this length, idle lanes cost less than a second step


def expand_fft(build: Builder, instruction: Instruction) -> Instruction:
    assert isinstance(instruction.op, ops.Fft)
    (x,), kind, lengths = instruction.operands, instruction.op.kind, instruction.op.lengths
    axes = range(x.shape.rank - len(lengths), x.shape.rank)
    if len(lengths) == 1 and (order := _order_in_memory(x)) and (in_place := _along(build, x, instruction.op, order)):
        return in_place
    x = _of_real(build, x) if kind == "RFFT" else x
    for axis in axes if kind in ("FFT", "IFFT") else axes[:-1]:
        x = _transform(build, x, axis, inverse=kind in ("IFFT", "IRFFT"))
    return _to_real(build, x, lengths[-1]) if kind == "IRFFT" else x


def _order_in_memory(x: Instruction) -> Sequence[int] | None:
    """The permutation of the transpose that made x, perhaps by way of a few steps that keep its axes."""
    for _ in range(_MOST_STEPS):
        if isinstance(x.op, ops.Transpose):
            return x.op.permutation
        operands = (each for each in x.operands if each.shape.rank == x.shape.rank and each.opcode != "broadcast")
        if not isinstance(x.op, (ops.Pointwise, ops.Pad, ops.Slice)) or not (source := next(operands, None)):
            break
        x = source
    return None


def _along(build: Builder, x: Instruction, op: ops.Fft, order: Sequence[int]) -> Instruction | None:
    """HLO transforms only the last axis, so another is moved there and back. Columns suit the routines better."""
    sizes, axis, (n,) = [x.shape.dimensions[order.index(d)] for d in range(len(order))], order[-1], op.lengths
    before, after, is_real = math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :]), op.kind in ("RFFT", "IRFFT")
    if after < _FEW or n < 2 or (is_real and n % 2) or not _is_direct(n // 2 if is_real else n, after):
        return None
    columns = build.reshape(build.transpose(x, [*map(order.index, range(len(order)))]), (before, sizes[axis], after))
    if is_real:
        columns = (fourier.from_real if op.kind == "RFFT" else fourier.to_real)(build, columns, rows=False)
    else:
        columns = fourier.transform(build, columns, inverse=op.kind == "IFFT")
    sizes[axis] = columns.shape.dimensions[1]
    return build.transpose(build.reshape(columns, sizes), order)


def _transform(build: Builder, x: Instruction, axis: int, inverse: bool) -> Instruction:
    sizes = x.shape.dimensions
    before, n, after = math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])
    if n == 1:
        return x
    columns = _reshape(build, x, before, n, after)
    if after >= _FEW and _is_direct(n, after):
        return _reshape(build, fourier.transform(build, columns, inverse), *sizes)
    rows = _reshape(build, _transpose(build, columns), 1, before * after, n)
    if _is_direct(n, before * after):
        rows = fourier.transform(build, rows, inverse, rows_in=True, rows_out=True)
    elif fourier.is_smooth(n):
        rows = _in_two_steps(build, rows, inverse)
    else:
        rows = _by_convolution(build, rows, inverse)
    return _reshape(build, _transpose(build, _reshape(build, rows, before, after, n)), *sizes)


def _is_direct(n: int, count: int) -> bool:
    return fourier.is_smooth(n) and n <= (_LONGEST if count >= _FEW else _SHORT)


def _in_two_steps(build: Builder, rows: Instruction, inverse: bool) -> Instruction:
    """Cooley and Tukey's split: transform the columns of the signal as a matrix, twist it, and transform its rows."""
    _, count, n = rows.shape.dimensions
    width = 1
    for factor in reversed(fourier.small_factors(n)):
        if (width * factor) ** 2 <= n:
            width *= factor
    transposed = fourier.transform(build, _reshape(build, rows, count, n // width, width), inverse, rows_out=True)
    return fourier.transform(build, transposed, inverse, twisted=True)


def _by_convolution(build: Builder, rows: Instruction, inverse: bool) -> Instruction:
    """Bluestein's method: as `2jk = j² + k² - (k - j)²`, the transform is a convolution with a chirp."""
    n = rows.shape.dimensions[2]
    length = min(odd << ((2 * n - 2) // odd).bit_length() for odd in (1, 3, 5))
    chirp = fourier.roots(np.arange(n, dtype=np.int64) ** 2 * (-1 if inverse else 1), 2 * n)
    response = np.fft.fft(np.concatenate([chirp, np.zeros(length - 2 * n + 1), chirp[:0:-1]]).conj())

    def times(x: Instruction, factors: np.ndarray) -> Instruction:
        return build.multiply(
            x, build.broadcast(build.constant(factors, x.shape.element_type), x.shape.dimensions, [2])
        )

    padded = _pad_rows(build, times(rows, chirp), length)
    spectrum = times(_transform(build, padded, 2, inverse=False), response / n if inverse else response)
    return times(build.slice_along(_transform(build, spectrum, 2, inverse=True), 2, 0, n), chirp)


def _of_real(build: Builder, x: Instruction) -> Instruction:
    *batch, n = x.shape.dimensions
    if n % 2 == 0 and _is_direct(n // 2, math.prod(batch)):
        rows = build.reshape(x, (1, math.prod(batch), n))
        return _reshape(build, fourier.from_real(build, rows, rows=True), *batch, n // 2 + 1)
    whole = _transform(build, build.convert(x, x.shape.element_type.complex_type), len(batch), inverse=False)
    return build.slice_along(whole, len(batch), 0, n // 2 + 1)


def _to_real(build: Builder, x: Instruction, n: int) -> Instruction:
    *batch, half = x.shape.dimensions
    if n % 2 == 0 and _is_direct(n // 2, math.prod(batch)):
        return build.reshape(
            fourier.to_real(build, _reshape(build, x, 1, math.prod(batch), half), rows=True), (*batch, n)
        )
    # The missing half mirrors the given one, and so adds as much again to the real part. The constant and the
    # alternating term have no mirror image, and no imaginary part.
    frequency = build.iota(x.shape.with_type(ElementType.S32 if n < 2**31 else ElementType.S64), len(batch))
    is_paired = build.and_(build.compare(frequency, "GT", 0), build.compare(frequency, "LT", (n + 1) // 2))
    doubled = build.select(is_paired, build.add(x, x), build.convert(build.apply("real", x), x.shape.element_type))
    padded = _pad_rows(build, doubled, n)
    return build.apply("real", _transform(build, padded, len(batch), inverse=True))


def _pad_rows(build: Builder, x: Instruction, length: int) -> Instruction:
    """Pads the rows as plain runs of reals, since a kernel that also interleaves the parts gets no vectors."""
    *batch, n = x.shape.dimensions
    reals = reinterpret(build, x, Shape(x.shape.element_type.real_type, (*batch, 2 * n)))
    padded = build.pad(reals, 0, [*[(0, 0)] * len(batch), (0, 2 * (length - n))])
    return reinterpret(build, padded, x.shape.with_dimensions((*batch, length)))


def _reshape(build: Builder, x: Instruction, *sizes: int) -> Instruction:
    return reinterpret(build, x, x.shape.with_dimensions(sizes))


def _transpose(build: Builder, x: Instruction) -> Instruction:
    """Nothing moves if a side is 1: the reshape that follows is enough."""
    return x if 1 in x.shape.dimensions[1:] else build.transpose(x, (0, 2, 1))
