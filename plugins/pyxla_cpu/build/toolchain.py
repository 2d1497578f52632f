"""Finds the C compiler, and has it build a program."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pyxla import CompileError
from pyxla.provisional import system
from pyxla_cpu.build import cache, linker, standby
from pyxla_cpu.build.jobs import Job, ended
from pyxla_cpu.targets import Target

_ALWAYS = ("-std=gnu11", "-fPIC", "-pipe", "-w", "-fwrapv", "-ffp-contract=fast", "-fno-math-errno")
_LEAN = ("-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-fno-tree-vectorize", "-fno-strict-aliasing")

# Kernels come unrolled, vectorized and hoisted, so they gain little from -O2 but compile time.
# gcc forms fused multiply-adds only with the second flag, and clears the vector state only with it too.
_FOR_KERNELS = ("-O1", "-fexpensive-optimizations")
# These analyses of gcc's find nothing in a kernel, and only take time.
_FRUITLESS = ("tree-bit-ccp", "tree-pta", "tree-dse", "dse", "tree-reassoc", "tree-sink", "tree-slsr")
_ONE_EXTENSION = "-free"  # or each index of a gather or a scatter is widened again after its test
# Unlike a routine, a kernel comes with its pointers strength-reduced, and little lives from one loop to the next.
_NEEDLESS = ("ivopts", "tree-loop-ivcanon", "thread-jumps", "tree-copy-prop", "tree-scev-cprop", "shrink-wrap")
_REGISTERS = ("-fira-region=one", "-fcaller-saves")  # the second, or a rare call of libm spills them for good
# A loop of inlined kernels does gain from -O2, though not from these parts, which take a quarter of its time.
_FRUITLESS_IN_LOOPS = (
    *("tree-bit-ccp", "tree-pta", "dse", "tree-reassoc", "tree-slsr", "tree-vrp", "gcse", "rerun-cse-after-loop"),
    *("cse-follow-jumps", "ipa-icf", "code-hoisting", "tree-tail-merge", "crossjumping", "store-merging"),
    *("tree-copy-prop", "tree-scev-cprop", "shrink-wrap", "ipa-cp", "ipa-sra", "tree-loop-distribute-patterns"),
    *(["schedule-insns2"] if platform.machine() == "x86_64" else []),  # those processors reorder for themselves
)
# Less bookkeeping for error messages, and fewer collections of garbage.
_FASTER_GCC = ("-ftrack-macro-expansion=0", "--param=ggc-min-heapsize=262144")
# At -O2 gcc clamps an index in a vector register, and the way there and back takes longer than the clamp.
_SCALARS_STAY = ("-mno-stv",) if platform.machine() == "x86_64" else ()

INSTALLED_ROUTINES = Path(__file__).with_name("objects")
"""Where `installed.py` leaves object files, each named by its source's digest."""


class Source(NamedTuple):
    text: str
    flags: Sequence[str]
    is_routine: bool = False  # so it is the same for all programs
    is_foreign: bool = False  # a plugin's, which may ask anything of a linker

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.text, self.flags)).encode()).hexdigest()


class Compiler(NamedTuple):
    """A command that compiles C, and the flags that suit it. The defaults suit any that reads gcc's options."""

    command: tuple[str, ...]
    routine_flags: tuple[str, ...] = _FOR_KERNELS
    kernel_flags: tuple[str, ...] = ()  # besides, for a file of kernels alone
    dot_product_flags: tuple[str, ...] = ()  # besides, for kernels that use runtime/dot_products.h
    general_flags: tuple[str, ...] = ("-O2",)  # for one with loops of small kernels, or a plugin's C
    loop_flags: tuple[str, ...] = ()  # besides, for those loops
    link_flags: tuple[str, ...] = ("-lm",)
    base_flags: tuple[str, ...] = ()  # for a target that names no processor
    spellings: tuple[tuple[str, str], ...] = ()  # gcc's flags that it knows by another name, each with that name
    can_stand_by: bool = False

    @staticmethod
    def of(command: Sequence[str]) -> Compiler:
        """Tells the compiler by its name, since asking it would cost a process."""
        if {"zig", "ziglang"} & set(map(os.path.basename, command[:3])):
            # `zig cc` is clang with a driver of its own. To link, it would first spend minutes building a C runtime,
            # which the process that loads the library has. It reads "skylake-avx512" as a skylake without avx512,
            # and unless it is told of a processor, it uses all that this one has.
            return Compiler(
                tuple(command),
                link_flags=("-O1", "-nostdlib", "-rtlib=none"),
                spellings=(("-march=skylake-avx512", "-march=skylake_avx512"),),
                base_flags=("-mcpu=baseline",),
            )
        if re.search(r"\bgcc\b", os.path.basename(os.path.realpath(command[0]))):
            return Compiler(
                tuple(command),
                routine_flags=(*_FOR_KERNELS, *_FASTER_GCC, *(f"-fno-{each}" for each in _FRUITLESS)),
                kernel_flags=(*(f"-fno-{each}" for each in _NEEDLESS), *_REGISTERS, _ONE_EXTENSION),
                dot_product_flags=("-fno-tree-coalesce-vars",),  # or accumulators that assembly updates are spilled
                general_flags=("-O2", *_FASTER_GCC, *_SCALARS_STAY),
                loop_flags=tuple(f"-fno-{each}" for each in _FRUITLESS_IN_LOOPS),
                link_flags=("-fno-use-linker-plugin", "-lm"),
                can_stand_by=True,
            )
        return Compiler(tuple(command))

    def identity(self) -> list[object]:
        """Changes when the compiler does, and costs no process."""
        status = os.stat(self.command[0])
        return [*self.command, os.path.realpath(self.command[0]), status.st_size, status.st_mtime_ns]

    def compile_command(self, flags: Sequence[str]) -> list[str]:
        """But for the source and the output."""
        spellings = dict(self.spellings)
        base = () if any(each.startswith(("-march=", "-mcpu=")) for each in flags) else self.base_flags
        return [*self.command, *_ALWAYS, *_LEAN, *base, *(spellings.get(each, each) for each in flags), "-c"]

    def flags(self, target: Target, *, is_loop: bool = False, has_dot_products: bool = False) -> list[str]:
        """For a file of generated code."""
        own = self.general_flags + self.loop_flags if is_loop else self.routine_flags + self.kernel_flags
        return [*own, *(self.dot_product_flags if has_dot_products else ()), *target.flags]

    def stand_by(self, flags: Sequence[str], count: int) -> None:
        """Start the compiler ahead of that many sources with these flags."""
        if self.can_stand_by:
            standby.start(self.compile_command(flags), count)


