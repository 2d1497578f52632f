"""Compiling one of JAX's programs, or handing it back to XLA."""

from __future__ import annotations

import hashlib
import re
import time
import traceback
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax

from pyxla import Error
from pyxla.provisional import Plan, forks, paused_collector, progress
from pyxla_cpu.backend import Compilation
from pyxla_cpu.build import cache, toolchain
from pyxla_cpu.build.artifact import Artifact
from pyxla_cpu.build.fingerprint import is_self_contained
from pyxla_cpu.prebuilt import from_prebuilt_kernels
from pyxla_cpu.runtime.executable import Executable
from pyxla_jax import private, report
from pyxla_jax.boundary import find_boundary, name_of
from pyxla_jax.options import Options
from pyxla_jax.private import Request
from pyxla_jax.reading import Source
from pyxla_jax.stub import Stub, register_handler

# A longer program has large constants, which the backend's own entry in the cache only refers to.
_LONGEST_CACHED_SOURCE = 8 << 20
_PLACE = re.compile(r"^(?:<\w+>[:\d]*: )?(?:in %\S+, )?%\S+(?: \(.*?\))?: ")

_programs: weakref.WeakValueDictionary[int, Program] = weakref.WeakValueDictionary()


def find_program(executable: Any) -> Program | None:
    """The program behind an executable, if that is a stub."""
    return _programs.get(id(executable))


@dataclass(frozen=True, eq=False)
class Program:
    """What is kept of a program, to explain it. That reads it and runs the passes again."""

    source: Source
    options: Options
    client: Any
    callback_count: int

    def compilation(self, callbacks: Sequence[Callable[..., Any]] | None = None) -> Compilation:
        """Keeping the callbacks would keep all that they hold. To explain the program, any function stands in."""
        module = self.source.read([print] * self.callback_count if callbacks is None else callbacks)
        return Compilation(module, self.options.target, self.options.threads, self.options.assume_finite)

    def plan(self) -> Plan:
        return self.compilation().generate().full_plan

    # What `jax.stages.Compiled` asks for.

    def as_text(self) -> str:
        return self.plan().module.to_text()

    def cost_analysis(self) -> Any:
        return private.estimate_costs(self.client, self.source.bytecode)

    def memory_analysis(self) -> Any:
        return private.memory_stats(self.plan().memory_analysis())


class Compiler:
    """What the switch puts in the place of XLA's."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._warned: set[str] = set()

    def __call__(self, request: Request) -> Any | None:
        """An executable for JAX; or None, which leaves the program to XLA."""
        entry, start = report.Entry(name_of(request.module)), time.perf_counter()
        try:
            with forks.postponed(), paused_collector(), progress(f"pyxla compiles {entry.name!a}"):
                executable = self._compile(request, entry)
        except Exception as error:
            if isinstance(error, jax.errors.JaxRuntimeError) and request.has_options:
                raise  # XLA does not take those options
            reason = _PLACE.sub("", str(error)) if isinstance(error, Error) else f"pyxla failed on it: {error!r}"
            if self._options.strict:
                error.add_note(f"pyxla cannot run JAX's program {entry.name}, and strict forbids leaving it to XLA")
                raise
            report.record(replace(entry, ran_on="xla", reason=reason))
            if reason not in self._warned:
                self._warned.add(reason)
                detail = error if isinstance(error, Error) else reason
                warnings.warn(f"pyxla leaves {entry.name} to XLA: {detail}", RuntimeWarning, stacklevel=2)
            return None
        entry.compile_seconds = time.perf_counter() - start
        report.record(entry)
        return executable

    def _compile(self, request: Request, entry: report.Entry) -> Any:
        register_handler()
        devices, callbacks = len(request.device_ids), request.callbacks
        boundary, local = find_boundary(request.module, devices, bool(callbacks))
        stub = Stub(request, boundary)
        is_watched = report.is_watched(entry.name)
        source = Source.of(boundary, local, needs_locations=bool(callbacks) or is_watched)
        flush = getattr(jax.config, "jax_cpu_flush_subnormals", True)
        target = self._options.target if flush else self._options.target.keeping_subnormals()
        options = replace(self._options, target=target, threads=max(self._options.threads // devices, 1))
        program = Program(source, options, request.client, len(callbacks))
        if is_watched:
            artifact, times = report.watch(entry, program.compilation(callbacks))
        else:
            (artifact, entry.cached), times = _build(program, callbacks), None
        loaded = Executable(artifact, callbacks, _explain, flush_subnormals=flush, teams=devices, times=times)
        executable = stub.finish(loaded, entry.usage)
        request.attach(executable, program)
        _programs[id(executable)] = program
        return executable


def _build(program: Program, callbacks: Sequence[Callable[..., Any]]) -> tuple[Artifact, bool]:
    """The compiled program, and whether the cache had it under its MLIR. Then that is not even read."""
    source, options = program.source, program.options
    if len(source.bytecode) > _LONGEST_CACHED_SOURCE:
        return program.compilation(callbacks).artifact(), False
    versions = __file__, jax.__version__, cache.file_versions("pyxla_jax"), toolchain.find_compiler().identity()
    settings = options.target, options.threads, options.assume_finite, source.boundary
    key = hashlib.sha256(repr((versions, settings)).encode() + source.bytecode).hexdigest()
    if content := cache.read(key):
        return Artifact.from_bytes(content, ()), True
    compilation = program.compilation(callbacks)
    if not (artifact := from_prebuilt_kernels(compilation.module)):
        artifact = compilation.artifact()
        compilation.stand_by_for_another()
    if is_self_contained(compilation.module):
        cache.write(key, artifact.to_bytes(()))
    return artifact, False


def _explain(error: BaseException) -> str:
    """As XLA words it, since libraries look for their own errors in the text."""
    return "CpuCallback error calling callback: " + "".join(traceback.format_exception(error.__cause__ or error))
