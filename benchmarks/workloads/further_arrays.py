"""More whole-array work, of other sizes and shapes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import Case, Data, Tree, workload


@workload()
def cross_entropy_grad(seed: int) -> Case:
    """The loss and gradient for 500 rows of 3001 logits."""

    def loss(logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()

    data = Data(seed)
    return jax.value_and_grad(loss), (data.normal(500, 3001), data.integers(500, below=3001))


@workload()
def batch_norm_grad(seed: int) -> Case:
    """Batch normalization and a smooth activation over 16 x 28 x 28 x 48 values, with gradients."""

    def loss(params: Tree, x: Array) -> Array:
        normal = (x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5)
        return jnp.sum(jax.nn.silu(normal * params["scale"] + params["shift"]) ** 2)

    data = Data(seed)
    return jax.grad(loss, (0, 1)), (data.norm(48), data.normal(16, 28, 28, 48))


@workload()
def reaction_diffusion(seed: int) -> Case:
    """20 Gray-Scott steps on a periodic 250 x 250 grid."""

    def evolve(u: Array, v: Array) -> Tree:
        def curve(x: Array) -> Array:
            return sum(jnp.roll(x, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * x

        def step(_: int, fields: Tree) -> Tree:
            u, v = fields
            return u + 0.16 * curve(u) - u * v * v + 0.04 * (1 - u), v + 0.08 * curve(v) + u * v * v - 0.1 * v

        return lax.fori_loop(0, 20, step, (u, v))

    data = Data(seed)
    return evolve, (data.uniform(250, 250), data.uniform(250, 250, high=0.3))


@workload()
def kmeans_step(seed: int) -> Case:
    """Assign 20000 points in 8 dimensions to 24 centres, and move the centres."""

    def step(points: Array, centres: Array) -> Tree:
        nearest = jnp.argmin(jnp.sum((points[:, None] - centres) ** 2, axis=-1), axis=1)
        counts = jnp.zeros(len(centres)).at[nearest].add(1)
        return nearest, jnp.zeros_like(centres).at[nearest].add(points) / jnp.maximum(counts, 1)[:, None]

    data = Data(seed)
    return step, (data.on_grid(data.normal(20000, 8), bits=5), data.on_grid(data.normal(24, 8), bits=5))


@workload()
def monte_carlo_paths(seed: int) -> Case:
    """An Asian option over 4096 random paths of 64 steps."""

    def price(key: Array, volatility: Array) -> Array:
        steps = volatility * jax.random.normal(key, (4096, 64)) / 8 - volatility**2 / 128
        return jnp.maximum(jnp.exp(jnp.cumsum(steps, axis=1)).mean(axis=1) - 1, 0).mean()

    data = Data(seed)
    return price, (data.key(), data.array(0.3))


@workload()
def image_pipeline(seed: int) -> Case:
    """Grey, blur, edges and gamma for a 480 x 640 colour image."""

    def process(image: Array) -> Array:
        grey = (image / 255) @ jnp.array([0.3, 0.6, 0.1])
        wide = jnp.pad(grey, 2, mode="edge")
        across = (wide[:, :-2] + 2 * wide[:, 1:-1] + wide[:, 2:]) / 4
        blurred = (across[:-2] + 2 * across[1:-1] + across[2:]) / 4
        edges = jnp.hypot(blurred[2:, 1:-1] - blurred[:-2, 1:-1], blurred[1:-1, 2:] - blurred[1:-1, :-2])
        return jnp.clip(grey + edges, 0.01, 1) ** 0.45

    return process, (Data(seed).integers(480, 640, 3, below=256).astype(np.uint8),)


@workload(x64=True)
def mixture_responsibilities(seed: int) -> Case:
    """One expectation-maximization step for 30000 points, 5 components and 2 dimensions."""

    def step(points: Array, means: Array, scales: Array) -> Tree:
        scores = -jnp.sum(((points[:, None] - means) / scales) ** 2 / 2 + jnp.log(scales), axis=-1)
        weights = jax.nn.softmax(scores)
        return weights.T @ points / weights.sum(0)[:, None], jax.nn.logsumexp(scores, axis=1).sum()

    data = Data(seed, np.float64)
    return step, (data.normal(30000, 2), data.normal(5, 2), data.uniform(5, 2, low=0.5, high=2))


@workload()
def rotary_heads(seed: int) -> Case:
    """Root-mean-square norm, rotary embedding and the transpose into heads for 4 x 512 x 512 values."""

    def prepare(x: Array, angles: Array) -> Array:
        x = (x * lax.rsqrt(jnp.mean(x**2, axis=-1, keepdims=True) + 1e-6)).reshape(4, 512, 8, 64)
        even, odd, cos, sin = x[..., ::2], x[..., 1::2], jnp.cos(angles)[:, None], jnp.sin(angles)[:, None]
        turned = jnp.stack([even * cos - odd * sin, even * sin + odd * cos], axis=-1)
        return turned.reshape(x.shape).swapaxes(1, 2)

    data = Data(seed)
    return prepare, (data.normal(4, 512, 512), data.uniform(512, 32, high=50))


@workload()
def table_lookup(seed: int) -> Case:
    """Interpolate 200000 points in a table of 1000, and count them in 64 bins."""

    def look_up(x: Array, grid: Array, values: Array) -> Tree:
        return jnp.interp(x, grid, values), jnp.bincount((x * 64).astype(jnp.int32), length=64)

    data = Data(seed)
    return look_up, (data.uniform(200000), data.array(np.linspace(0, 1, 1000)), data.uniform(1000, low=1, high=2))


@workload()
def symmetrize(seed: int) -> Case:
    """A 1000 x 1000 matrix plus its transpose, scaled by its row and column sums."""

    def scale(x: Array) -> Array:
        both = x + x.T
        return both / jnp.sqrt(both.sum(0) * both.sum(1)[:, None])

    return scale, (Data(seed).uniform(1000, 1000),)


@workload(x64=True)
def diffusion_3d(seed: int) -> Case:
    """Ten steps of a seven-point stencil on a padded 60 x 60 x 60 grid."""

    def diffuse(start: Array) -> Array:
        def step(u: Array, _: None) -> Tree:
            p, mid = jnp.pad(u, 1), slice(1, -1)
            around = p[2:, mid, mid] + p[:-2, mid, mid] + p[mid, 2:, mid] + p[mid, :-2, mid] + p[mid, mid, 2:]
            return u + 0.1 * (around + p[mid, mid, :-2] - 6 * u), None

        return lax.scan(step, start, length=10)[0]

    return diffuse, (Data(seed, np.float64).uniform(60, 60, 60),)
