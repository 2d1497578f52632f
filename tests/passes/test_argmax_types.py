"""argmax and argmin for every kind of element, along each axis."""

import jax.numpy as jnp
import numpy as np
import pytest

import pyxla


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int8, np.uint32, np.int32, np.float16])
def test_the_first_best_element_is_found(dtype):
    x = np.random.default_rng(0).choice([0, 0, 0, 1, -1], (7, 3, 70)).astype(dtype)

    def positions(x, numpy=jnp):
        return [find(x, axis) for find in (numpy.argmax, numpy.argmin) for axis in (0, 1, 2, None)]

    for found, expected in zip(pyxla.jit(positions)(x), positions(x, np), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_select_takes_the_first_condition_that_holds():
    x = np.arange(40, dtype=np.float32)

    def choose(x, numpy=jnp):
        return numpy.select([x < 5, x % 2 == 0, x > 30], [x, -x, x * x], 7)

    np.testing.assert_array_equal(pyxla.jit(choose)(x), choose(x, np))
