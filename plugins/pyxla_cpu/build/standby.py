"""A gcc that is started before its source is known.

gcc takes about 20 ms to start and to set itself up, which is most of what a small kernel takes in all. It reads an
included file only once it has started, so it can wait for one on a pipe, while another core runs the passes or the
user's script.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from subprocess import DEVNULL, PIPE

from pyxla.provisional import system

_LONGEST_WAIT_SECONDS = 2
_WARM_UP = os.path.join(os.path.dirname(__file__), "warm_up.h")

_waiting: dict[tuple[str, ...], list[Standby]] = {}
_running: set[Standby] = set()


class Standby:
    def __init__(self, command: Sequence[str]) -> None:
        self._object = tempfile.TemporaryFile()  # noqa: SIM115
        output = self._object.fileno()
        files = ["-xc", os.devnull, "-include", _WARM_UP, "-include", "/dev/stdin", "-o", f"/dev/fd/{output}"]
        self._process = subprocess.Popen(
            [*command, *files], stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, pass_fds=[output], env=environment()
        )
        self.timer = threading.Timer(_LONGEST_WAIT_SECONDS, _dismiss, [command])
        self.timer.daemon = True
        _running.add(self)

    def compile(self, text: bytes) -> bytes | None:
        """The object file; or None, and then an ordinary run will say what is wrong."""
        system.release(self._process.pid)
        with self._object:
            self._process.communicate(text)
            _running.discard(self)
            return None if self._process.returncode else self._object.read()

    def abandon(self) -> None:
        """In a forked child, whose copy of the pipe would keep the parent's gcc from seeing the source end."""
        assert self._process.stdin
        if not self._process.stdin.closed:
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), self._process.stdin.fileno(), inheritable=False)


def environment() -> dict[str, str]:
    """For a C compiler. With its heap on huge pages it is spared half of its page faults."""
    return {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=4194304", **os.environ}


def start(command: Sequence[str], count: int) -> None:
    waiting = _waiting.setdefault(tuple(command), [])
    with contextlib.suppress(OSError, RuntimeError):  # no process or no thread is to be had
        for _ in range(count - len(waiting)):
            waiting.append(standby := Standby(command))
            standby.timer.start()


def take(command: Sequence[str]) -> Standby | None:
    try:
        standby = _waiting[tuple(command)].pop(0)
    except LookupError:
        return None
    standby.timer.cancel()
    return standby


def _dismiss(command: Sequence[str]) -> None:
    if standby := take(command):
        standby.compile(b"")


def _in_child() -> None:
    for each in _running:
        each.abandon()
    _waiting.clear()
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
