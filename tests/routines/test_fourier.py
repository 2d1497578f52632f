import jax.numpy as jnp
import numpy as np
import pytest

# Few and many signals of each kind of length: every radix, two steps, and a large prime factor.
ROWS = [
    (1, 1),
    (3, 2),
    (1, 3),
    (17, 8),
    (9, 60),
    (20, 154),
    (8, 512),
    (2, 194),
    (1, 360),
    (2, 1024),
    (3, 101),
    (1, 422),
]


def test_complex_transforms_of_any_length(form):
    signals = [form.normal(*shape) * (1 + 2j) for shape in ROWS]
    results = form.run(lambda signals: [(jnp.fft.fft(x), jnp.fft.ifft(x)) for x in signals], signals)
    for x, (forward, inverse) in zip(signals, results, strict=True):
        form.close(forward, np.fft.fft(x.astype(complex)), 10)
        form.close(inverse, np.fft.ifft(x.astype(complex)), 10)


def test_real_transforms_of_any_length(form):
    signals = [form.normal(*shape).real for shape in ROWS]
    # These are not the transforms of real signals: the imaginary parts at their ends must be ignored.
    spectra = [form.normal(count, n // 2 + 1) * (1 + 2j) for count, n in ROWS]

    def transform(signals, spectra):
        return [(jnp.fft.rfft(x), jnp.fft.irfft(y, x.shape[1])) for x, y in zip(signals, spectra, strict=True)]

    for x, y, (forward, inverse) in zip(signals, spectra, form.run(transform, signals, spectra), strict=True):
        form.close(forward, np.fft.rfft(x.astype(float)), 10)
        form.close(inverse, np.fft.irfft(y.astype(complex), x.shape[1]), 10)


@pytest.mark.parametrize("shape", [(2, 6, 1, 40), (5, 103, 3), (2, 12, 5, 7)])
def test_transforms_of_three_dimensions(form, shape):
    def transform(fft, x):
        axes = -3, -2, -1
        return fft.fftn(x, axes=axes), fft.ifftn(x, axes=axes), fft.rfftn(x.real, axes=axes), fft.irfftn(x, axes=axes)

    x = form.normal(*shape) * (1 + 2j)
    for ours, theirs in zip(form.run(lambda x: transform(jnp.fft, x), x), transform(np.fft, x), strict=True):
        form.close(ours, theirs, 10)


def test_a_long_signal_stays_accurate(run):
    x = np.random.default_rng(0).normal(size=2 * 3**2 * 4096).astype(np.float32).view(np.complex64)
    expected = np.fft.fft(x.astype(complex))
    assert np.linalg.norm(run(jnp.fft.fft, x) - expected) < 3e-7 * np.linalg.norm(expected)


def test_a_nan_stays_in_its_own_signal(run):
    x = np.ones((3, 16), np.float32)
    x[1, 5] = np.nan
    spectra = run(jnp.fft.rfft, x)
    assert np.isnan(spectra[1]).all()
    np.testing.assert_array_equal(spectra[::2], [[16, *[0] * 8]] * 2)


@pytest.mark.parametrize(("shape", "axis"), [((3, 16, 21), 1), ((30, 3, 11), 0), ((2, 9, 8), 1), ((2, 2, 40), 1)])
def test_transforms_along_another_axis_than_the_last(form, shape, axis):
    def transform(fft, x):
        halves = fft.rfft(x.real, axis=axis), fft.irfft(x, axis=axis), fft.irfft(x[:, :2], 12, axis=axis)
        return fft.fft(x, axis=axis), fft.ifft(x, axis=axis), *halves

    x = form.normal(*shape) * (1 + 2j)
    for ours, theirs in zip(form.run(lambda x: transform(jnp.fft, x), x), transform(np.fft, x), strict=True):
        form.close(ours, theirs, 10)
