"""Fourier transforms and the mel scale. A signal's last dimension holds its real part, and any imaginary part."""

from __future__ import annotations

import numpy as np

from pyxla import UnsupportedError, VerifyError
from pyxla.plugin import ops
from pyxla_onnx.site import Site, rule
from pyxla_tensors.indexing import gather
from pyxla_tensors.tensor import Tensor, stack

_MOST_MEL_WEIGHTS = 1 << 26


def _transform(x: Tensor, length: int, inverse: bool, onesided: bool) -> Tensor:
    """Along the last dimension but one, which is cut or padded to fit."""
    if x.shape[-1] not in (1, 2) or length < 1:
        raise VerifyError(f"{x.instruction.shape} is not a real or complex signal that can have a length of {length}")
    is_real, kind = x.shape[-1] == 1, "I" * inverse + "R" * onesided + "FFT"
    if kind == "RFFT" and not is_real:
        raise VerifyError("a one-sided transform needs a real signal")
    real = x.widened().take(0, -1)
    z = real if kind == "RFFT" else real.apply("complex", 0 if is_real else x.widened().take(1, -1))
    taken = length // 2 + 1 if kind == "IRFFT" else length
    y = z.emit(ops.Fft(kind, (length,)), z.pad([*[(0, 0)] * (z.rank - 1), (0, taken - z.shape[-1])]))
    return stack([y] if kind == "IRFFT" else [y.apply("real"), y.apply("imag")], -1).astype(x.dtype)


@rule("DFT")
def _fourier(site: Site, x: Tensor, length: Tensor | None = None, given_axis: Tensor | None = None) -> Tensor:
    axis = x.axis(site.get("axis", -2) if given_axis is None else int(given_axis))
    inverse, onesided = bool(site.get("inverse")), bool(site.get("onesided"))
    whole = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    return _transform(x.moveaxis(axis, -2), int(length or whole), inverse, onesided).moveaxis(-2, axis)


@rule("STFT")
def _short_time_fourier(
    site: Site, x: Tensor, step: Tensor, window: Tensor | None = None, given_length: Tensor | None = None
) -> Tensor:
    x = x.expand_dims(2) if x.rank == 2 else x  # as PyTorch writes it
    length = int(given_length or (x.shape[1] if window is None else window.size))
    shape = (x.shape[1] - length) // int(step) + 1, length
    frames = gather(x, x.iota(shape, 0) * int(step) + x.iota(shape, 1), axis=1)
    frames = frames if window is None else frames * window.reshape((length, 1))
    return _transform(frames, length, inverse=False, onesided=bool(site.get("onesided")))


@rule("MelWeightMatrix")
def _mel_weights(site: Site, *inputs: Tensor) -> Tensor:
    """Triangles between whole bins of the spectrum, whose corners are evenly spaced in mels."""
    count, length, rate, *edges = (each.known().item() for each in inputs)
    if count * length > _MOST_MEL_WEIGHTS:
        raise UnsupportedError(f"a matrix for {count} bands of a transform of {length} is too large")
    low, high = 2595 * np.log10(1 + np.array(edges) / 700)
    hertz = 700 * (10 ** (np.linspace(low, high, count + 2, endpoint=False) / 2595) - 1)
    corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    rising, falling = (bins - left) / np.maximum(peak - left, 1), (right - bins) / np.maximum(right - peak, 1)
    weights = np.where(bins == peak, 1, np.maximum(np.where(bins < peak, rising, falling), 0))
    return site.constant(weights, site.dtype("output_datatype"))
