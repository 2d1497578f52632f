"""More sequential loops, of other sizes and shapes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import Case, Data, Tree, workload


@workload()
def biquad_cascade(seed: int) -> Case:
    """Four second-order filter sections over 8000 samples."""

    def run(coefficients: Array, signal: Array) -> Array:
        def step(state: Array, x: Array) -> Tree:
            new = []
            for (b0, b1, b2, a1, a2), (s1, s2) in zip(coefficients, state, strict=True):
                y = b0 * x + s1
                new.append(jnp.stack([b1 * x - a1 * y + s2, b2 * x - a2 * y]))
                x = y
            return jnp.stack(new), x

        return lax.scan(step, jnp.zeros((4, 2)), signal)[1]

    data = Data(seed)
    return run, (data.uniform(4, 5, low=0.1, high=0.4), data.normal(8000))


@workload(x64=True)
def garch_gradient(seed: int) -> Case:
    """The likelihood of a GARCH(1,1) model over 4000 returns, and its gradient."""

    def loss(params: Array, returns: Array) -> Array:
        def step(variance: Array, r: Array) -> Tree:
            return params[0] + params[1] * r**2 + params[2] * variance, jnp.log(variance) + r**2 / variance

        return lax.scan(step, returns.var(), returns)[1].sum()

    data = Data(seed, np.float64)
    return jax.value_and_grad(loss), (data.array([0.1, 0.1, 0.8]), data.normal(4000))


@workload()
def cartpole_batch(seed: int) -> Case:
    """64 cart-poles under a linear policy for 200 steps, by vmap."""

    def rollout(gain: Array, start: Array) -> Tree:
        def step(state: Array, _: None) -> Tree:
            _, speed, angle, turn = state
            force = 10 * jnp.tanh(gain @ state)
            push = (force + 0.05 * turn**2 * jnp.sin(angle)) / 1.1
            spin = (9.8 * jnp.sin(angle) - jnp.cos(angle) * push) / (0.5 * (4 / 3 - 0.1 * jnp.cos(angle) ** 2 / 1.1))
            state = state + 0.01 * jnp.array([speed, push - 0.05 * spin * jnp.cos(angle) / 1.1, turn, spin])
            return state, angle**2

        end, costs = lax.scan(step, start, length=200)
        return end, costs.sum()

    data = Data(seed)
    return jax.vmap(rollout, (None, 0)), (data.array([0.1, 0.2, 3, 0.6]), data.normal(64, 4, scale=0.05))


@workload(x64=True)
def conjugate_gradient(seed: int) -> Case:
    """60 iterations on a dense system of 100 unknowns."""

    def solve(matrix: Array, right: Array) -> Array:
        def step(_: int, state: Tree) -> Tree:
            x, residual, direction, size = state
            image = matrix @ direction
            length = size / (direction @ image)
            residual = residual - length * image
            return (
                x + length * direction,
                residual,
                residual + residual @ residual / size * direction,
                residual @ residual,
            )

        return lax.fori_loop(0, 60, step, (0 * right, right, right, right @ right))[0]

    data = Data(seed, np.float64)
    root = data.normal(100, 100, scale=0.1)
    return solve, (root @ root.T + 0.3 * np.eye(100), data.normal(100))


@workload()
def edit_distance(seed: int) -> Case:
    """The Levenshtein distance of two strings of 200 symbols."""

    def distance(first: Array, second: Array) -> Array:
        def next_row(row: Array, symbol: Array) -> Tree:
            def cell(left: Array, above: Tree) -> Tree:
                diagonal, up, other = above
                value = jnp.minimum(jnp.minimum(left, up) + 1, diagonal + (other != symbol))
                return value, value

            rest = lax.scan(cell, row[0] + 1, (row[:-1], row[1:], second))[1]
            return jnp.concatenate([row[:1] + 1, rest]), None

        return lax.scan(next_row, jnp.arange(len(second) + 1), first)[0][-1]

    data = Data(seed)
    return distance, (data.integers(200, below=4), data.integers(200, below=4))


@workload()
def hmm_forward(seed: int) -> Case:
    """The log-likelihood of 1000 observations under a 10-state hidden Markov model."""

    def likelihood(transition: Array, means: Array, observations: Array) -> Array:
        def step(scores: Array, x: Array) -> Tree:
            scores = jax.nn.logsumexp(scores[:, None] + transition, axis=0) - (x - means) ** 2 / 2
            total = jax.nn.logsumexp(scores)
            return scores - total, total

        return lax.scan(step, jnp.zeros(10), observations)[1].sum()

    data = Data(seed)
    return likelihood, (data.normal(10, 10), data.normal(10), data.normal(1000))


@workload(x64=True)
def metropolis_walk(seed: int) -> Case:
    """2000 random-walk Metropolis steps in three dimensions, splitting the key at each."""

    def sample(key: Array, start: Array) -> Array:
        def density(x: Array) -> Array:
            return -jnp.sum(x**2) / 2 - (x[1] - x[0] ** 2) ** 2

        def step(state: Tree, _: None) -> Tree:
            key, x = state
            key, move, accept = jax.random.split(key, 3)
            proposal = x + 0.5 * jax.random.normal(move, x.shape)
            x = jnp.where(jnp.log(jax.random.uniform(accept)) < density(proposal) - density(x), proposal, x)
            return (key, x), x

        return lax.scan(step, (key, start), length=2000)[1]

    data = Data(seed, np.float64)
    return sample, (data.key(), data.normal(3))


@workload(x64=True)
def riccati_sweep(seed: int) -> Case:
    """300 backward steps of a linear-quadratic regulator with 12 states and 4 controls."""

    def sweep(a: Array, b: Array) -> Tree:
        def step(cost: Array, _: None) -> Tree:
            gain = jnp.linalg.solve(jnp.eye(4) + b.T @ cost @ b, b.T @ cost @ a)
            return jnp.eye(12) + a.T @ cost @ (a - b @ gain), gain

        return lax.scan(step, jnp.eye(12), length=300)

    data = Data(seed, np.float64)
    return sweep, (data.normal(12, 12, scale=0.2), data.normal(12, 4))


@workload()
def rnn_gradient(seed: int) -> Case:
    """Backpropagation through 200 steps of a recurrent network of width 32."""

    def loss(params: Tree, inputs: Array) -> Array:
        def step(hidden: Array, x: Array) -> Tree:
            hidden = jnp.tanh(hidden @ params["hidden"] + x @ params["input"])
            return hidden, jnp.sum(hidden**2)

        return lax.scan(step, jnp.zeros(32), inputs)[1].mean()

    data = Data(seed)
    return jax.grad(loss), ({"hidden": data.weights(32, 32) / 2, "input": data.weights(8, 32)}, data.normal(200, 8))


@workload()
def q_learning(seed: int) -> Case:
    """5000 updates of a table of 64 states and 4 actions."""

    def learn(table: Array, experience: Tree) -> Array:
        def step(table: Array, one: Tree) -> Tree:
            state, action, reward, following = one
            return table.at[state, action].add(
                0.1 * (reward + 0.9 * table[following].max() - table[state, action])
            ), None

        return lax.scan(step, table, experience)[0]

    data = Data(seed)
    states, following = data.integers(2, 5000, below=64)
    return learn, (data.normal(64, 4), (states, data.integers(5000, below=4), data.normal(5000), following))
