"""A ripple tank in JAX: the wave equation on a grid, behind a wall with two slits. It also draws each frame."""

import jax
import jax.numpy as jnp
import numpy as np

import pyxla

ROWS, COLUMNS, STEPS_A_FRAME = 240, 400, 4
COURANT = 0.5  # cells that a wave travels in one step


def frame(height, velocity, phase, wavelength, finger):
    """The next state, and its picture in RGBA. `finger` is a column, a row, and how hard it presses."""
    row, column = jnp.indices((ROWS, COLUMNS), jnp.float32)
    is_wall = (abs(column - 90) < 2) & (abs(abs(row - ROWS / 2) - 24) > 4)
    to_edge = jnp.minimum(jnp.minimum(row, ROWS - 1 - row), jnp.minimum(column, COLUMNS - 1 - column))
    keeps = jnp.where(is_wall, 0, 0.9995 - 0.2 * jnp.maximum(1 - to_edge / 30, 0) ** 2)  # the shore swallows waves
    paddle = jnp.where(column[0] == 40, 3 / wavelength, 0)

    def step(_, state):
        height, velocity, phase = state
        around = jnp.pad(height, 1)
        curvature = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:] - 4 * height
        velocity = keeps * (velocity + COURANT**2 * curvature + paddle * jnp.cos(phase))
        return height + velocity, velocity, (phase + 2 * jnp.pi * COURANT / wavelength) % (2 * jnp.pi)

    # The dent has a rim of equal volume, so the water's level stays where it is.
    spread = ((column - finger[0]) ** 2 + (row - finger[1]) ** 2) / 24
    height -= jnp.where(is_wall, 0, finger[2] * (1 - spread) * jnp.exp(-spread))
    height, velocity, phase = jax.lax.fori_loop(0, STEPS_A_FRAME, step, (height, velocity, phase))

    light = 0.5 + 0.5 * jnp.tanh(2.5 * height)
    channels = [
        jnp.where(is_wall, 235, 255 * each).astype(jnp.uint32) for each in (light**4, light**2, 0.3 + 0.7 * light)
    ]
    pixels = channels[0] | channels[1] << 8 | channels[2] << 16 | np.uint32(255 << 24)
    return {"height": height, "velocity": velocity, "phase": phase, "pixels": pixels}


CALM = np.zeros((ROWS, COLUMNS), np.float32)
module = pyxla.jit(frame, donate_argnames=("height", "velocity", "phase")).lower(
    CALM, CALM, np.float32(0), np.float32(20), np.zeros(3, np.float32)
)