_found: dict[object, Compiler] = {}


def find_compiler() -> Compiler:
    """The command that `CC` names; else the system's compiler; else the one in the `cc` extra."""
    settings = os.environ.get("CC", ""), os.environ.get("PATH")
    if settings not in _found or not os.path.exists(_found[settings].command[0]):
        _found[settings] = _find_compiler(settings[0])
    return _found[settings]


def _find_compiler(setting: str) -> Compiler:
    try:
        named = shlex.split(setting)
    except ValueError as error:
        raise CompileError(f"CC={setting!r} is not a command: {error}") from None
    for command in [named] if named else [["cc"], ["gcc"], ["clang"]]:
        if path := shutil.which(command[0]):
            return Compiler.of([os.path.abspath(path), *command[1:]])
    if not named and importlib.util.find_spec("ziglang"):
        return Compiler.of([sys.executable, "-m", "ziglang", "cc"])
    problem = f"CC names the C compiler {named[0]!r}, which was not found" if named else "no C compiler was found"
    raise CompileError(
        f"{problem}. Install gcc or clang, name one in CC, or install pyxla with its `cc` extra, which brings ziglang"
    )


class Build:
    """A program in the making. Each source starts to compile as soon as one of `jobs` cores is free for it."""

    def __init__(self, compiler: Compiler, jobs: int) -> None:
        self._compiler, self._jobs = compiler, jobs
        self._objects: list[bytes] = []
        self._queue: list[tuple[int, Source]] = []
        self._running: dict[Job, tuple[int, Source]] = {}
        self._has_foreign = False

    def compile(self, source: Source) -> None:
        found = source.is_routine and (_installed(source) or cache.read(self._key(source)))
        if not found:
            self._queue.append((len(self._objects), source))
        self._objects.append(found or b"")
        self._has_foreign |= source.is_foreign
        self.advance()

    def advance(self, wait: bool = False) -> None:
        """Start the sources that wait, in the place of compilers that have ended. The caller must ask now and then."""
        if wait or (self._queue and len(self._running) == self._jobs):
            for job in ended(self._running, wait):
                self._collect(job, *self._running.pop(job))
        while self._queue and len(self._running) < self._jobs:
            number, source = self._queue.pop(0)
            self._running[self._compile(source)] = number, source

    def wait_for_a_core(self) -> None:
        """After the last source: until the caller can do other work without holding up a compiler."""
        while len(self._running) == self._jobs:
            self.advance(wait=True)

    def objects(self) -> list[bytes]:
        while self._running:
            self.advance(wait=True)
        return self._objects

    def link(self, entry: str, flags: Sequence[str]) -> bytes:
        """An image, or else a shared library."""
        if not flags and not self._has_foreign and (image := linker.link(self.objects(), entry)):
            return image
        files = {f"{number}.o": each for number, each in enumerate(self.objects())}
        command = [*self._compiler.command, *system.LINK_SHARED, *files, "-o", "program.so", *flags]
        return Job([*command, *self._compiler.link_flags], files, "program.so").result()

    def close(self) -> None:
        for job in self._running:
            job.close()
        standby.dismiss_later()

    def _compile(self, source: Source) -> Job:
        if self._compiler.can_stand_by and not source.is_foreign:
            return standby.take(self._compiler.compile_command(source.flags)).give(source.text)
        return self._compile_plainly(source)

    def _compile_plainly(self, source: Source) -> Job:
        command = [*self._compiler.compile_command(source.flags), "program.c", "-o", "program.o"]
        return Job(command, {"program.c": source.text.encode()}, "program.o")

    def _collect(self, job: Job, number: int, source: Source) -> None:
        if not isinstance(job, standby.Standby):
            self._objects[number] = job.result()
        else:
            with contextlib.suppress(CompileError):  # a plain run works, or says better what is wrong
                self._objects[number] = job.result()
            self._objects[number] = self._objects[number] or self._compile_plainly(source).result()
        if source.is_routine:
            cache.write(self._key(source), self._objects[number])

    def _key(self, source: Source) -> str:
        command = self._compiler.compile_command(source.flags)
        return hashlib.sha256(repr((self._compiler.identity(), command, source.text)).encode()).hexdigest()


def _installed(source: Source) -> bytes | None:
    """Whoever names a compiler gets that one's code."""
    path = INSTALLED_ROUTINES / f"{source.digest}.o"
    return path.read_bytes() if not os.environ.get("CC") and path.exists() else None
