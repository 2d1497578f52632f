"""All that pyxla asks of the operating system. Where Linux's answer is missing, each function has a modest one."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

try:
    import resource
except ImportError:
    resource = None  # type: ignore[assignment]

ROOT = Path("/")
"""The folder that holds `proc` and `sys`."""

_CORE_FIELD = 36  # of a thread's `stat`, counted from after its name

LOAD_NOW = getattr(os, "RTLD_NOW", 0)
LOAD_FOR_GOOD = LOAD_NOW | getattr(os, "RTLD_NODELETE", 0)

LINK_SHARED = ("-shared",)
PAGE_BYTES = resource.getpagesize() if resource else 4096


class Processor(NamedTuple):
    architecture: str
    vendor: str
    features: frozenset[str]
    l2_bytes: int  # 0 if it is not known


@functools.cache
def is_in_c_library(function: str) -> bool:
    """Or in its math library, which needs the other."""
    try:
        return hasattr(ctypes.CDLL("libm.so.6"), function)
    except OSError:
        return False


def processor() -> Processor:
    """The first core describes all, so that a program gets the same code whichever one compiles it."""
    fields = dict(re.findall(r"(?m)^(\w+)\s*: (.*)", _read("proc/cpuinfo", 4096)))  # it is slow to read whole
    l2 = re.fullmatch(r"(\d+)K\s*", _read("sys/devices/system/cpu/cpu0/cache/index2/size"))
    features = frozenset(fields.get("flags", fields.get("Features", "")).split())
    return Processor(platform.machine().lower(), fields.get("vendor_id", ""), features, int(l2[1]) << 10 if l2 else 0)


def allowed_cores(process: int = 0) -> frozenset[int]:
    """The cores that a process, by default this one, may run on."""
    try:
        return frozenset(os.sched_getaffinity(process))
    except (AttributeError, OSError):
        return frozenset(range(os.cpu_count() or 1))


def other_cores() -> frozenset[int]:
    """The allowed cores but for the one that this thread is on; all of them if it has no other."""
    own = _read("proc/thread-self/stat").rpartition(")")[2].split()[_CORE_FIELD : _CORE_FIELD + 1]
    return allowed_cores() - {*map(int, own)} or allowed_cores()


def confine(process: int, cores: frozenset[int]) -> None:
    """Keep a process and its children to those cores, until they are `release`d."""
    children = f"proc/{process}/task/{process}/children"
    if (ROOT / children).exists():  # or else they could not be released
        _set_cores(process, cores)  # first, so that a child is either listed or inherits them
        for child in _read(children).split():
            _set_cores(int(child), cores)


def release(process: int) -> None:
    confine(process, allowed_cores())


def _set_cores(process: int, cores: frozenset[int]) -> None:
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setaffinity(process, cores)


def available_cores() -> int:
    """How many cores this process can keep busy, by its affinity and by the quotas of its control groups."""
    cores = len(allowed_cores())
    for group in _control_groups("cpu"):
        # A time and the period that it is for. With no quota, the time is "max" in version 2 and -1 in version 1.
        quota = " ".join(_read(group / name) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")).split()
        if len(quota) == 2 and all(map(str.isdigit, quota)):
            cores = min(cores, -(-int(quota[0]) // int(quota[1])))
    return max(cores, 1)


def available_memory() -> int:
    """The bytes that this process can still use: the least that the machine, its cgroups and its limits allow."""
    machine, used, limits = _counters("proc/meminfo"), _counters("proc/self/status"), [sys.maxsize]
    if "MemAvailable" in machine:
        limits.append((machine["MemAvailable"] + machine.get("SwapFree", 0)) * 1024)
    elif hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for limit, counter in [(resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")] if resource else []:
        if (soft := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            limits.append(soft - used.get(counter, 0) * 1024)
    for group in _control_groups("memory"):
        for name, held in ("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"):  # cached files count as free
            if (most := _read(group / name).strip()).isdigit():
                limits.append(int(most) - _counters(group / "memory.stat").get(held, 0))
    return max(min(limits), 0)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folder of each group that holds this process, in either version. A container sees its own as the root."""
    for line in _read("proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, group = Path("sys/fs/cgroup", controller if controllers else ""), Path(name.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def _counters(path: Path | str) -> dict[str, int]:
    return {name: int(number) for name, number in re.findall(r"(?m)^(\w+):?[ \t]+(\d+)", _read(path))}


def _read(path: Path | str, most: int = -1) -> str:
    try:
        with open(ROOT / path, encoding="utf-8", errors="replace") as file:
            return file.read(most)
    except OSError:
        return ""
