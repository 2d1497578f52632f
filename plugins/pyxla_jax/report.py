"""Seeing inside: the log of PYXLA_JAX_LOG and the summary of PYXLA_JAX_REPORT."""

from __future__ import annotations

import atexit
import json
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pyxla_cpu.backend import Compilation
from pyxla_cpu.build.artifact import Artifact
from pyxla_cpu.runtime.results import Array

_SHOWN = 30


def _wanted() -> list[str]:
    """The words of PYXLA_JAX_REPORT: `1`, or the names of programs."""
    return [each for each in os.environ.get("PYXLA_JAX_REPORT", "").split(",") if each not in ("", "0")]


@dataclass
class Entry:
    """One program that JAX asked for."""

    name: str
    ran_on: str = "pyxla"
    reason: str = ""
    compile_seconds: float = 0
    cached: bool = False
    usage: Array | None = field(default_factory=lambda: np.zeros(2, np.int64) if _wanted() else None)
    details: Callable[[], str] | None = None


_entries: list[Entry] = []


def record(entry: Entry) -> None:
    if path := os.environ.get("PYXLA_JAX_LOG"):
        line = {key: getattr(entry, key) for key in ("name", "ran_on", "reason", "compile_seconds", "cached")}
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            warnings.warn(f"pyxla cannot write to PYXLA_JAX_LOG: {error}", RuntimeWarning, stacklevel=1)
    if entry.usage is not None:  # the handler counts there, so it is kept to the end
        _entries.append(entry)


def is_watched(name: str) -> bool:
    return not {name, name.removeprefix("jit_")}.isdisjoint(_wanted())


def watch(entry: Entry, compilation: Compilation) -> tuple[Artifact, Array]:
    """The program built to time its kernels, and where it counts. The summary shows that, and its memory."""
    from pyxla_cpu.runtime.profile import new_times, to_profile

    program = compilation.generate(profiled=True)
    times = new_times(program)
    entry.details = lambda: (
        f"the kernels of {entry.name}, over all its calls\n{to_profile(program.parts, times)}\n\n"
        f"the memory of {entry.name}\n{program.full_plan.memory_report()}"
    )
    return compilation.build(program), times


@atexit.register
def _print_summary() -> None:
    if not _entries:
        return
    totals: dict[tuple[str, str], Array] = {}
    for each in _entries:
        assert each.usage is not None
        figures = np.array([1, each.compile_seconds, each.usage[0], each.usage[1] / 1e9])
        totals[each.name, each.ran_on] = totals.get((each.name, each.ran_on), 0) + figures
    rows = sorted(totals.items(), key=lambda row: -(row[1][1] + row[1][3]))
    if rest := rows[_SHOWN:]:
        rows[_SHOWN:] = [((f"{len(rest)} more names", ""), np.sum([figures for _, figures in rest], axis=0))]
    lines = [f"{'programs':>8} {'compile s':>10} {'calls':>9} {'run s':>9}  {'ran on':<6}  name"]
    for (name, ran_on), (count, compiling, calls, running) in [
        *rows,
        (("in all", ""), np.sum([*totals.values()], axis=0)),
    ]:
        times = " " * 30 if ran_on == "xla" else f"{compiling:10.3f} {calls:9.0f} {running:9.3f}"
        lines.append(f"{count:8.0f} {times}  {ran_on:<6}  {name}")
    sections = ["\n".join(lines), *(each.details() for each in _entries if each.details)]
    known = {word for name, _ in totals for word in ("1", name, name.removeprefix("jit_"))}
    sections += [f"no program was named {name}" for name in _wanted() if name not in known]
    print("pyxla: the programs of this process", "\n\n".join(sections), sep="\n", file=sys.stderr)
