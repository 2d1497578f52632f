"""A gcc or an ld that is started before its input is known.

gcc takes about 20 ms to start and to set itself up, which is most of what a small kernel takes in all. It reads an
included file only once it has started, so it can wait for one on a pipe, while another core runs the passes or the
user's script. ld reads a version script before it opens an object, and so waits in the same way.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Sequence

from pyxla import CompileError
from pyxla.provisional import system
from pyxla_cpu.build.jobs import Job

_LONGEST_WAIT_SECONDS = 2
_WARM_UP = os.path.join(os.path.dirname(__file__), "warm_up.h")

_waiting: dict[tuple[str, ...], list[Standby]] = {}
_started: set[Standby] = set()


class Standby(Job):
    """Its files have no names, so they cost no folder. `arguments` is given the paths of `count` inputs."""

    def __init__(
        self, command: Sequence[str], count: int, arguments: Callable[..., Sequence[str]], cue: bytes = b""
    ) -> None:
        with self._starting(command):
            files = [self._held.enter_context(tempfile.TemporaryFile()) for _ in range(count + 1)]  # noqa: SIM115
            numbers = [each.fileno() for each in files]
            self._inputs, self._output, self._cue = files[:-1], numbers[-1], cue
            *inputs, output = (f"/dev/fd/{each}" for each in numbers)
            self._start([*command, *arguments(*inputs), "-o", output], pass_fds=numbers)
            _started.add(self)
            self._held.callback(_started.discard, self)

    def give(self, *contents: bytes) -> Standby:
        assert self._process.stdin
        system.release(self._process.pid)
        with self._explained():
            for file, content in zip(self._inputs, contents, strict=True):
                file.write(content)
                file.seek(0)
        pipe, self._process.stdin = self._process.stdin, None
        with contextlib.suppress(BrokenPipeError), pipe:  # its status will tell
            pipe.write(self._cue)
        return self

    def abandon(self) -> None:
        """In a forked child, whose copy of the pipe would keep the parent's tool from seeing it end."""
        if self._process.stdin:
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), self._process.stdin.fileno(), inheritable=False)


def compiler(command: Sequence[str]) -> Standby:
    def arguments(source: str) -> list[str]:
        return ["-xc", os.devnull, "-include", _WARM_UP, "-include", "/dev/stdin", "-include", source]

    return Standby(command, 1, arguments)


def linker(command: Sequence[str], objects: int) -> Standby:
    return Standby([*command, "--version-script=/dev/stdin"], objects, lambda *paths: paths, b"{ global: *; };")


def start(command: Sequence[str], count: int) -> None:
    """On other cores, since several compilers that set themselves up would take half of the caller's time."""
    waiting = _waiting.setdefault(tuple(command), [])
    with contextlib.suppress(CompileError):  # an ordinary run will say what is wrong
        for _ in range(count - len(waiting)):
            cores, started = system.other_cores(), compiler(command)
            system.confine(started._process.pid, cores)
            waiting.append(started)


def take(command: Sequence[str]) -> Standby:
    try:
        return _waiting[tuple(command)].pop(0)
    except LookupError:
        return compiler(command)


def dismiss_later() -> None:
    """The compilers that wait now end, unless another program comes soon."""
    if idle := [(waiting, each) for waiting in [*_waiting.values()] for each in waiting]:
        timer = threading.Timer(_LONGEST_WAIT_SECONDS, _dismiss, [idle])
        timer.daemon = True
        with contextlib.suppress(RuntimeError):  # no thread is to be had; they end with the process
            timer.start()


def _dismiss(idle: Sequence[tuple[list[Standby], Standby]]) -> None:
    for waiting, each in idle:
        with contextlib.suppress(ValueError, CompileError):  # it has been taken, or has been killed
            waiting.remove(each)
            each.give(b"").result()


def _in_child() -> None:
    for each in _started:
        each.abandon()
    _waiting.clear()
    _started.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
