"""pyxla beside jax.jit, as a table in Markdown.

speed     XLA's time for one call over pyxla's: higher is better
temp      pyxla's temporary bytes over XLA's, with 4 KiB added to each: lower is better
compile   pyxla's time to the first result, with an empty cache and less the tracing, over XLA's
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor

import jax

from benchmarks.chart import chart
from benchmarks.measuring import SUITES, Row, everything, measure
from benchmarks.table import PAGE, Table


def measure_apart(name: str, threads: int | None, target: str) -> Row:
    """In a new process with an empty cache, so that the first compile of a process counts, as it does for a user."""
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        os.environ["PYXLA_CACHE_DIR"] = cache
        return pool.submit(measure, name, threads=threads, target=target).result()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "names", nargs="*", default=["plain"], help=f"workloads, classes or suites: {', '.join(SUITES)}"
    )
    parser.add_argument("--threads", type=int, help="the cores that both sides may use")
    parser.add_argument("--target", default="native", help="the vector unit that pyxla builds for, such as avx2")
    parser.add_argument("--write", action="store_true", help="put the table of one suite into docs/performance.md")
    options = parser.parse_args()
    if options.write and (len(options.names) > 1 or options.names[0] not in SUITES):
        parser.error("--write takes one suite")
    if options.threads:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
        os.environ["PJRT_NPROC"] = str(options.threads)

    names = {each for name in options.names for each in SUITES.get(name, [name])}
    chosen = [each for each in everything().values() if each.name in names or each.kind in names]
    if unknown := names - {*(x.name for x in chosen), *(x.kind for x in chosen)}:
        parser.error(f"there is no workload or class named {', '.join(sorted(unknown))}")

    table = Table("workload", f"XLA {jax.__version__}, µs", "pyxla, µs", "speed", "temp", "compile")
    groups: dict[str, dict[str, Row]] = {}
    for group, members in itertools.groupby(chosen, lambda x: "libraries" if x.kind in SUITES["libraries"] else x.kind):
        rows = groups[group] = {}
        for each in members:
            rows[each.name] = row = measure_apart(each.name, options.threads, options.target)
            table.add(each.name, *(f"{x * 1e6:,.0f}" for x in row[:2]), *(f"{x:.2f}" for x in row[2:]))
        table.add_averages(group, [row[2:] for row in rows.values()])
    if options.write:
        table.write(options.names[0])
        if options.names == ["plain"]:
            speeds = {group: {name: row.speed for name, row in rows.items()} for group, rows in groups.items()}
            (PAGE.parent / "images" / "speed.svg").write_text(chart(speeds))


if __name__ == "__main__":
    main()
