"""`assume_finite` drops structural zeros, and what is left gives the same numbers."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from built_programs import WIDTHS
from random_programs.generator import generate
from random_programs.running import assert_same, fenced, random_arguments, random_options, run_on

import pyxla
from pyxla.fusion import sparse
from pyxla.provisional import Machine, lower


def dynamics(z):
    """A cart with a double pendulum, more or less: a few entries of its Jacobian are busy, and most are 0 or 1."""
    a, b, c, d = z[1], z[2], z[4], z[5]
    mass = 2 + jnp.sin(a) ** 2 + jnp.where(b > 0.5, b, 0.5)
    rates = jnp.zeros(6).at[:3].set(z[3:6]).at[3].set((z[6] + c * c * jnp.sin(a) - jnp.cos(b) * d) / mass)
    return rates.at[4:].set(jnp.array([[1.0, 0], [0.5, 2]]) @ jnp.stack([jnp.arctan(c * d), jnp.sin(a - b)]))


def step(z):
    return z[:6] + 0.1 * dynamics(z.at[:6].add(0.05 * dynamics(z)))


def rollout(z):
    return jax.lax.scan(lambda z, _: (z.at[:6].set(step(z)), jax.jacfwd(step)(z)), z, length=30)[1]


def filtered(z):
    by_state = jax.jacfwd(step)(z)[:, :6]
    return jnp.linalg.cholesky(by_state @ by_state.T + jnp.eye(6)) @ jax.jacrev(step)(2 * z)


DERIVATIVES = {
    "forward": (lambda z: (step(z), jax.jacfwd(step)(z)), (7,)),
    "reverse": (jax.jacrev(step), (7,)),
    "hessian": (jax.hessian(lambda z: (step(z) ** 2).sum()), (7,)),
    "batch": (jax.vmap(jax.jacfwd(step)), (11, 7)),
    "batch last": (jax.vmap(jax.jacfwd(step), 1, 1), (7, 9)),
    "in a loop": (rollout, (7,)),
    "around a routine": (filtered, (7,)),
}


def sparse_kernels(module, machine):
    computations = lower(module, machine, assume_finite=True).module.computations
    fusions = [x.op for each in computations for x in each.instructions if x.opcode == "fusion"]
    return [each for each in fusions if each.kind == "kCustom" and not each.tasks]


@pytest.fixture
def always_sparse(monkeypatch, tmp_path):
    monkeypatch.setattr(sparse, "_LEAST_COST", 0)
    monkeypatch.setattr(sparse, "_GAIN", math.inf)
    monkeypatch.setenv("PYXLA_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivatives_agree_with_jax(name, always_sparse):
    function, shape = DERIVATIVES[name]
    z = np.random.default_rng(0).random(shape, np.float32)
    target = WIDTHS[list(DERIVATIVES).index(name) % len(WIDTHS)]
    module = pyxla.jit(function).lower(z)
    found = run_on("cpu", module, [z], fenced, assume_finite=True, target=target)
    assert_same(found, list(map(np.asarray, jax.tree.leaves(jax.jit(function)(z)))), tolerance=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_agree_with_the_interpreter(seed, always_sparse):
    module = generate(seed, most_elements=60)
    arguments = random_arguments(module, seed=0)
    found = run_on("cpu", module, arguments, fenced, assume_finite=True, **random_options(seed))
    assert_same(found, run_on("interpreter", module, arguments))


def test_a_jacobian_is_written_out_and_a_dense_layer_is_not():
    machine, w = Machine(vector_bytes=32), np.random.default_rng(0).random((32, 32), np.float32)
    assert len(sparse_kernels(pyxla.jit(DERIVATIVES["hessian"][0]).lower(w[0, :7]), machine)) == 1
    assert not sparse_kernels(pyxla.jit(lambda x: jnp.tanh(x @ w)).lower(w[:8]), machine)


def test_a_product_is_one_number_for_all_its_readers(always_sparse):
    x, y = np.random.default_rng(0).random((2, 9, 3), np.float32)
    gaps = pyxla.jit(lambda x, y: (x * y).max(1, keepdims=True) - x * y, assume_finite=True)(x, y)
    np.testing.assert_array_equal(gaps.min(1), 0)


def test_zero_times_infinity_is_zero_only_if_asked_for():
    x = np.float32([np.inf, 1])
    np.testing.assert_array_equal(pyxla.jit(lambda x: 0 * x + 1)(x), [np.nan, 1])
    np.testing.assert_array_equal(pyxla.jit(lambda x: 0 * x + 1, assume_finite=True)(x), [1, 1])
