"""Finds the C compiler, and has it build a shared library."""

from __future__ import annotations

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from pyxla.errors import CompileError

_ALWAYS = ("-std=gnu11", "-fPIC", "-pipe", "-w", "-fwrapv", "-ffp-contract=fast", "-fno-math-errno")
_LEAN = ("-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-fno-tree-vectorize", "-fno-strict-aliasing")

# Kernels come unrolled, vectorized and hoisted, so they gain little from -O2 but compile time.
# gcc forms fused multiply-adds only with the second flag, and clears the vector state only with it too.
_FOR_KERNELS = ("-O1", "-fexpensive-optimizations")
# These analyses find nothing in a kernel, and take a sixth of gcc's time.
_FRUITLESS = ("tree-bit-ccp", "tree-pta", "tree-dse", "dse", "tree-reassoc", "tree-sink", "tree-slsr")
_FOR_GCC = ("-ftrack-macro-expansion=0", "--param=ggc-min-heapsize=262144")


class Source(NamedTuple):
    text: str
    flags: Sequence[str]


def find_compiler() -> list[str]:
    """The command that `CC` names; else the system's compiler; else the one in the `cc` extra."""
    try:
        named = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise CompileError(f"CC={os.environ['CC']!r} is not a command: {error}") from None
    for command in [named] if named else [["cc"], ["gcc"], ["clang"]]:
        if path := shutil.which(command[0]):
            return [path, *command[1:]]
    if not named and importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    problem = f"CC names the C compiler {named[0]!r}, which was not found" if named else "no C compiler was found"
    raise CompileError(
        f"{problem}. Install gcc or clang, name one in CC, or install pyxla with its `cc` extra, which brings ziglang"
    )


def optimization_flags(compiler: Sequence[str], kernels_only: bool) -> list[str]:
    is_gcc = bool(re.search(r"\bgcc\b", os.path.basename(os.path.realpath(compiler[0]))))
    if not kernels_only:
        return ["-O2", *_FOR_GCC * is_gcc]
    return [*_FOR_KERNELS, *(*_FOR_GCC, *(f"-fno-{each}" for each in _FRUITLESS)) * is_gcc]


def identity(compiler: Sequence[str]) -> list[object]:
    """Changes when the compiler does, and costs no process."""
    status = os.stat(compiler[0])
    return [*compiler, os.path.realpath(compiler[0]), status.st_size, status.st_mtime_ns]


def build_library(compiler: Sequence[str], sources: Iterable[Source], link_flags: Sequence[str], jobs: int) -> bytes:
    """Each source starts to compile as soon as it is given, up to `jobs` at a time."""
    running: deque[_Job] = deque()
    try:
        with tempfile.TemporaryDirectory(prefix="pyxla-") as name:
            folder, objects = Path(name), list[str]()
            try:
                for number, (text, flags) in enumerate(sources):
                    (folder / f"{number}.c").write_text(text, encoding="utf-8")
                    objects.append(f"{number}.o")
                    if len(running) >= jobs:
                        running.popleft().finish()
                    running.append(
                        _Job([*compiler, *_ALWAYS, *_LEAN, *flags, "-c", f"{number}.c", "-o", objects[-1]], folder)
                    )
                while running:
                    running.popleft().finish()
                _Job([*compiler, "-shared", *objects, "-o", "program.so", *link_flags, "-lm"], folder).finish()
            finally:
                for job in running:
                    job.stop()
            return (folder / "program.so").read_bytes()
    except OSError as error:
        raise CompileError(f"the C compiler {compiler[0]} could not build the program: {error}") from error


def _for_zig(command: Sequence[str]) -> list[str]:
    """`zig cc` is clang with a driver of its own, which reads "skylake-avx512" as a skylake without avx512."""
    words = [each.replace("-march=skylake-", "-march=skylake_") for each in command if each != "-lm"]
    # To link, it would first spend minutes building a C runtime. The process that loads the library has one.
    return [*words, "-O1", "-nostdlib", "-rtlib=none"] if "-shared" in words else words


class _Job:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        if {"zig", "ziglang"} & set(map(os.path.basename, command[:3])):
            command = _for_zig(command)
        self._command = command
        # A file, since a pipe that nobody reads yet would stall the compiler.
        self._messages: IO[bytes] = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=self._messages, stderr=subprocess.STDOUT
        )

    def finish(self) -> None:
        try:
            if status := self._process.wait():
                self._messages.seek(0)
                messages = self._messages.read(2000).decode(errors="replace").strip()
                raise CompileError(
                    f"the C compiler failed with status {status}: {shlex.join(self._command)}\n{messages}"
                )
        finally:
            self.stop()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._messages.close()
