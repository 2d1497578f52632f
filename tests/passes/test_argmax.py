"""A reduction of values and positions may look like an argmax and be none."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import pyxla


@pytest.mark.parametrize(
    ("kind", "values", "step", "expected"),
    [
        ("pred", np.array([False, False, True, True]), "v = or(a, b)  p = select(a, i, j)", (True, 2)),
        ("s32", np.int32([1, 2, 4, 0]), "v = or(a, b)  c = compare(i, j), direction=GT  p = select(c, i, j)", (7, 3)),
    ],
)
def test_a_reducer_may_compute_on_its_values(backend, kind, values, step, expected):
    module = pyxla.parse(f"""
        step {{
          a = {kind}[] parameter(0)  i = s32[] parameter(1)  b = {kind}[] parameter(2)  j = s32[] parameter(3)
          {step}
          ROOT both = tuple(v, p)
        }}
        ENTRY main {{
          values = {kind}[4] parameter(0)  positions = s32[4] iota()
          y = reduce(values, positions, {kind}[] constant(0), s32[] constant(0)), dimensions={{0}}, to_apply=step
        }}""")
    assert pyxla.compile(module, backend=backend)(values) == expected


@pytest.mark.parametrize("length", [2, 3, 4])
def test_the_first_of_equals_or_of_nans_wins_in_a_narrow_row(length):
    x = np.array(list(itertools.product([-np.inf, -0.0, 0.0, 1, np.inf, np.nan], repeat=length)), np.float32)
    found = pyxla.jit(lambda x: (jnp.argmax(x, 1), jnp.argmin(x, 1)))(x)
    np.testing.assert_array_equal(found, (np.argmax(x, 1), np.argmin(x, 1)))


@pytest.mark.parametrize("shape", [(100_003, 5), (5, 100_003)])
def test_the_first_of_equals_or_of_nans_wins_across_the_parts_of_a_long_search(shape):
    x = np.random.default_rng(0).integers(0, 20_000, (5, 100_003)).astype(np.float32)
    x[0], x[1, [40_001, 40_002, 90_000]], x[2, :70_000], x[3, -1] = -np.inf, np.nan, -np.inf, np.inf
    x, axis = (x, 1) if x.shape == shape else (x.T.copy(), 0)
    found = pyxla.jit(lambda x: (jnp.argmax(x, axis), jnp.argmin(x, axis)))(x)
    np.testing.assert_array_equal(found, (np.argmax(x, axis), np.argmin(x, axis)))
