"""From a module to something that Python can call, by way of the cache where it can be."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pyxla import ArgumentError, Module
from pyxla.plugin import ops
from pyxla.provisional import Pass, Plan, Watch, lower, paused_collector, system
from pyxla_cpu.build import cache, standby, toolchain
from pyxla_cpu.build.artifact import Artifact
from pyxla_cpu.build.fingerprint import fingerprint, instructions, is_self_contained, literals
from pyxla_cpu.runtime.numpy_call import NumpyProgram
from pyxla_cpu.targets import Target, find_target, runnable_targets

if TYPE_CHECKING:
    from pyxla_cpu.build.sources import Sources
    from pyxla_cpu.codegen.files import Function
    from pyxla_cpu.codegen.program import CProgram, Emit
    from pyxla_cpu.runtime.profile import Profile

_SHORT = 30  # instructions, whose C is seldom more than one file
_LONG = 3000  # guessing the width of its vectors would take longer than starting a compiler
_MOST_STANDING_BY = 5


def compile_module(
    module: Module, threads: int | None, target: str, assume_finite: bool = False, flush_subnormals: bool = True
) -> CompiledModule:
    chosen = runnable_target(target) if flush_subnormals else runnable_target(target).keeping_subnormals()
    compilation = Compilation(module, chosen, threads or system.available_cores(), assume_finite)
    return CompiledModule(compilation, flush_subnormals=flush_subnormals)


def runnable_target(name: str) -> Target:
    if (target := find_target(name)).name not in [each.name for each in runnable_targets()]:
        raise ArgumentError(f"this machine cannot run code for the target {name!r}")
    return target


@dataclass(eq=False, repr=False)
class Compilation:
    """The steps from a module to a library. The code generator is imported only if it has to run."""

    module: Module
    target: Target
    threads: int
    assume_finite: bool = False
    compile_flags: Sequence[str] = ()  # for the C of custom calls
    link_flags: Sequence[str] = ()
    plugins: Sequence[str] = ()  # packages whose files count in the cache's key, as pyxla's own do
    passes: Mapping[str, Pass] = field(default_factory=dict)  # of those plugins
    wrap_entry: Callable[[Function], Function] | None = None  # gives the function that a call is to enter by

    def artifact(self) -> Artifact:
        if not is_self_contained(self.module, self.plugins):
            return self.build(self.generate())
        key, known = fingerprint(self.module, self._settings), literals(self.module)
        if content := cache.read(key):
            return Artifact.from_bytes(content, known)
        with contextlib.closing(self._new_build()) as build:
            self._stand_by()
            artifact = self._generate_into(build)
            build.wait_for_a_core()
            gc.collect(0)  # while the last C compiler runs, rather than after it
            cache.own_versions()  # likewise
            artifact = artifact._replace(library=build.link(artifact.entry, self.link_flags))
        cache.write(key, artifact.to_bytes(known))
        return artifact

    def _generate_into(self, build: toolchain.Build) -> Artifact:
        """The artifact has no library yet."""
        sources = self._new_sources(build.compile)

        def emit(function: Function, target: Target) -> None:
            sources.add(function, target)
            build.advance()

        program = self.generate(emit=emit)
        sources.finish(program.target)
        return self._describe(program, b"")

    def stand_by_for_another(self) -> None:
        """Start the C compiler for a program that is not known yet. Most are one file or two."""
        from pyxla_cpu.schedule.width import widths

        for target in widths(self.target):
            self._compiler.stand_by(self._compiler.flags(target), 2)
        standby.dismiss_later()

    def _stand_by(self) -> None:
        """Start the C compiler for as many files as are likely, while the passes leave the other cores idle."""
        from pyxla_cpu.schedule.width import suited_target

        is_loop = [isinstance(each.op, ops.While) for each in instructions(self.module)]
        target = suited_target(self.module, self.target) if len(is_loop) < _LONG else self.target
        files = min(round(math.log2(2 + len(is_loop) / _SHORT)), _MOST_STANDING_BY)
        loops = min(sum(is_loop), 2)
        self._compiler.stand_by(self._compiler.flags(target, is_loop=True), loops)
        self._compiler.stand_by(self._compiler.flags(target), max(files - loops, 1))

    def generate(
        self, watch: Watch | None = None, profiled: bool = False, listed: bool = False, emit: Emit | None = None
    ) -> CProgram:
        from pyxla_cpu.codegen.program import generate

        with paused_collector():
            plan = lower(self.module, self.target, assume_finite=self.assume_finite, passes=self.passes, watch=watch)
            program = generate(plan, self.target, self.threads, profiled=profiled, listed=listed, emit=emit)
        if self.wrap_entry and not profiled:  # a profile enters the program many times in one call
            program.functions.append(self.wrap_entry(program.functions[-1]))
            if emit:
                emit(program.functions[-1], program.target)
        return program

    def build(self, program: CProgram) -> Artifact:
        """For a program that the module alone does not decide. Its library is looked up by its C."""
        found: list[toolchain.Source] = []
        sources = self._new_sources(found.append)
        for function in program.functions:
            sources.add(function, program.target)
        sources.finish(program.target)
        key = hashlib.sha256(repr((self._settings, found)).encode()).hexdigest()
        if not (library := cache.read(key)):
            with contextlib.closing(self._new_build()) as build:
                for source in found:
                    build.compile(source)
                cache.write(key, library := build.link(program.functions[-1].name, self.link_flags))
        return self._describe(program, library)

    def _new_sources(self, give: Callable[[toolchain.Source], None]) -> Sources:
        from pyxla_cpu.build.sources import Sources

        return Sources(self._compiler, self.compile_flags, give)

    def _new_build(self) -> toolchain.Build:
        return toolchain.Build(self._compiler, system.available_cores())

    @staticmethod
    def _describe(program: CProgram, library: bytes) -> Artifact:
        return Artifact(
            library,
            program.functions[-1].name,
            program.plan.temp_bytes,
            program.scratch_bytes,
            program.threads,
            program.plan.donations,
            list(program.constants),
            program.failures,
            {number: program.calls[number] for number in program.host_calls},
        )

    @cached_property
    def _compiler(self) -> toolchain.Compiler:
        return toolchain.find_compiler()

    @property
    def _settings(self) -> object:
        flags, versions = (self.compile_flags, self.link_flags), cache.file_versions(*self.plugins)
        return self._compiler.identity(), self.target, self.threads, self.assume_finite, flags, versions


class CompiledModule(NumpyProgram):
    """An executable that can also explain itself. That runs the passes again, since the cache does not keep them."""

    def __init__(
        self, compilation: Compilation, context: int = 0, built: Artifact | None = None, **options: Any
    ) -> None:
        super().__init__(compilation.module, built or compilation.artifact(), context=context, **options)
        self._compilation, self._context = compilation, context

    @cached_property
    def _plan(self) -> Plan:
        return self._compilation.generate().full_plan

    def plan(self) -> Plan:
        return self._plan

    def stages(self) -> dict[str, str]:
        from pyxla_cpu.codegen.files import file_text, partition

        texts = {"input.hlo": self._compilation.module.to_text()}
        program = self._compilation.generate(
            lambda name, module: texts.update({f"{name}.hlo": module.to_text()}), listed=True
        )
        texts["schedule.hlo"] = program.plan.module.to_text()
        texts["memory.txt"] = str(program.full_plan.memory_report())
        texts.update(program.listings)
        for group in partition(program.functions, [0])[::-1]:
            texts["custom_calls.c" if group[0].is_foreign else "program.c"] = file_text(group, program.target)
        return {f"{number:02}_{name}": text for number, (name, text) in enumerate(texts.items())}

    def profile(self, *leaves: Any) -> Profile:
        from pyxla_cpu.runtime.profile import measure

        program = self._compilation.generate(profiled=True)
        return measure(self._compilation.module, program, self._compilation.build(program), self._context, leaves)
