"""Programs from JAX's libraries, written as their users write them, with jax.jit as the oracle."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pyxla

X = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)


def agree(fn, *arguments, steps=1):
    """Call `fn` `steps` times, each time on what the last call returned."""
    fast, reference, ours, theirs = pyxla.jit(fn), jax.jit(fn), arguments, arguments
    for _ in range(steps):
        ours, theirs = fast(*ours), reference(*theirs)
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for found, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert found.dtype == expected.dtype
        if jax.dtypes.issubdtype(found.dtype, jax.dtypes.prng_key):
            found, expected = jax.random.key_data(found), jax.random.key_data(expected)
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-5)


def test_flax_linen_trains_with_optax():
    nn, optax = pytest.importorskip("flax.linen"), pytest.importorskip("optax")
    train_state = pytest.importorskip("flax.training.train_state")
    model = nn.Sequential([nn.Dense(8), nn.LayerNorm(), nn.gelu, nn.Dense(3)])
    parameters = pyxla.jit(model.init, backend="interpreter")(jax.random.key(0), X)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(1e-2, 10)))

    def loss(parameters):
        return optax.softmax_cross_entropy_with_integer_labels(model.apply(parameters, X), np.arange(6) % 3).mean()

    state = train_state.TrainState.create(apply_fn=model.apply, params=parameters, tx=optimizer)
    agree(lambda state: (state.apply_gradients(grads=jax.grad(loss)(state.params)),), state, steps=3)


def test_flax_nnx_carries_its_state_and_keys():
    nnx = pytest.importorskip("flax.nnx")
    rngs = nnx.Rngs(0)
    graph, state = nnx.split(nnx.Sequential(nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)))

    def step(state, x):
        model = nnx.merge(graph, state)
        y = model(x)
        return nnx.state(model), y

    agree(step, state, X, steps=2)


def test_equinox_modules_and_runtime_errors():
    eqx = pytest.importorskip("equinox")
    cell = eqx.nn.GRUCell(4, 3, key=jax.random.key(0))

    def loss(cell, xs):
        xs = eqx.error_if(xs, jnp.isnan(xs).any(), "the input has a NaN")
        return jax.lax.scan(lambda h, x: (cell(x, h), None), jnp.zeros(3), xs)[0].sum()

    agree(lambda cell, xs: eqx.filter_value_and_grad(loss)(cell, xs), cell, X)
    with pytest.raises(pyxla.ExecutionError, match="the input has a NaN"):
        pyxla.jit(loss)(cell, X * np.nan)


def test_diffrax_solves_with_adaptive_steps():
    diffrax = pytest.importorskip("diffrax")

    def solve(y0):
        term = diffrax.ODETerm(lambda t, y, _: jnp.stack([y[1], -jnp.sin(y[0])]))
        controller, saved = diffrax.PIDController(rtol=1e-5, atol=1e-6), diffrax.SaveAt(ts=jnp.linspace(0, 2, 5))
        return diffrax.diffeqsolve(
            term, diffrax.Tsit5(), 0, 2, 0.1, y0, saveat=saved, stepsize_controller=controller
        ).ys

    agree(solve, np.float32([1, 0]))


def test_blackjax_samples_with_nuts():
    blackjax = pytest.importorskip("blackjax")
    nuts = blackjax.nuts(lambda x: -0.5 * jnp.sum((x - 1) ** 2), step_size=0.3, inverse_mass_matrix=jnp.ones(2))

    def step(key, state):
        key, used = jax.random.split(key)
        return key, nuts.step(used, state)[0]

    agree(step, jax.random.key(0), nuts.init(jnp.zeros(2)), steps=3)
