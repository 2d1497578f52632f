"""The binding of libpyxla, which holds the memory under arenas, literals and constants."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import cffi
import numpy as np
import numpy.typing as npt

from pyxla import system
from pyxla.errors import ArgumentError, OutOfMemoryError

_HERE = Path(__file__).parent
WORTH_CHECKING = 1 << 26
"""Asking the system how much memory is left costs more than a block smaller than this is likely to."""

ffi: Any = cffi.FFI()
try:
    ffi.cdef(re.sub(r"(?m)^#.*", "", (_HERE / "pyxla.h").read_text(encoding="utf-8")))
    # The library stays loaded to the end, since a block may be freed after this module is gone.
    lib: Any = ffi.dlopen(str(_HERE / "libpyxla.so"), system.LOAD_FOR_GOOD)
except OSError as error:
    raise ImportError(f"libpyxla is not built: install pyxla with pip, or run `make -C c` ({error})") from error

_BYTE = np.dtype(np.uint8)
_OUT_POINTER = ffi.typeof("void **")


class Allocation:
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


def allocate(size: int, alignment: int = 64) -> Allocation:
    """A block of `size` bytes at a multiple of `alignment`, a power of two."""
    if size < 0:
        raise ArgumentError(f"cannot allocate {size} bytes")
    if not 0 < alignment < 2**63:
        raise ArgumentError(f"an alignment must be a positive power of two, not {alignment}")
    require_memory(size, "a block")
    block = ffi.new(_OUT_POINTER)
    if status := lib.pyxla_allocate(size, alignment, block):
        check(status, f"cannot allocate {size:,} bytes aligned to {alignment}")
    return Allocation(ffi.gc(block[0], lib.pyxla_free, size), size)


def check(status: int, what: str) -> None:
    """Turn a status of libpyxla into an error that begins with `what`."""
    if status != lib.PYXLA_OK:
        kind = OutOfMemoryError if status == lib.PYXLA_OUT_OF_MEMORY else ArgumentError
        raise kind(f"{what}: {ffi.string(lib.pyxla_status_message(status)).decode()}")


def require_memory(size: int, what: str) -> None:
    """Raise an OutOfMemoryError if `size` more bytes cannot be had.

    Linux grants an allocation that it cannot back, and kills the process that then touches it; so ask first.
    """
    if size >= WORTH_CHECKING and size > (available := system.available_memory()):
        raise OutOfMemoryError(f"{what} needs {size:,} bytes of memory, and only {available:,} are available")
