"""One run of a compiler or a linker, which goes on while the caller does other work.

No thread watches a job: each time that one took the GIL, the passes would stand still.
"""

from __future__ import annotations

import contextlib
import os
import selectors
import shlex
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import Any

from pyxla import CompileError

_LONGEST_MESSAGE = 2000  # bytes

# With its heap on huge pages, a C compiler is spared half of its page faults.
_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=4194304"}


class Job:
    """A tool in a folder of its own, which holds these files, and in which it writes `output`."""

    def __init__(self, command: Sequence[str], files: Mapping[str, bytes], output: str) -> None:
        with self._starting(command):
            folder = self._held.enter_context(tempfile.TemporaryDirectory(prefix="pyxla-", ignore_cleanup_errors=True))
            for name, content in files.items():
                with open(os.path.join(folder, name), "wb") as file:
                    file.write(content)
            self._output: str | int = os.path.join(folder, output)
            self._start(command, stdin=DEVNULL, cwd=folder)

    def result(self) -> bytes:
        """Wait for the file that the tool writes, and close the job."""
        with self._held, self._explained():
            printed, _ = self._process.communicate()
            if status := self._process.returncode:
                messages = printed[:_LONGEST_MESSAGE].decode(errors="replace").strip()
                command = shlex.join(self._command)
                raise CompileError(f"the C compiler failed with status {status}: {command}\n{messages}")
            with open(self._output, "rb", closefd=isinstance(self._output, str)) as file:
                return file.read()

    def close(self) -> None:
        self._held.close()

    def fileno(self) -> int:
        """Readable once the tool has ended, or has begun to complain."""
        assert self._process.stdout
        return self._process.stdout.fileno()

    @contextlib.contextmanager
    def _starting(self, command: Sequence[str]) -> Iterator[None]:
        self._command = command
        with self._explained(), contextlib.ExitStack() as self._held:
            yield
            self._held = self._held.pop_all()

    def _start(self, command: Sequence[str], **options: Any) -> None:
        process = Popen(command, stdout=PIPE, stderr=STDOUT, env=_ENVIRONMENT | os.environ, **options)
        self._process = self._held.enter_context(process)
        self._held.callback(process.kill)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CompileError(f"the C compiler {self._command[0]} could not build the program: {error}") from error


def ended(jobs: Collection[Job], wait: bool) -> list[Any]:
    """Those whose results are at hand; with `wait`, at least one."""
    with selectors.PollSelector() as selector:
        for each in jobs:
            selector.register(each, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(None if wait else 0)]
