"""One JAX program, put to pyxla's three uses: run it, export it as C, and see its memory."""

import sys
import time
import timeit
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import pyxla


def track(move, sense, readings):
    """A Kalman filter: where is a body that moves in the plane, given noisy readings of its position?"""

    def step(belief, reading):
        mean, spread = belief
        mean, spread = move @ mean, move @ spread @ move.T + 0.01 * jnp.eye(4)
        gain = jnp.linalg.solve(sense @ spread @ sense.T + jnp.eye(2), sense @ spread).T
        mean = mean + gain @ (reading - sense @ mean)
        return (mean, spread - gain @ sense @ spread), mean

    return jax.lax.scan(step, (jnp.zeros(4), jnp.eye(4)), readings)[1]


def main() -> None:
    turns = np.linspace(0, 12, 1000)
    path = np.stack([np.cos(turns), np.sin(turns)], axis=1) * 20
    readings = path + np.random.default_rng(0).normal(size=path.shape)
    args = [each.astype(np.float32) for each in (np.eye(4) + np.eye(4, k=2), np.eye(2, 4), readings)]

    print(f"1. Run. A Kalman filter over {len(readings)} readings, from {Path(__file__).name}.")
    ours, theirs, on_device = pyxla.jit(track), jax.jit(track), jax.device_put(args)
    start = time.perf_counter()
    result = ours(*args)
    print(f"   Compiled to C and run in {time.perf_counter() - start:.2f} s.")
    difference = np.abs(result - theirs(*on_device)).max()
    print(f"   The largest difference from XLA's answer is {difference:.1e}.")
    if not difference < 1e-3:
        sys.exit("That is too large.")
    calls = lambda: ours(*args), lambda: theirs(*on_device).block_until_ready()
    rounds = [[min(timeit.repeat(call, number=1, repeat=10)) for call in calls] for _ in range(5)]
    our_time, their_time = np.median(rounds, axis=0)
    print(f"   jax.jit    {their_time * 1e6:8.0f} µs")
    print(f"   pyxla.jit  {our_time * 1e6:8.0f} µs, {their_time / our_time:.1f} times as fast")

    module, folder = ours.lower(*args), Path("build/demo")
    pyxla.export(module, folder, name="tracker")
    print(f"\n2. Export. {folder}/ has it as plain C; try `make -C {folder} example`.")
    print("   " + "  ".join(sorted(each.name for each in folder.iterdir() if each.suffix in (".c", ".h"))))

    report = pyxla.plan(module, optimize=True).memory_report()
    (folder.parent / "demo_memory.html").write_text(report.to_html(), encoding="utf-8")
    print(f"\n3. See its memory. {folder.parent}/demo_memory.html has the same with pictures.\n\n{report}")


if __name__ == "__main__":
    main()
