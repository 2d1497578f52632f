"""Telling of a rank's exit through the launcher's table of names.

Before their first compilation the ranks have no communicator of pyxla's, and a message on the user's own could meet one
of their receives. A name that nobody looks up harms nothing.
"""

from __future__ import annotations

import contextlib
import os
from functools import cache
from typing import Any

from mpi4py import MPI

_JOB_NAMES = ("PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID")  # several jobs may share one table


@cache
def announce_exit() -> None:
    if MPI.Is_initialized() and not MPI.Is_finalized() and MPI.COMM_WORLD.size > 1 and _errors_are_raised():
        with contextlib.suppress(MPI.Exception):  # Not every launcher has such a table.
            MPI.Publish_name(_name(MPI.COMM_WORLD.rank), "exited")


def exited_member(comm: Any, turn: int) -> int | None:
    """A rank of `comm` that has exited. Each turn asks about one, since every rank that waits asks too."""
    if not _errors_are_raised():
        return None
    member = (comm.rank + 1 + turn % (comm.size - 1)) % comm.size
    members, everyone = comm.Get_group(), MPI.COMM_WORLD.Get_group()
    (rank,) = members.Translate_ranks([member], everyone)
    members.Free()
    everyone.Free()
    try:
        MPI.Lookup_name(_name(rank))
    except MPI.Exception:
        return None
    return int(member)


def _name(rank: int) -> str:
    return "-".join(["pyxla-exit", *(os.environ.get(each, "") for each in _JOB_NAMES), str(rank)])


def _errors_are_raised() -> bool:
    """That is mpi4py's default. Otherwise, looking up a name that is not there would abort the job."""
    handlers = [comm.Get_errhandler() for comm in (MPI.COMM_WORLD, MPI.COMM_SELF)]
    are_raised = all(each == MPI.ERRORS_RETURN for each in handlers)
    for each in handlers:
        each.Free()
    return are_raised
