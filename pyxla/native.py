"""The binding of libpyxla, which holds the memory under arenas, literals and constants."""

from __future__ import annotations

import os
import re
import resource
from pathlib import Path
from typing import Any

import cffi
import numpy as np
import numpy.typing as npt

from pyxla.errors import ArgumentError, OutOfMemoryError

_HERE = Path(__file__).parent
WORTH_CHECKING = 1 << 26
"""Asking the system how much memory is left costs more than a block smaller than this is likely to."""

ffi: Any = cffi.FFI()
try:
    ffi.cdef(re.sub(r"(?m)^#.*", "", (_HERE / "pyxla.h").read_text(encoding="utf-8")))
    # The library stays loaded to the end, since a block may be freed after this module is gone.
    lib: Any = ffi.dlopen(str(_HERE / "libpyxla.so"), os.RTLD_NOW | os.RTLD_NODELETE)
except OSError as error:
    raise ImportError(f"libpyxla is not built: install pyxla with pip, or run `make -C c` ({error})") from error

_BYTE = np.dtype(np.uint8)
_OUT_POINTER = ffi.typeof("void **")


class Block:
    """Aligned, uninitialised bytes. They are freed once the block, its `pointer` and every view of it are gone."""

    __slots__ = ("pointer", "view")

    def __init__(self, pointer: Any, size: int) -> None:
        self.pointer = pointer
        self.view: npt.NDArray[np.uint8] = np.frombuffer(ffi.buffer(pointer, size), _BYTE)

    @property
    def address(self) -> int:
        return int(ffi.cast("uintptr_t", self.pointer))

    @property
    def size(self) -> int:
        return self.view.size


def allocate(size: int, alignment: int = 64) -> Block:
    """A block of `size` bytes at a multiple of `alignment`, a power of two."""
    if size < 0:
        raise ArgumentError(f"cannot allocate {size} bytes")
    if not 0 < alignment < 2**63:
        raise ArgumentError(f"an alignment must be a positive power of two, not {alignment}")
    require_memory(size, "a block")
    block = ffi.new(_OUT_POINTER)
    if status := lib.pyxla_allocate(size, alignment, block):
        check(status, f"cannot allocate {size:,} bytes aligned to {alignment}")
    return Block(ffi.gc(block[0], lib.pyxla_free, size), size)


def check(status: int, what: str) -> None:
    """Turn a status of libpyxla into an error that begins with `what`."""
    if status != lib.PYXLA_OK:
        kind = OutOfMemoryError if status == lib.PYXLA_OUT_OF_MEMORY else ArgumentError
        raise kind(f"{what}: {ffi.string(lib.pyxla_status_message(status)).decode()}")


def require_memory(size: int, what: str) -> None:
    """Raise an OutOfMemoryError if `size` more bytes cannot be had.

    Linux grants an allocation that it cannot back, and kills the process that then touches it; so ask first.
    """
    if size >= WORTH_CHECKING and size > (available := available_memory()):
        raise OutOfMemoryError(f"{what} needs {size:,} bytes of memory, and only {available:,} are available")


def available_memory() -> int:
    """The bytes that this process can still use: the least that the machine, its cgroups and its limits allow."""
    machine = _counters(Path("/proc/meminfo"))
    if "MemAvailable" in machine:
        limits = [(machine["MemAvailable"] + machine.get("SwapFree", 0)) * 1024]
    else:
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    used = _counters(Path("/proc/self/status"))
    for limit, counter in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (soft := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            limits.append(soft - used.get(counter, 0) * 1024)
    return max(min(limits + _cgroup_room()), 0)


def _cgroup_room() -> list[int]:
    """What is left under the limit of each control group that holds this process. Cached files count as free."""
    room = []
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, limit_file, held = Path("/sys/fs/cgroup"), "memory.max", "anon"
        elif "memory" in controllers.split(","):
            root, limit_file, held = Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes", "total_rss"
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if (limit := _read(root / folder / limit_file).strip()).isdigit():
                room.append(int(limit) - _counters(root / folder / "memory.stat").get(held, 0))
    return room


def _counters(path: Path) -> dict[str, int]:
    return {name: int(number) for name, number in re.findall(r"(?m)^(\w+):?[ \t]+(\d+)", _read(path))}


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
