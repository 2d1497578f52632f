"""Heat spreading through a plate, of which each rank has a strip. The whole loop, with its halo exchange, is one call.

    mpiexec -n 4 python examples/mpi_stencil.py

Rank 0 then solves the whole plate with plain JAX, and the job fails if the two differ.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from mpi4py import MPI

import pyxla

ROWS_PER_RANK = 32
COLUMNS = 128
STEPS = 200


def diffuse(strip, above, below):
    """One step for the strip between these two rows. The plate's edges are held at zero."""
    padded = jnp.pad(jnp.concatenate([above, strip, below]), [(0, 0), (1, 1)])
    return strip + 0.2 * (padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * strip)


@pyxla.jit(backend="mpi", axis_name="strips")
def solve(strip):
    downwards = [(rank, rank + 1) for rank in range(jax.lax.axis_size("strips") - 1)]
    upwards = [(target, source) for source, target in downwards]

    def step(_, strip):
        # The first and last ranks have no one on one side, and so get zeros.
        above = jax.lax.ppermute(strip[-1:], "strips", downwards)
        below = jax.lax.ppermute(strip[:1], "strips", upwards)
        return diffuse(strip, above, below)

    strip = jax.lax.fori_loop(0, STEPS, step, strip)
    return strip, jax.lax.pmax(strip.max(), "strips")


@jax.jit
def solve_alone(plate):
    edge = jnp.zeros((1, COLUMNS))
    plate = jax.lax.fori_loop(0, STEPS, lambda _, plate: diffuse(plate, edge, edge), plate)
    return plate, plate.max()


def first_temperatures(rank):
    return np.float32(np.random.default_rng(rank).uniform(0, rank + 1, (ROWS_PER_RANK, COLUMNS)))


def main():
    world = MPI.COMM_WORLD
    strip, hottest = solve(first_temperatures(world.rank))
    strips = world.gather(strip)
    if world.rank == 0:
        plate, expected = solve_alone(np.concatenate([first_temperatures(rank) for rank in range(world.size)]))
        difference = np.abs(np.append(np.concatenate(strips) - plate, hottest - expected)).max()
        print(f"{world.size} rank(s), {STEPS} steps: the hottest point is at {hottest:.4f}")
        print(f"largest difference from single-process JAX: {difference:.1e}")
        if not difference < 1e-4:
            sys.exit("the temperatures differ")


if __name__ == "__main__":
    main()
