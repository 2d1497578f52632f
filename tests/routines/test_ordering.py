import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pyxla

SPECIAL = [np.nan, 0.0, -0.0, np.inf, -np.nan, -np.inf, -0.0, 0.0, 1.0, 1.0, -1.0]


def rows_of(dtype, n):
    """Random, crowded, nearly equal, rising, falling and constant."""
    random = np.random.default_rng(n)
    x = random.normal(size=n) * 100
    close = 1 + random.integers(0, 2**12, n) * 2.0 ** random.choice([-23, -52], n)
    close[0] = -1
    rows = np.array([x, x // 50, close, np.sort(x), -np.sort(x), np.ones(n)])
    return rows.astype(dtype) if np.dtype(dtype).kind in "fV" else (rows * 1e7).astype(np.int64).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint64, np.int8, np.float16, np.bool_])
def test_argsort_is_stable_at_every_length(run, dtype):
    arrays = [rows_of(dtype, n) for n in (2, 17, 64, 65, 1500, 4500)]
    for x, order in zip(arrays, run(lambda arrays: [*map(jnp.argsort, arrays)], arrays), strict=True):
        np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))


def test_a_row_too_long_for_scratch_is_sorted(run):
    x = np.random.default_rng(0).normal(size=(2, 70_000)).astype(np.float32)
    np.testing.assert_array_equal(run(jnp.sort, x), np.sort(x))


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.complex64])
def test_zeros_infinities_and_nan_are_ordered_as_in_jax(run, dtype):
    def order(x):
        tops = lax.top_k(x.real, 4), lax.top_k(jnp.tile(x.real, 30), 12)
        return jnp.argsort(x), jnp.argsort(x, descending=True), tops[0][1], tops[1][1]

    x = np.array(SPECIAL).astype(dtype)
    np.testing.assert_equal(run(order, x), jax.device_get(jax.jit(order)(x)))


def test_several_keys_sort_along_any_dimension(run):
    random = np.random.default_rng(0)
    arrays = [random.integers(-1, 2, (2, 90, 3)).astype(each) for each in (np.int8, np.float32, np.float64, np.int32)]
    order = np.lexsort(arrays[2::-1], axis=1)
    for ours, x in zip(run(lambda x: lax.sort(x, 1, num_keys=3), arrays), arrays, strict=True):
        np.testing.assert_array_equal(ours, np.take_along_axis(x, order, 1), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
@pytest.mark.parametrize(
    ("n", "k"), [(5, 0), (5, 5), (8, 1), (1000, 1), (1000, 10), (5000, 300), (1000, 900), (4100, 900)]
)
def test_top_k_takes_the_first_of_equals(run, dtype, n, k):
    x = rows_of(dtype, n)
    values, indices = run(lambda x: lax.top_k(x, k), x)
    np.testing.assert_array_equal(indices, np.argsort(-x.astype(float), kind="stable")[:, :k])
    np.testing.assert_array_equal(values, np.take_along_axis(x, indices, 1), strict=True)


def test_approximate_top_k_is_exact(run):
    x = np.random.default_rng(0).normal(size=(300, 2)).astype(np.float32)
    largest, smallest = run(lambda x: (lax.approx_max_k(x, 5, 0), lax.approx_min_k(x, 5, 0)), x)
    np.testing.assert_array_equal(largest[1], np.argsort(-x, 0)[:5])
    np.testing.assert_array_equal(smallest[0], np.sort(x, 0)[:5])


@pytest.mark.parametrize("n", [2, 13, 64])
def test_a_comparator_without_keys_still_sorts(backend, n):
    module = pyxla.parse(f"""
        HloModule by_difference
        less {{
          a = s32[] parameter(0)
          b = s32[] parameter(1)
          i = s32[] parameter(2)
          j = s32[] parameter(3)
          difference = s32[] subtract(a, b)
          zero = s32[] constant(0)
          ROOT less = pred[] compare(difference, zero), direction=LT
        }}
        ENTRY main {{
          x = s32[{n},3] parameter(0)
          places = s32[{n},3] iota(), iota_dimension=0
          ROOT sorted = (s32[{n},3], s32[{n},3]) sort(x, places), dimensions={{0}}, is_stable=true, to_apply=less
        }}""")
    x = np.random.default_rng(0).integers(-5, 5, (n, 3), np.int32)
    np.testing.assert_equal(pyxla.compile(module, backend=backend)(x), (np.sort(x, 0), np.argsort(x, 0, kind="stable")))
