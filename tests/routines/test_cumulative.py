import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pyxla
from pyxla.expand import expand

UFUNCS = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, np.float32) for name in UFUNCS), ("cumsum", np.int8), ("cumprod", np.int64), ("cummin", np.int64)],
)
def test_every_scan_along_every_axis_in_both_directions(run, name, dtype):
    # Floats are powers of two, so that no order of operations rounds; integers overflow, and wrap.
    random, shape = np.random.default_rng(0), (9, 275, 2)
    x = random.choice([0.5, 1, -1, 2], shape) if dtype is np.float32 else random.integers(-(2**62), 2**62, shape) | 1
    x, cases = x.astype(dtype), [(axis, step) for axis in (0, 1) for step in (1, -1)]
    results = run(lambda x: [getattr(lax, name)(x, axis, reverse=step < 0) for axis, step in cases], x)
    for (axis, step), result in zip(cases, results, strict=True):
        direction = (slice(None),) * axis + (slice(None, None, step),)
        np.testing.assert_array_equal(
            result, UFUNCS[name].accumulate(x[direction], axis, dtype)[direction], strict=True
        )


@pytest.mark.parametrize("place", [3, 20, 37])
def test_nan_and_infinity_reach_only_what_follows_them(run, place):
    x = np.tile(np.arange(40, dtype=np.float32) % 7 - 3, (3, 1))
    x[:, place] = np.nan, np.inf, -np.inf
    names = "cumsum", "cummax", "cummin"
    for name, result in zip(names, run(lambda x: [getattr(lax, each)(x, 1) for each in names], x), strict=True):
        np.testing.assert_array_equal(result, UFUNCS[name].accumulate(x, 1))


def test_a_long_sum_stays_accurate(run):
    x = np.full(1_000_000, 0.1, np.float32)
    np.testing.assert_allclose(run(jnp.cumsum, x), np.cumsum(x, dtype=float), rtol=1e-6)


def test_any_associative_function_is_scanned(run):
    x = np.random.default_rng(0).normal(size=(2, 50))
    sums, products = run(lambda x: (lax.cumlogsumexp(x, 1, reverse=True), jnp.cumprod(x + 1j, 1)), x)
    np.testing.assert_allclose(sums, np.logaddexp.accumulate(x[:, ::-1], 1)[:, ::-1])
    np.testing.assert_allclose(products, np.cumprod(x + 1j, 1))


@pytest.mark.parametrize("function", [lax.cumsum, lax.cumlogsumexp])
@pytest.mark.parametrize("shape", [(1000,), (1000, 100)])
def test_no_quadratic_window_is_left(function, shape):
    module = expand(pyxla.jit(function).lower(np.zeros(shape, np.float32)))
    assert "reduce-window" not in {each.opcode for part in module.computations for each in part.instructions}
