"""Fit the rates of a predator-prey model through an adaptive solver, with equinox's jit."""

import json

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optax

jax.config.update("jax_enable_x64", True)
times = jnp.linspace(0, 10, 80)


class Populations(eqx.Module):
    log_rates: jax.Array

    def field(self, t, y, _):
        births, meals, deaths, growth = jnp.exp(self.log_rates)
        return jnp.stack([y[0] * (births - meals * y[1]), y[1] * (growth * y[0] - deaths)])

    def __call__(self, start):
        control = diffrax.PIDController(rtol=1e-7, atol=1e-7)
        term, saveat = diffrax.ODETerm(self.field), diffrax.SaveAt(ts=times)
        return diffrax.diffeqsolve(
            term, diffrax.Tsit5(), 0, 10, 0.01, start, saveat=saveat, stepsize_controller=control
        ).ys


@eqx.filter_jit
def step(model, state, starts, seen):
    loss, grads = eqx.filter_value_and_grad(lambda m: jnp.mean((jax.vmap(m)(starts) - seen) ** 2))(model)
    updates, state = optimizer.update(grads, state)
    return eqx.apply_updates(model, updates), state, loss


starts = jax.random.uniform(jax.random.key(0), (4, 2), minval=1, maxval=2)
seen = jax.vmap(Populations(jnp.log(jnp.array([1.5, 1.0, 3.0, 1.0]))))(starts)
model, optimizer = Populations(jnp.log(jnp.array([1.4, 1.1, 2.8, 1.05]))), optax.adam(3e-3)
state = optimizer.init(model)
for _ in range(1000):
    model, state, loss = step(model, state, starts, seen)
print(json.dumps({"tolerance": 0.01, "values": jnp.exp(model.log_rates).tolist()}))
