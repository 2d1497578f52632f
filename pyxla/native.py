"""The binding of libpyxla, which holds the memory under arenas, literals and constants."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import _cffi_backend
import numpy as np
import numpy.typing as npt

from pyxla import system
from pyxla.errors import ArgumentError, OutOfMemoryError

_HERE = Path(__file__).parent
WORTH_CHECKING = 1 << 26
"""Asking the system how much memory is left costs more than a block smaller than this is likely to."""

ffi: Any = _cffi_backend.FFI()
_PATH = str(_HERE / "libpyxla.so")
try:
    # The library stays loaded to the end, since a block may be freed after this module is gone.
    _library: Any = _cffi_backend.load_library(_PATH, system.LOAD_FOR_GOOD)
except OSError as error:
    raise ImportError(f"libpyxla is not built: install pyxla with pip, or run `make -C c` ({error})") from error
_allocate = _library.load_function(ffi.typeof("int(*)(size_t, size_t, void **)"), "pyxla_allocate")
_free = _library.load_function(ffi.typeof("void(*)(void *)"), "pyxla_free")

_BYTE = np.dtype(np.uint8)
_OUT_POINTER = ffi.typeof("void **")


@functools.cache
def binding() -> tuple[Any, Any]:
    """The types and the functions of the whole header. Reading it takes tens of milliseconds, so it waits."""
    import cffi

    types = cffi.FFI()
    types.cdef(re.sub(r"(?m)^#.*", "", (_HERE / "pyxla.h").read_text(encoding="utf-8")))
    return types, types.dlopen(_PATH, system.LOAD_FOR_GOOD)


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
    if status := _allocate(size, alignment, block):
        check(status, f"cannot allocate {size:,} bytes aligned to {alignment}")
    return Allocation(ffi.gc(block[0], _free, size), size)


def check(status: int, what: str) -> None:
    """Turn a status of libpyxla into an error that begins with `what`."""
    _, lib = binding()
    if status != lib.PYXLA_OK:
        kind = OutOfMemoryError if status == lib.PYXLA_OUT_OF_MEMORY else ArgumentError
        raise kind(f"{what}: {ffi.string(lib.pyxla_status_message(status)).decode()}")


def require_memory(size: int, what: str) -> None:
    """Raise an OutOfMemoryError if `size` more bytes cannot be had.

    Linux grants an allocation that it cannot back, and kills the process that then touches it; so ask first.
    """
    if size >= WORTH_CHECKING and size > (available := system.available_memory()):
        raise OutOfMemoryError(f"{what} needs {size:,} bytes of memory, and only {available:,} are available")
