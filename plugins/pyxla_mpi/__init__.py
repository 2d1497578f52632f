"""The `mpi` backend: the `cpu` backend's kernels, with collectives that call an MPI library from the generated C.

grid.py        which rank is which replica and partition, and so whom each collective joins
lowering.py    collectives as the exchanges of a team.py; reductions.py has those that take a reducer
calls.py       those exchanges as custom calls and their C
combining.py   several small all-reduces as one
backend.py     compiling once for each machine, and calling
world.py       what the ranks agree on before any data moves
exits.py       how ranks that have no world yet learn that one has exited
launch.py      finding MPI, and ending the job when a rank fails
library.py     the MPI library that mpi4py loaded, for C that is built without its header
cores.py       each rank's share of its machine
export.py      C that takes an MPI_Comm

Every process that compiles anything imports this file, so it imports the others only when they are needed.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pyxla import Module
from pyxla.plugin import Backend, CFunction, CustomCall, Instruction, Program, hookimpl

__all__: list[str] = []

PREFIX = "pyxla_mpi_"
_CALLS = ("rank", "all_reduce", "reduce_scatter", "all_gather", "all_to_all", "broadcast", "permute")


def _compile(module: Module, *, comm: Any = None, threads: int | None = None, target: str = "native") -> Program:
    from pyxla_mpi.backend import compile_for_ranks

    return compile_for_ranks(module, comm, threads, target)


def _export(
    module: Module,
    directory: Path,
    *,
    name: str,
    ranks: int | None = None,
    threads: int | None = None,
    target: str = "portable",
    weights: str = "embedded",
    assume_finite: bool = False,
) -> None:
    from pyxla_mpi.export import export_for_mpi

    export_for_mpi(
        module,
        directory,
        ranks,
        name=name,
        threads=threads,
        target=target,
        weights=weights,
        assume_finite=assume_finite,
    )


def _processes(*, comm: Any = None, **options: Any) -> int:
    from pyxla_mpi.launch import find_communicator

    found = find_communicator(comm)
    return 1 if found is None else int(found.size)


def _at_exit() -> None:
    from pyxla_mpi.exits import announce_exit

    announce_exit()


def _c_source(call: Instruction) -> CFunction:
    from pyxla_mpi.calls import c_function

    return c_function(call)


@hookimpl
def pyxla_backends() -> list[Backend]:
    return [Backend("mpi", _compile, _export, processes=_processes, at_exit=_at_exit)]


@hookimpl
def pyxla_custom_calls() -> list[CustomCall]:
    return [CustomCall(PREFIX + each, c_source=_c_source) for each in _CALLS]
