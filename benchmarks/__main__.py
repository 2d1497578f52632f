"""pyxla beside jax.jit, as a table in Markdown.

speed     XLA's time for one call over pyxla's: higher is better
temp      pyxla's temporary bytes over XLA's, with 4 KiB added to each: lower is better
compile   pyxla's time to the first result, with an empty cache and less the tracing, over XLA's
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import pyxla
from benchmarks import workloads
from benchmarks.chart import chart
from benchmarks.timing import race

SLACK_BYTES = 4096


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


def measure(workload: workloads.Workload, **options: Any) -> Row:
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


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "names", nargs="*", help="workloads or classes; `further` is the classes beyond the first three"
    )
    parser.add_argument("--threads", type=int, help="the cores that both sides may use")
    parser.add_argument("--target", default="native", help="the vector unit that pyxla builds for, such as avx2")
    parser.add_argument("--chart", type=Path, help="also write the speeds there, as SVG")
    options = parser.parse_args()
    if options.threads:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
        os.environ["PJRT_NPROC"] = str(options.threads)

    names = set(options.names or workloads.CLASSES)
    if "further" in names:
        names.update(workloads.FURTHER_CLASSES)
    known = workloads.load(workloads.CLASSES + workloads.FURTHER_CLASSES).values()
    chosen = [each for each in known if each.name in names or each.kind in names]
    if unknown := names - {"further", *(x.name for x in chosen), *(x.kind for x in chosen)}:
        parser.error(f"there is no workload or class named {', '.join(sorted(unknown))}")

    print(f"| workload | XLA {jax.__version__}, µs | pyxla, µs | speed | temp | compile |\n| --- |" + " ---: |" * 5)
    speeds: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PYXLA_CACHE_DIR"] = cache
        for kind in dict.fromkeys(each.kind for each in chosen):
            rows = {}
            for each in (each for each in chosen if each.kind == kind):
                rows[each.name] = row = measure(each, threads=options.threads, target=options.target)
                cells = [f"{x * 1e6:,.0f}" for x in row[:2]] + [f"{x:.2f}" for x in row[2:]]
                print(f"| {each.name} | {' | '.join(cells)} |", flush=True)
            means = [statistics.geometric_mean(column) for column in zip(*rows.values(), strict=True)][2:]
            print(f"| **{kind}**, geometric mean | | | {' | '.join(f'**{x:.2f}**' for x in means)} |")
            speeds[kind] = {name: row.speed for name, row in rows.items()}
    if options.chart:
        options.chart.write_text(chart(speeds))


if __name__ == "__main__":
    main()
