"""Finds the C compiler, and has it build a shared library."""

from __future__ import annotations

import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from pyxla.errors import CompileError

_ALWAYS = ("-std=gnu11", "-fPIC", "-pipe", "-w", "-fwrapv", "-ffp-contract=fast", "-fno-math-errno")
_LEAN = ("-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-fno-tree-vectorize", "-fno-strict-aliasing")

# Kernels come unrolled, vectorized and hoisted, so they gain little from -O2 but compile time.
# gcc forms fused multiply-adds only with the second flag, and clears the vector state only with it too.
_FOR_KERNELS = ("-O1", "-fexpensive-optimizations")
# These analyses of gcc's find nothing in a kernel, and only take time.
_FRUITLESS = ("tree-bit-ccp", "tree-pta", "tree-dse", "dse", "tree-reassoc", "tree-sink", "tree-slsr")
# Less bookkeeping for error messages, and fewer collections of garbage.
_QUICKER_GCC = ("-ftrack-macro-expansion=0", "--param=ggc-min-heapsize=262144")
# At -O2 gcc clamps an index in a vector register, and the way there and back takes longer than the clamp.
_SCALARS_STAY = ("-mno-stv",) if platform.machine() == "x86_64" else ()

_LONGEST_MESSAGE = 2000  # bytes


class Source(NamedTuple):
    text: str
    flags: Sequence[str]


@dataclass(frozen=True)
class Compiler:
    """A command that compiles C, and the flags that suit it. The defaults suit any that reads gcc's options."""

    command: tuple[str, ...]
    kernel_flags: tuple[str, ...] = _FOR_KERNELS  # for a file of kernels alone
    general_flags: tuple[str, ...] = ("-O2",)  # for one with loops of small kernels, or a plugin's C
    link_flags: tuple[str, ...] = ("-lm",)
    spellings: tuple[tuple[str, str], ...] = ()  # gcc's flags that it knows by another name, each with that name

    @staticmethod
    def of(command: Sequence[str]) -> Compiler:
        """Tells the compiler by its name, since asking it would cost a process."""
        if {"zig", "ziglang"} & set(map(os.path.basename, command[:3])):
            # `zig cc` is clang with a driver of its own. To link, it would first spend minutes building a C runtime,
            # which the process that loads the library has. It reads "skylake-avx512" as a skylake without avx512.
            return Compiler(
                tuple(command),
                link_flags=("-O1", "-nostdlib", "-rtlib=none"),
                spellings=(("-march=skylake-avx512", "-march=skylake_avx512"),),
            )
        if re.search(r"\bgcc\b", os.path.basename(os.path.realpath(command[0]))):
            return Compiler(
                tuple(command),
                kernel_flags=(*_FOR_KERNELS, *_QUICKER_GCC, *(f"-fno-{each}" for each in _FRUITLESS)),
                general_flags=("-O2", *_QUICKER_GCC, *_SCALARS_STAY),
            )
        return Compiler(tuple(command))

    def identity(self) -> list[object]:
        """Changes when the compiler does, and costs no process."""
        status = os.stat(self.command[0])
        return [*self.command, os.path.realpath(self.command[0]), status.st_size, status.st_mtime_ns]

    def compile_command(self, source: str, output: str, flags: Sequence[str]) -> list[str]:
        spellings = dict(self.spellings)
        return [*self.command, *_ALWAYS, *_LEAN, *(spellings.get(x, x) for x in flags), "-c", source, "-o", output]

    def link_command(self, objects: Sequence[str], output: str, flags: Sequence[str]) -> list[str]:
        return [*self.command, "-shared", *objects, "-o", output, *flags, *self.link_flags]


def find_compiler() -> Compiler:
    """The command that `CC` names; else the system's compiler; else the one in the `cc` extra."""
    try:
        named = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise CompileError(f"CC={os.environ['CC']!r} is not a command: {error}") from None
    for command in [named] if named else [["cc"], ["gcc"], ["clang"]]:
        if path := shutil.which(command[0]):
            return Compiler.of([path, *command[1:]])
    if not named and importlib.util.find_spec("ziglang"):
        return Compiler.of([sys.executable, "-m", "ziglang", "cc"])
    problem = f"CC names the C compiler {named[0]!r}, which was not found" if named else "no C compiler was found"
    raise CompileError(
        f"{problem}. Install gcc or clang, name one in CC, or install pyxla with its `cc` extra, which brings ziglang"
    )


def build_library(compiler: Compiler, sources: Iterable[Source], link_flags: Sequence[str], jobs: int) -> bytes:
    """Each source starts to compile as soon as it is given, up to `jobs` at a time."""
    try:
        with tempfile.TemporaryDirectory(prefix="pyxla-") as name:
            folder = Path(name)
            objects = _compile_all(compiler, sources, folder, jobs)
            _Job(compiler.link_command(objects, "program.so", link_flags), folder).finish()
            return (folder / "program.so").read_bytes()
    except OSError as error:
        raise CompileError(f"the C compiler {compiler.command[0]} could not build the program: {error}") from error


def _compile_all(compiler: Compiler, sources: Iterable[Source], folder: Path, jobs: int) -> list[str]:
    """The names of the object files, which are in `folder`."""
    running: deque[_Job] = deque()
    objects = []
    try:
        for number, (text, flags) in enumerate(sources):
            (folder / f"{number}.c").write_text(text, encoding="utf-8")
            objects.append(f"{number}.o")
            if len(running) >= jobs:
                running.popleft().finish()
            running.append(_Job(compiler.compile_command(f"{number}.c", f"{number}.o", flags), folder))
        while running:
            running.popleft().finish()
    finally:
        for job in running:
            job.stop()
    return objects


class _Job:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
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
                messages = self._messages.read(_LONGEST_MESSAGE).decode(errors="replace").strip()
                raise CompileError(
                    f"the C compiler failed with status {status}: {shlex.join(self._command)}\n{messages}"
                )
        finally:
            self.stop()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._messages.close()
