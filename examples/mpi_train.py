"""Data-parallel training: each rank has its own part of the batch, and `pmean` averages the gradients.

    mpiexec -n 4 python examples/mpi_train.py

Rank 0 then trains on the whole batch with plain JAX, and the job fails if any rank's weights differ from those.
"""

import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from mpi4py import MPI

import pyxla

WIDTHS = (16, 64, 64, 1)
EXAMPLES_PER_RANK = 128
STEPS = 100
LEARNING_RATE = 0.1


def loss(layers, x, y):
    for weights, bias in layers[:-1]:
        x = jnp.tanh(x @ weights + bias)
    weights, bias = layers[-1]
    return jnp.mean((x @ weights + bias - y) ** 2)


def descend(layers, gradients):
    return jax.tree.map(lambda value, gradient: value - LEARNING_RATE * gradient, layers, gradients)


@pyxla.jit(backend="mpi", axis_name="batch", donate_argnums=0)
def step(layers, x, y):
    error, gradients = jax.lax.pmean(jax.value_and_grad(loss)(layers, x, y), "batch")
    return descend(layers, gradients), error


@jax.jit
def step_alone(layers, x, y):
    error, gradients = jax.value_and_grad(loss)(layers, x, y)
    return descend(layers, gradients), error


def shard(rank):
    x = np.random.default_rng([1, rank]).normal(size=(EXAMPLES_PER_RANK, WIDTHS[0])).astype(np.float32)
    return x, np.sin(x[:, :1]) + 0.5 * x[:, 1:2]


def train(step, x, y):
    random = np.random.default_rng(0)  # the same first weights everywhere
    sizes = itertools.pairwise(WIDTHS)
    layers = [(np.float32(random.normal(0, m**-0.5, (m, n))), np.zeros(n, np.float32)) for m, n in sizes]
    errors = []
    for _ in range(STEPS):
        layers, error = step(layers, x, y)
        errors.append(float(error))
    return np.concatenate([np.ravel(each) for each in jax.tree.leaves(layers)]), errors


def main():
    world = MPI.COMM_WORLD
    weights, errors = train(step, *shard(world.rank))
    everyones = world.gather(weights)
    if world.rank == 0:
        batch = map(np.concatenate, zip(*map(shard, range(world.size)), strict=True))
        difference = np.abs(np.stack(everyones) - train(step_alone, *batch)[0]).max()
        print(f"{world.size} rank(s), {STEPS} steps: the loss fell from {errors[0]:.4f} to {errors[-1]:.4f}")
        print(f"largest difference from single-process JAX: {difference:.1e}")
        if not difference < 1e-4:
            sys.exit("the weights differ")


if __name__ == "__main__":
    main()
