"""Exploring data as in a notebook: no jit at all, so hundreds of tiny programs that each run once or a few times."""

import json

import jax
import jax.numpy as jnp
from jax.scipy import linalg, signal, special, stats

values, key = [], jax.random.key(0)
for rows, columns in [(200, 5), (1000, 12), (5000, 30)]:
    key, a, b = jax.random.split(key, 3)
    table = jax.random.normal(a, (rows, columns)) * jnp.arange(1, columns + 1)
    target = table @ jnp.linspace(-1, 1, columns) + jax.random.normal(b, (rows,))
    scaled = (table - table.mean(0)) / table.std(0)
    values += [jnp.median(target), jnp.percentile(target, 90), jnp.corrcoef(scaled.T).trace()]
    values += [jnp.linalg.lstsq(table, target)[0][-1], jnp.linalg.eigvalsh(jnp.cov(table.T))[-1]]
    values += [linalg.cho_solve(linalg.cho_factor(table.T @ table), table.T @ target)[0]]
    values += [jnp.abs(jnp.fft.rfft(target)).max(), signal.convolve(target, jnp.hanning(11), "same").std()]
    values += [special.logsumexp(stats.norm.logpdf(scaled).sum(1)), jnp.sort(target[target > 0])[-3]]
    weights = jnp.zeros(columns)
    for _ in range(100):
        weights -= 0.5 * jax.grad(lambda w: jnp.mean(jax.nn.softplus(-jnp.sign(target) * (scaled @ w))))(weights)  # noqa: B023
    values += [weights[-1], jnp.cumsum(jnp.where(target > 0, target, 0).at[0].set(1))[-1]]
print(json.dumps({"tolerance": 0.002, "values": list(map(float, values))}))
