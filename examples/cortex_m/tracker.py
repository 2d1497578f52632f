"""An extended Kalman filter in JAX, which tracks a wheeled robot by its odometry and its ranges to four beacons.

python tracker.py export DIRECTORY     write the filter as C, and a drive's sensor readings as a C header
python tracker.py compare FILE         check the firmware's output against JAX's
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import pyxla

STEPS, SECONDS_A_STEP = 200, 0.1
BEACONS = np.array([[-5, -5], [5, -5], [5, 5], [-5, 5]], np.float32)
ODOMETRY_NOISE, RANGE_NOISE = 0.1, 0.2
TOLERANCE = 1e-4


def move(pose, odometry):
    """A pose is x, y and heading; odometry is speed and rate of turn."""
    speed, turn = odometry
    return pose + SECONDS_A_STEP * jnp.array([speed * jnp.cos(pose[2]), speed * jnp.sin(pose[2]), turn])


def ranges_from(pose):
    return jnp.linalg.norm(BEACONS - pose[:2], axis=1)


def step(belief, odometry, ranges):
    """The next belief. JAX derives the Jacobians that one would otherwise write by hand."""
    by_pose, by_odometry = jax.jacfwd(move, argnums=(0, 1))(belief["pose"], odometry)
    pose = move(belief["pose"], odometry)
    covariance = by_pose @ belief["covariance"] @ by_pose.T + ODOMETRY_NOISE**2 * by_odometry @ by_odometry.T

    sensing = jax.jacfwd(ranges_from)(pose)
    innovation = sensing @ covariance @ sensing.T + RANGE_NOISE**2 * jnp.eye(len(BEACONS))
    gain = jax.scipy.linalg.solve(innovation, sensing @ covariance, assume_a="pos").T
    return {"pose": pose + gain @ (ranges - ranges_from(pose)), "covariance": covariance - gain @ innovation @ gain.T}


def first_belief():
    return {"pose": np.zeros(3, np.float32), "covariance": np.eye(3, dtype=np.float32)}


def drive():
    """The true poses of a winding drive, and what the sensors read on it."""
    noise = np.random.RandomState(0)
    odometry = jnp.stack([jnp.ones(STEPS), 0.4 + 0.3 * jnp.sin(0.05 * jnp.arange(STEPS))], axis=1)
    _, poses = jax.lax.scan(lambda pose, x: (move(pose, x),) * 2, jnp.array([0.5, -1.0, 0.2]), odometry)
    ranges = jax.vmap(ranges_from)(poses) + noise.normal(0, RANGE_NOISE, (STEPS, len(BEACONS)))
    return np.asarray(poses), np.asarray(odometry + noise.normal(0, ODOMETRY_NOISE, (STEPS, 2))), np.asarray(ranges)


def export(directory):
    _, odometry, ranges = drive()
    module = pyxla.jit(step).lower(first_belief(), odometry[0], ranges[0])
    # The module's arguments are leaves: 0 and 1 are those of the belief. A Cortex-M4 has no vector unit.
    pyxla.export(module, directory / "tracker", name="tracker", donate_argnums=(0, 1), target="none")

    def table(name, rows):
        lines = "".join("    {" + ", ".join(f"{value:.9e}f" for value in row) + "},\n" for row in rows)
        return f"static const float {name}[STEPS][{rows.shape[1]}] = {{\n{lines}}};\n"

    text = f"enum {{ STEPS = {STEPS} }};\n" + table("odometry", odometry) + table("ranges", ranges)
    (directory / "tracker_data.h").write_text(text)


def compare(file):
    rows = [line.split() for line in file.read_text().splitlines()]
    words = {kind: [[int(x, 16) for x in row[1:]] for row in rows if row[0] == kind] for kind in ("pose", "stack")}
    got = np.array(words["pose"], np.uint32).view(np.float32)

    truth, *readings = drive()
    _, beliefs = jax.lax.scan(lambda belief, x: (step(belief, *x),) * 2, first_belief(), readings)
    difference = np.abs(got - beliefs["pose"]).max()
    print(f"stack: {words['stack'][0][0]} bytes at the deepest")
    print(
        f"after {len(got)} steps the board puts the robot {np.linalg.norm((got - truth)[-1, :2]):.2f} m from the truth"
    )
    print(f"largest difference from JAX: {difference:.1e}")
    if not difference <= TOLERANCE:
        sys.exit(f"that is more than {TOLERANCE}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export", path]:
            export(Path(path))
        case ["compare", path]:
            compare(Path(path))
        case _:
            sys.exit(__doc__)
