"""A gcc that is started before its source is known.

gcc takes about 20 ms to start and to set itself up, which is most of what a small kernel takes in all. It reads an
included file only once it has started, so it can wait for one on a pipe, while another core runs the passes or the
user's script.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
import threading
import time
from collections.abc import Sequence
from subprocess import PIPE

from pyxla import CompileError
from pyxla.provisional import system
from pyxla_cpu.build.jobs import Job

_LONGEST_WAIT_SECONDS = 2
_WARM_UP = os.path.join(os.path.dirname(__file__), "warm_up.h")

_waiting: dict[tuple[str, ...], list[Standby]] = {}
_started: set[Standby] = set()


class Standby(Job):
    """Its files have no names, so they cost no folder."""

    def __init__(self, command: Sequence[str]) -> None:
        with self._starting(command):
            self._source = self._held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._output = self._held.enter_context(tempfile.TemporaryFile()).fileno()  # noqa: SIM115
            source = self._source.fileno()
            includes = ["-include", _WARM_UP, "-include", "/dev/stdin", "-include", f"/dev/fd/{source}"]
            files = ["-xc", os.devnull, *includes, "-o", f"/dev/fd/{self._output}"]
            self._start([*command, *files], stdin=PIPE, pass_fds=[source, self._output])
            _started.add(self)
            self._held.callback(_started.discard, self)

    def confine(self, cores: frozenset[int]) -> None:
        system.confine(self._process.pid, cores)

    def give(self, text: str) -> Standby:
        """By way of a file, since a pipe would hold the caller up. The pipe only ends."""
        assert self._process.stdin
        system.release(self._process.pid)
        with self._explained():
            self._source.write(text.encode())
            self._source.seek(0)
        pipe, self._process.stdin = self._process.stdin, None
        pipe.close()
        return self

    def abandon(self) -> None:
        """In a forked child, whose copy of the pipe would keep the parent's gcc from seeing it end."""
        if self._process.stdin:
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), self._process.stdin.fileno(), inheritable=False)


def start(command: Sequence[str], count: int) -> None:
    """On other cores, since several compilers that set themselves up would take half of the caller's time."""
    waiting = _waiting.setdefault(tuple(command), [])
    _dismissal.postpone()
    with contextlib.suppress(CompileError):  # an ordinary run will say what is wrong
        for _ in range(count - len(waiting)):
            cores, started = system.other_cores(), Standby(command)
            started.confine(cores)
            waiting.append(started)


def take(command: Sequence[str]) -> Standby:
    try:
        return _waiting[tuple(command)].pop(0)
    except LookupError:
        return Standby(command)


def dismiss_later() -> None:
    """The compilers that wait now end, unless another program comes soon."""
    _dismissal.postpone()
    if any([*_waiting.values()]) and not (_dismissal.thread and _dismissal.thread.is_alive()):
        _dismissal.thread = threading.Thread(target=_dismissal.run, name="pyxla-standby", daemon=True)
        with contextlib.suppress(RuntimeError):  # no thread is to be had; they end with the process
            _dismissal.thread.start()


class _Dismissal:
    thread: threading.Thread | None = None

    def postpone(self) -> None:
        self._time = time.monotonic() + _LONGEST_WAIT_SECONDS

    def run(self) -> None:
        while (left := self._time - time.monotonic()) > 0:
            time.sleep(left)
        for waiting in [*_waiting.values()]:
            while waiting:
                with contextlib.suppress(IndexError, CompileError):  # it has been taken, or has been killed
                    waiting.pop().give("").result()


_dismissal = _Dismissal()


def _in_child() -> None:
    for each in _started:
        each.abandon()
    _waiting.clear()
    _started.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
