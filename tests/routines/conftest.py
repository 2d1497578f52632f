import functools
import os
from typing import NamedTuple

import numpy as np
import pytest

jax = pytest.importorskip("jax")

from sanitized import run_function  # noqa: E402

# Each form of the C takes most of a second to build, so the whole table is left for a change to that C.
FORMS = [("numpy", "float64"), ("numpy", "complex64"), (64, "float32"), (32, "complex128")]
WIDTHS = ["numpy", 64]
if os.environ.get("PYXLA_TEST_EVERY_VECTOR"):
    WIDTHS = [0, 16, 32, 64]
    FORMS = [(width, dtype) for width in WIDTHS for dtype in ("float32", "float64", "complex64", "complex128")]


class Form(NamedTuple):
    """The NumPy form of the routines, or their C with vectors of so many bytes; and an element type."""

    width: object
    dtype: np.dtype
    random: np.random.Generator

    def run(self, function, *arguments):
        return run_function(function, *arguments, vector_bytes=self.width)

    def normal(self, *shape):
        parts = self.random.normal(size=(2, *shape))
        return (parts[0] + 1j * parts[1] if self.dtype.kind == "c" else parts[0]).astype(self.dtype)

    def close(self, actual, expected, roundings=100):
        """Equal but for so many roundings of the largest element."""
        assert np.shape(actual) == np.shape(expected)
        allowed = roundings * np.finfo(self.dtype).eps * np.abs(expected).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed, equal_nan=False)


@pytest.fixture(params=FORMS, ids=lambda each: f"{each[0]}-{each[1]}")
def form(request):
    return Form(request.param[0], np.dtype(request.param[1]), np.random.default_rng(0))


@pytest.fixture(params=WIDTHS)
def run(request):
    """For the routines that are not about matrices."""
    return functools.partial(run_function, vector_bytes=request.param)


@pytest.fixture(autouse=True)
def with_64_bit_types():
    with jax.enable_x64(True):
        yield
