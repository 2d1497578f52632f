"""The machines that code can be generated for."""

from __future__ import annotations

import os
import platform
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pyxla.errors import ArgumentError
from pyxla_cpu.rounding import ceil_div

NARROWEST_VECTOR_BYTES = 16  # that every vector unit has
LINE_PAIR_BYTES = 128  # processors fetch cache lines in pairs, so threads should not write to the same one
_MOST_LANES = 16


@dataclass(frozen=True)
class Target:
    """A vector unit. The C is right on any machine, and fast on one that has this unit and is given `flags`."""

    name: str
    vector_bytes: int
    registers: int
    flags: tuple[str, ...] = ()

    def lanes(self, element_bytes: int) -> int:
        return max(min(self.vector_bytes // element_bytes, _MOST_LANES), 1)


TARGETS = {
    target.name: target
    for target in [
        Target("none", 0, 16),
        Target("portable", 16, 16),
        Target("sse", 16, 16, ("-msse2", "-mfpmath=sse")),
        Target("neon", 16, 32),
        Target("avx2", 32, 16, ("-march=haswell",)),
        Target("avx512", 64, 32, ("-march=skylake-avx512", "-mprefer-vector-width=512")),
    ]
}

_AVX2 = {"avx2", "fma", "bmi1", "bmi2", "f16c", "movbe", "abm"}
_NEEDS = {"avx512": _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd"}, "avx2": _AVX2, "sse": {"sse2"}}


def find_target(name: str) -> Target:
    if name == "native":
        return runnable_targets()[0]
    if name not in TARGETS:
        raise ArgumentError(f"there is no target {name!r}; choose native or one of {', '.join(TARGETS)}")
    return TARGETS[name]


@cache
def runnable_targets() -> list[Target]:
    """Those that this machine can run, the fastest first."""
    if platform.machine() in ("aarch64", "arm64"):
        names = ["neon"]
    else:
        found = re.search(r"^flags\s*:(.*)", _read("/proc/cpuinfo"), re.MULTILINE)
        names = [name for name, needs in _NEEDS.items() if found and needs <= set(found[1].split())]
    return [TARGETS[name] for name in (*names, "portable", "none")]


def available_cores() -> int:
    """How many cores this process may use, by its affinity and by its control group's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    own = re.search(r"^0::/(.*)", _read("/proc/self/cgroup"), re.MULTILINE)
    group = Path(own[1] if own else "")
    # Each is a time and the period that it is for: those of cgroup v2, for the group and all above it, and that of v1.
    quotas = [_read(f"/sys/fs/cgroup/{folder}/cpu.max").split() for folder in (group, *group.parents)]
    quotas.append([_read(f"/sys/fs/cgroup/cpu/cpu.cfs_{part}_us").strip() for part in ("quota", "period")])
    for quota in quotas:
        if len(quota) == 2 and all(map(str.isdigit, quota)):
            time, period = map(int, quota)
            cores = min(cores, ceil_div(time, period))
    return max(cores, 1)


def _read(path: str) -> str:
    """The start of a file, which is all that matters here; /proc/cpuinfo is slow to read whole."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(4096)
    except OSError:
        return ""
