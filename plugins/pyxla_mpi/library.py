"""The MPI library that mpi4py loaded, as runtime/standin/mpi.h presents it to generated C."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Sequence
from functools import cache
from typing import Any

from mpi4py import MPI

from pyxla import UnsupportedError
from pyxla_mpi.calls import OPERATORS, RUNTIME, TYPES

_FUNCTIONS = (
    *("Comm_rank", "Allreduce", "Reduce_scatter_block", "Allgather", "Alltoall", "Bcast", "Sendrecv"),
    *("Iallreduce", "Wait"),
)
_HANDLES_ARE_INTS = MPI._sizeof(MPI.Comm) == ctypes.sizeof(ctypes.c_int)  # as in MPICH; Open MPI's are pointers

COMPILE_FLAGS = (f"-I{RUNTIME / 'standin'}", f"-DPYXLA_MPI_HANDLE={'int' if _HANDLES_ARE_INTS else 'void*'}")


class Context:
    """What a program's calls find at `address`: its communicators, and before them the library's table.

    The table ends with where its roll calls find their `ticket` and leave their `answer`.
    """

    def __init__(self, communicators: Sequence[Any], ticket: array[int], answer: array[int]) -> None:
        table = _table() + _as_words([ticket.buffer_info()[0], answer.buffer_info()[0]])
        handles = (ctypes.c_uint if _HANDLES_ARE_INTS else ctypes.c_size_t) * len(communicators)
        self._memory = ctypes.create_string_buffer(table + bytes(handles(*(each.handle for each in communicators))))
        self.address = ctypes.addressof(self._memory) + len(table)


@cache
def _table() -> bytes:
    # A name is also looked for in what a library depends on, so the extension leads to its own MPI.
    extension = ctypes.CDLL(MPI.__file__)
    try:
        words = [ctypes.cast(extension[f"MPI_{name}"], ctypes.c_void_p).value or 0 for name in _FUNCTIONS]
    except AttributeError as error:
        raise UnsupportedError(f"the MPI library behind mpi4py lacks a function: {error}") from None
    words += [int(MPI.IN_PLACE), MPI.PROC_NULL]
    words += [getattr(MPI, name).handle for name in (*TYPES.values(), *OPERATORS.values())]
    return _as_words(words)


def _as_words(words: Sequence[int]) -> bytes:
    return bytes((ctypes.c_size_t * len(words))(*words))
