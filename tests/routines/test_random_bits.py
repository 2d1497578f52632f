import jax
import numpy as np
import pytest
import scipy.stats
from jax import lax

import pyxla


@pytest.mark.parametrize("algorithm", lax.RandomAlgorithm)
def test_bits_and_the_next_state_are_xlas(backend, algorithm):
    cases = [((), np.uint32), ((3, 7, 5), np.uint32), ((3, 4, 2), np.uint8), ((5,), np.uint64), ((0,), np.uint16)]

    def generate(state):
        return [lax.rng_bit_generator(state, shape, dtype, algorithm) for shape, dtype in cases]

    state = np.array([0x0123456789ABCDEF, 2**64 - 3], np.uint64)  # the counter is about to carry
    np.testing.assert_equal(pyxla.jit(generate, backend=backend)(state), jax.device_get(jax.jit(generate)(state)))


def test_jaxs_generator_that_uses_them_gives_the_same_numbers(backend):
    def draw(seed):
        return jax.random.randint(jax.random.split(jax.random.key(seed, impl="rbg"))[1], (7,), 0, 1000, np.int32)

    np.testing.assert_array_equal(pyxla.jit(draw, backend=backend)(5), jax.jit(draw)(5))


def rng(backend, kind, distribution, a, b):
    text = f"""
        HloModule draws
        ENTRY main {{
          a = {kind}[] constant({a})
          b = {kind}[] constant({b})
          ROOT x = {kind}[20000] rng(a, b), distribution={distribution}
        }}"""
    return pyxla.compile(pyxla.parse(text), backend=backend)()


@pytest.mark.parametrize(("kind", "distribution"), [("f32", "uniform"), ("f32", "norm"), ("f64", "norm")])
def test_rng_has_its_distribution(backend, kind, distribution):
    x = rng(backend, kind, "rng_uniform" if distribution == "uniform" else "rng_normal", 2, 5)
    standard = (x - 2) / (3 if distribution == "uniform" else 5)
    assert scipy.stats.kstest(standard, distribution).pvalue > 1e-9


def test_rng_reaches_its_lower_bound_and_not_its_upper_one(backend):
    assert set(rng(backend, "s8", "rng_uniform", -100, 100)) == set(range(-100, 100))
    assert set(rng(backend, "bf16", "rng_uniform", 128, 131).astype(float)) == {128, 129, 130}


def test_rng_differs_between_instructions_iterations_and_calls(backend):
    def draws():
        return lax.scan(lambda *_: (None, [lax.rng_uniform(0.0, 1.0, (2,)) for _ in range(2)]), None, length=20)[1]

    run = pyxla.jit(draws, backend=backend)
    assert len(np.unique([run(), run()])) == 160
