"""The ranks of one communicator, and what keeps them in step.

Whatever they do together (compile, call, exit) starts with a roll call: one small all-reduce of a key that says what
each is about to do. Ranks that disagree thus all find out, where MPI would have let them wait or mix up messages.
A call's own roll call is in C: runtime/roll_call.h.
"""

from __future__ import annotations

import atexit
import gc
import hashlib
import itertools
import math
import os
import sys
import threading
import time
import weakref
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from mpi4py import MPI

import pyxla
from pyxla_mpi.cores import own_cores, own_threads
from pyxla_mpi.exits import announce_exit, exited_member
from pyxla_mpi.grid import Groups

Value = TypeVar("Value")

_LONGEST_NAP_SECONDS = 0.005
_LOOK_SECONDS = 0.25  # between two questions to the launcher about ranks that have exited
_FREED_BETWEEN_COLLECTIONS = 64
_SHOWN = 8  # ranks, or kinds of rank, in a message

_worlds: list[World] = []
_finalizing = threading.Event()
_RELEASING = threading.Lock()


class Intent:
    """What a rank is about to do. The largest `ticket` is everybody's own only if all have the same key."""

    def __init__(self, verb: str, subject: str, identity: object) -> None:
        digest = hashlib.sha256(repr((verb, identity)).encode()).digest()
        key = int.from_bytes(digest[:7])
        self.ticket = array("q", [key, -key, 0])  # the last is for a rank that leaves
        self.description = f"{verb} {subject} [{hashlib.sha256(repr(identity).encode()).hexdigest()[:6]}]"


class World:
    """It talks on a duplicate of the user's communicator, so that no message of theirs can meet one of its own."""

    def __init__(self, comm: Any) -> None:
        _meet(comm)
        self.comm = comm.Dup()
        self.rank, self.size = comm.rank, comm.size
        self.lock = threading.RLock()  # a communicator carries one collective at a time
        self.answer = array("q", [0, 0, 0])  # to the last roll call
        self.departed: int | None = None  # a rank that has left, after which there are no more roll calls
        self.programs: weakref.WeakSet[Any] = weakref.WeakSet()  # they go on working after the user frees `comm`
        self.is_freed = False  # the user's communicator, by this rank
        self._farewells: list[Any] = []
        self._groupings: dict[Groups, Any] = {(tuple(range(self.size)),): self.comm}
        machine = self.comm.Split_type(MPI.COMM_TYPE_SHARED)
        ranks, cores = zip(*machine.allgather((self.rank, own_cores())), strict=True)
        machine.Free()
        self.machine: int = min(ranks)  # its first rank stands for it
        self.threads = own_threads(cores)

    @staticmethod
    def of(comm: Any) -> World:
        """The first time, every rank of `comm` must ask."""
        world: World | None = comm.Get_attr(_attribute())
        if world is None:
            _release_freed()
            comm.Set_attr(_attribute(), world := World(comm))
            _worlds.append(world)
        return world

    def roll_call(self, intent: Intent) -> None:
        """Raise on every rank, unless all have the same intent. A rank sleeps while it waits for the others."""
        if self.departed is None:
            _nap_until_done([self.comm.Iallreduce(intent.ticket, self.answer, MPI.MAX)])
            if self.answer == intent.ticket:
                return
        raise self.refusal(intent)

    def refusal(self, intent: Intent) -> pyxla.Error:
        """Why the last roll call failed. Every rank that took part must ask."""
        if self.departed is None:
            *_, farewell = self.answer
            if not farewell:
                return pyxla.ArgumentError(_disagreement(self.comm.allgather(intent.description)))
            self.departed = farewell - 1
        doing = f"rank {self.rank} {intent.description}"
        return pyxla.ExecutionError(f"rank {self.departed} has exited or freed the communicator, while {doing}")

    def all_or_none(self, step: Callable[[], Value]) -> Value:
        """What `step` gives on this rank, once it has succeeded on all. Those that are done leave the cores free."""
        try:
            value = step()
        except Exception as error:
            self._gather((type(error).__name__, str(error)))
            raise
        for rank, failure in enumerate(self._gather(None)):
            if failure:
                kind, message = failure
                raise getattr(pyxla, kind, pyxla.Error)(f"on rank {rank}: {message}")
        return value

    def communicator(self, groups: Groups) -> Any:
        """That of this rank's group, in the group's order. Every rank must ask."""
        if groups not in self._groupings:
            number = next(number for number, group in enumerate(groups) if self.rank in group)
            self._groupings[groups] = self.comm.Split(number, groups[number].index(self.rank))
        return self._groupings[groups]

    def leave(self) -> list[Any]:
        """Answer the next roll call, which is then the last, and give the request to wait for."""
        if self.departed is None:
            self.departed, self._last_ticket = self.rank, array("q", [0, 0, self.rank + 1])
            self._farewells = [self.comm.Iallreduce(self._last_ticket, self.answer, MPI.MAX)]
        return self._farewells

    def close(self) -> None:
        """The user frees the communicator. MPI's libraries do not wait for the other ranks then, so neither do we."""
        self.is_freed = True

    def release(self) -> bool:
        """Free our communicators, once no rank has the user's or a program. A library has only so many."""
        if is_over := self.is_freed and not self.programs and MPI.Request.Testall(self.leave()):
            while self._groupings:
                self._groupings.popitem()[1].Free()
        return bool(is_over)

    def _gather(self, value: Value) -> list[Value]:
        _nap_until_done([self.comm.Ibarrier()])
        return list(self.comm.allgather(value))


