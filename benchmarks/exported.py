"""Time each workload as exported C, built by its own Makefile, against `pyxla.jit` with one thread.

    python -m benchmarks.exported                     every workload, for this machine's vectors
    python -m benchmarks.exported loops --target portable
    python -m benchmarks.exported --weights 100       the time to export and build a model with 100 MB of weights

A time is the best of rounds that alternate between the two. `CC` and `CFLAGS` go to the Makefile.
"""

import argparse
import ctypes
import functools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import pyxla
from benchmarks import workloads

ROUNDS, SECONDS_A_ROUND = 4, 0.06


def aligned_bytes(size: int) -> np.ndarray:
    block = np.zeros(size + 64, np.uint8)
    return block[-block.ctypes.data % 64 :][:size]


def addresses(arrays: list[np.ndarray]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(arrays))(*(each.ctypes.data for each in arrays))


def build(folder: Path) -> None:
    subprocess.run(["make", "--silent", "--jobs=2", "-C", folder, "libmodel.so"], check=True)


def best_time(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < SECONDS_A_ROUND:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(workload: workloads.Workload, target: str, folder: Path) -> tuple[float, float]:
    """The seconds of a call of `pyxla.jit`, and of the exported code. Their results must agree."""
    jax.config.update("jax_enable_x64", workload.x64)
    fn, args = workload.build(0)
    fast = pyxla.jit(fn, threads=1)
    expected = jax.tree.leaves(fast(*args))
    pyxla.export(fast.lower(*args), folder, target=target)
    build(folder)

    library = ctypes.CDLL(str(folder / "libmodel.so"))
    library.model_arena_bytes.restype = ctypes.c_size_t
    arena, inputs = aligned_bytes(library.model_arena_bytes()), list(map(np.asarray, jax.tree.leaves(args)))
    results = [aligned_bytes(each.nbytes).view(each.dtype).reshape(each.shape) for each in expected]
    call = functools.partial(library.model_call, arena.ctypes._as_parameter_, addresses(inputs), addresses(results))
    if status := call():
        raise RuntimeError(f"{workload.name} returned {status}")
    for got, want in zip(results, expected, strict=True):
        tolerance = workload.tolerance * (want.dtype.kind in "fc")
        np.testing.assert_allclose(got, want, tolerance, tolerance * np.abs(want).mean(), err_msg=workload.name)

    rounds = [(best_time(lambda: fast(*args)), best_time(call)) for _ in range(ROUNDS)]
    return min(each[0] for each in rounds), min(each[1] for each in rounds)


def time_weights(megabytes: int, target: str, folder: Path) -> None:
    """A stack of dense layers, each of about 4 MB, that closes over its weights."""
    noise = np.random.default_rng(0)
    layers = [noise.standard_normal((1024, 1024), np.float32) / 32 for _ in range(-(-megabytes * 10**6 // 2**22))]
    start = time.perf_counter()
    network = pyxla.jit(lambda x: functools.reduce(lambda x, weights: jnp.tanh(x @ weights), layers, x))
    module = network.lower(np.zeros((8, 1024), np.float32))
    lowered = time.perf_counter()
    pyxla.export(module, folder, target=target)
    exported = time.perf_counter()
    build(folder)
    print(
        f"{sum(each.nbytes for each in layers) / 1e6:.0f} MB of weights: lowered in {lowered - start:.1f} s, "
        f"exported in {exported - lowered:.1f} s, built in {time.perf_counter() - exported:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("filters", nargs="*", metavar="NAME", help="workloads or classes (default: all)")
    parser.add_argument("--target", default="native", help="of the exported code (default: native)")
    parser.add_argument("--weights", type=int, metavar="MB", help="time the export and build of a large model instead")
    options = parser.parse_args()
    wanted = set(options.filters)
    chosen = [each for each in workloads.load().values() if not wanted or wanted & {each.name, each.kind}]
    if not chosen:
        parser.error("no such workload or class")

    with tempfile.TemporaryDirectory() as scratch:
        if options.weights:
            return time_weights(options.weights, options.target, Path(scratch))
        print(f"{'workload':24}{'jit, us':>12}{'exported, us':>14}{'ratio':>8}")
        ratios = []
        for workload in chosen:
            jit, exported = measure(workload, options.target, Path(scratch) / workload.name)
            ratios.append(exported / jit)
            print(f"{workload.name:24}{jit * 1e6:12.1f}{exported * 1e6:14.1f}{ratios[-1]:8.2f}", flush=True)
    print(f"exported time / jit time, geometric mean of {len(ratios)}: {statistics.geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
