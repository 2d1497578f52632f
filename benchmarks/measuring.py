"""One workload under `jax.jit` and under `pyxla.jit`."""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import pyxla
from benchmarks import workloads
from benchmarks.timing import race

SLACK_BYTES = 4096
SUITES = {"plain": workloads.CLASSES, "further": workloads.FURTHER_CLASSES, "libraries": workloads.LIBRARY_CLASSES}


def everything() -> dict[str, workloads.Workload]:
    return workloads.load(sum(SUITES.values(), ()))


class Row(NamedTuple):
    xla_seconds: float
    our_seconds: float
    speed: float
    temp: float
    compile: float


def first_call(jit: Callable[..., Any], fn: Callable[..., Any], args: Any) -> tuple[Any, float]:
    """The compiled function, and the time to its first result that was not spent in `fn`."""
    tracing = []

    def traced(*args: Any) -> Any:
        start = time.perf_counter()
        results = fn(*args)
        tracing.append(time.perf_counter() - start)
        return results

    jax.clear_caches()
    start = time.perf_counter()
    jax.block_until_ready((compiled := jit(traced))(*args))
    return compiled, time.perf_counter() - start - sum(tracing)


def require_same(workload: workloads.Workload, ours: Any, theirs: Any) -> None:
    for got, want in zip(jax.tree.leaves(ours), map(np.asarray, jax.tree.leaves(theirs)), strict=True):
        tolerance = workload.tolerance * (want.dtype.kind == "f")
        if not np.allclose(got, want, rtol=tolerance, atol=tolerance * np.abs(want).mean()):
            sys.exit(f"{workload.name}: the result differs from XLA's")


def measure(name: str, **options: Any) -> Row:
    workload = everything()[name]
    jax.config.update("jax_enable_x64", workload.x64)
    fn, args = workload.build(0)
    on_device = jax.device_put(args)
    jax.jit(fn).lower(*args)  # so that JAX's own start counts for neither side
    ours, our_first = first_call(pyxla.jit(**options), fn, args)
    xla, xla_first = first_call(jax.jit, fn, on_device)
    require_same(workload, ours(*args), xla(*on_device))
    xla_seconds, our_seconds = race(lambda: jax.block_until_ready(xla(*on_device)), lambda: ours(*args))
    executables = pyxla.compile(ours.lower(*args), **options), xla.lower(*on_device).compile()
    our_temp, xla_temp = (each.memory_analysis().temp_size_in_bytes + SLACK_BYTES for each in executables)
    compiling = (our_first - our_seconds) / max(xla_first - xla_seconds, 1e-3)
    return Row(xla_seconds, our_seconds, xla_seconds / our_seconds, our_temp / xla_temp, compiling)
