"""How this process was started: whether it has an MPI, which ranks it runs with, and how to end them all."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from functools import cache
from types import TracebackType
from typing import Any

from pyxla import ArgumentError, UnsupportedError

_JOB_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_LOCAL_SIZES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_GRACE_SECONDS = 0.5  # for the launcher to pass on what this rank printed, and for others to print why they fail too


def find_communicator(comm: Any) -> Any:
    """`comm`, or else the world; None for a process that is alone and has no MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the latter, if mpi4py finds no library
        if comm is None and _first_number(_JOB_SIZES) == 1:
            return None
        raise UnsupportedError(
            f"several ranks need mpi4py (pip install 'pyxla-compiler[mpi]') and an MPI library: {error}"
        ) from None
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise ArgumentError("the mpi backend works only between MPI.Init and MPI.Finalize")
    if MPI.COMM_WORLD.size > 1:
        _end_job_on_uncaught_exception()
    if comm is None:
        if MPI.COMM_WORLD.size == 1 and (started := _first_number(_JOB_SIZES)) > 1:
            raise UnsupportedError(
                f"{started} processes were started, but each is alone in its MPI world: the launcher does not belong "
                f"to the library that mpi4py loaded ({MPI.get_vendor()[0]}). Use that library's mpiexec, or "
                "the right `srun --mpi=`; to run alone on purpose, pass comm=MPI.COMM_SELF"
            )
        return MPI.COMM_WORLD
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise ArgumentError(f"comm must be an mpi4py intracommunicator that this process belongs to, not {comm!r}")
    return comm


def local_ranks() -> int:
    """How many of the job's ranks the launcher says are on this machine; 1 if it does not say."""
    return _first_number(_LOCAL_SIZES)


def end_job() -> None:
    """Without this, a rank that stops would wait in MPI_Finalize for those that wait for it."""
    from mpi4py import MPI

    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    if not MPI.Is_finalized():
        time.sleep(_GRACE_SECONDS)
        MPI.COMM_WORLD.Abort(1)


@cache
def _end_job_on_uncaught_exception() -> None:
    report, rank = sys.excepthook, os.getpid()

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            report(kind, error, trace)
        finally:
            if os.getpid() == rank:  # and not a child that it forked
                end_job()

    sys.excepthook = hook


def _first_number(variables: tuple[str, ...]) -> int:
    return next((int(text) for name in variables if (text := os.environ.get(name, "")).isdecimal()), 1)