@cache
def _attribute() -> int:
    """The key under which a communicator holds its World. Whoever has a World says goodbye to it."""
    rank = os.getpid()

    def say_goodbye(*_: object) -> None:
        if os.getpid() != rank or MPI.Is_finalized():
            return
        _finalizing.set()
        announce_exit()
        # Under `python -m mpi4py` a rank that fails aborts the job as it exits, and must not wait for anyone first.
        if "mpi4py.run" not in sys.modules:
            _nap_until_done([request for world in _worlds for request in world.leave()])

    atexit.register(say_goodbye)
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=say_goodbye), True)  # deleted by MPI.Finalize()
    return int(MPI.Comm.Create_keyval(delete_fn=lambda _comm, _key, world: _finalizing.is_set() or world.close()))


def _release_freed() -> None:
    with _RELEASING:
        if sum(each.is_freed for each in _worlds) % _FREED_BETWEEN_COLLECTIONS == _FREED_BETWEEN_COLLECTIONS - 1:
            gc.collect()  # for programs that only a cycle holds
        for world in list(_worlds):
            if world.release():
                _worlds.remove(world)


def _meet(comm: Any) -> None:
    """Wait until all ranks of `comm` use it for the first time. There are no roll calls yet to tell if one has left."""
    barrier, looks = comm.Ibarrier(), itertools.count()
    while not _nap_until_done([barrier], _LOOK_SECONDS):
        if (rank := exited_member(comm, next(looks))) is not None:
            raise pyxla.ExecutionError(f"rank {rank} has exited, while rank {comm.rank} compiles its first program")


def _nap_until_done(requests: Sequence[Any], seconds: float = math.inf) -> bool:
    """MPI's own wait spins, on a core that the C compiler or a slower rank could use."""
    nap, deadline = _LONGEST_NAP_SECONDS / 128, time.monotonic() + seconds
    while not (is_done := MPI.Request.Testall(requests)) and time.monotonic() < deadline:
        time.sleep(nap := min(nap * 1.2, _LONGEST_NAP_SECONDS))
    return bool(is_done)


def _disagreement(descriptions: Sequence[str]) -> str:
    ranks: dict[str, list[str]] = {}
    for rank, description in enumerate(descriptions):
        ranks.setdefault(description, []).append(str(rank))
    kinds = [f"rank {_first_few(some, ', ')} {description}" for description, some in ranks.items()]
    return (
        f"the ranks have different programs: {_first_few(kinds, '; ')}. All must compile and call the same programs "
        "in the same order, with equal shapes and constants; what differs between ranks must be an argument"
    )


def _first_few(items: list[str], separator: str) -> str:
    return separator.join(items if len(items) <= _SHOWN else [*items[:_SHOWN], "..."])
