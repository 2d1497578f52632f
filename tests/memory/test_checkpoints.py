"""`jax.checkpoint` trades time for memory, and the plan must keep that bargain."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pyxla


def gradient(wrap):
    def loss(weights, x):
        for each in weights:
            x = wrap(lambda w, x: jnp.tanh(jnp.tanh(x @ w) @ w.T))(each, x)
        return x.astype(jnp.float32).sum()

    return jax.grad(loss)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_checkpoint_lowers_the_arena(dtype):
    weights, x = [jax.ShapeDtypeStruct((16, 256), dtype)] * 8, jax.ShapeDtypeStruct((512, 16), dtype)
    kept, recomputed = (
        pyxla.plan(pyxla.jit(gradient(wrap)).lower(weights, x), optimize=True).memory_analysis().temp_size_in_bytes
        for wrap in (lambda function: function, jax.checkpoint)
    )
    assert recomputed < kept / 2


def test_values_pass_through_barriers_unchanged(backend):
    def function(x):
        def step(state, _):
            a, (b, c), d = lax.optimization_barrier((state[0] + 1, (state[1], jnp.arange(3.0)), 2.0))
            return (b * d + c, a), a

        return (
            lax.scan(step, (x, -x), length=3),
            lax.optimization_barrier(x),
            gradient(jax.checkpoint)([x[None]], x[:1]),
        )

    x = np.float32([0.5, -1, 2])
    jax.tree.map(
        lambda found, wanted: np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-6),
        pyxla.jit(function, backend=backend)(x),
        function(x),
    )
