"""Calls a compiled program on NumPy arrays."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

import _cffi_backend
import numpy as np

from pyxla import native
from pyxla.errors import ArgumentError, CompileError, ExecutionError
from pyxla.ir import Module, Shape
from pyxla.memory.constant_pool import ConstantPool
from pyxla_cpu.build import cache
from pyxla_cpu.build.artifact import Artifact
from pyxla_cpu.runtime.results import Array, ArrayType, Results, byte_size

# cffi's backend reads types in C. Its front end would take longer to read these than loading a cached program does.
ffi: Any = _cffi_backend.FFI()
_runtime: Any = _cffi_backend.load_library(str(Path(__file__).with_name("libpyxla_run.so")))


def _function(name: str, result: str, parameters: str) -> Any:
    return _runtime.load_function(ffi.typeof(f"{result}(*)({parameters})"), f"pyxla_{name}")


_runner_bytes = _function("runner_bytes", "size_t", "size_t")
_prepare = _function("prepare", "void", "void *, void *, void **, void *, size_t, size_t, int, void *, void *, void *")
_expect = _function("expect", "void", "void *, uintptr_t, size_t, size_t, size_t, size_t, intptr_t *")
_run = _function("run", "int", "void *, uintptr_t, uintptr_t")

_DECLINED, _WRONG_RESULT = -1, -3  # the statuses of runtime/run.c
_ARENA_ALIGNMENT = 128  # two cache lines, which processors fetch as a pair


class DeclinedError(Exception):
    """The program's entry would not start it. Only the backend that wrote such an entry knows why."""


class Executable:
    """A program over flat leaves. Each call that is under way has a workspace to itself."""

    def __init__(self, module: Module, artifact: Artifact, context: int = 0, times: Array | None = None) -> None:
        self.module, self.artifact, self.context, self.times = module, artifact, context, times
        self.arguments = [_array_type(leaf) for each in module.entry.parameters for _, leaf in each.shape.leaves()]
        self.results = [_array_type(leaf) for _, leaf in module.entry.root.shape.leaves()]
        if artifact.host_calls:
            from pyxla.interpreter.host import host_function

            for call in artifact.host_calls.values():
                host_function(module, call)
        self.library = _load(artifact.library)
        self.pool = ConstantPool()
        for number, literal in enumerate(artifact.constants):
            self.pool.insert(str(number), literal)
        self.constants = ffi.new("void *[]", [ffi.from_buffer(self.pool.find(name)) for name in self.pool])
        self._idle: list[_Workspace] = []

    def __call__(self, *leaves: Array) -> list[Array]:
        if (results := self.try_call(leaves)) is None:
            pairs = zip(leaves, self.arguments, strict=False)
            results = self.try_call(tuple(np.asarray(leaf, order="C").view(dtype) for leaf, (_, dtype) in pairs))
        if results is None:
            raise ArgumentError(f"the arguments do not have the shapes of the parameters of {self.module.name}")
        return results

    def try_call(self, leaves: tuple[Any, ...]) -> list[Array] | None:
        """The results; or None, with nothing done, unless the leaves can be used as they are.

        Each must be a row-major array of just the right type, and a donated one must be safe to overwrite.
        """
        if len(leaves) != len(self.arguments) or type(leaves) is not tuple:
            return None
        try:
            space = self._idle.pop()
        except IndexError:
            space = _Workspace(self)
        arrays = space.results.take()
        status = _run(space.runner, id(leaves), id(arrays))
        if status == _WRONG_RESULT:  # a caller changed its shape or flags before letting go of it
            space.results.forget()
            arrays = space.results.take()
            status = _run(space.runner, id(leaves), id(arrays))
        if status > 0:
            raise space.failures.pop() if space.failures else ExecutionError(self.artifact.failures[status - 1])
        results = list(arrays)  # held, before another thread can take the workspace
        self._idle.append(space)
        if status:
            if status == _DECLINED:
                raise DeclinedError
            return None
        for result, argument in space.donations:
            results[result] = leaves[argument]
        return results


class _Workspace:
    """An arena, a frame that points to it, and the arrays for results."""

    def __init__(self, owner: Executable) -> None:
        artifact = owner.artifact
        temp_bytes = -(-artifact.temp_bytes // _ARENA_ALIGNMENT) * _ARENA_ALIGNMENT
        arena_bytes = temp_bytes + artifact.scratch_bytes * artifact.threads
        donations = artifact.donations
        self.donations = list(donations.items())
        self.results = Results([((0,), kind[1]) if n in donations else kind for n, kind in enumerate(owner.results)])
        native.require_memory(arena_bytes + self.results.byte_size, f"a call of {owner.module.name}")
        self.arena = native.allocate(arena_bytes, _ARENA_ALIGNMENT)
        self.failures: list[BaseException] = []
        self._host = _host_hook(owner.module, artifact, self.failures) if artifact.host_calls else ffi.NULL
        self.runner = ffi.new("char[]", _runner_bytes(len(owner.arguments) + len(owner.results)))
        _prepare(
            self.runner,
            owner.library.load_function(ffi.typeof("void *"), artifact.entry),
            owner.constants,
            self.arena.pointer,
            temp_bytes,
            artifact.scratch_bytes,
            artifact.threads,
            self._host,
            ffi.cast("void *", owner.context),
            ffi.NULL if owner.times is None else ffi.from_buffer(owner.times),
        )
        donated = set(donations.values())
        expected = [_expectation(kind, n in donated) for n, kind in enumerate(owner.arguments)]
        expected += [_expectation(kind, True, donations.get(n, -1)) for n, kind in enumerate(owner.results)]
        self._expected = ffi.new("intptr_t[]", [field for each in expected for field in each])
        layout = id(np.ndarray), object.__basicsize__, tuple.__basicsize__
        _expect(self.runner, *layout, len(owner.arguments), len(owner.results), self._expected)


def _expectation(kind: ArrayType, is_written: bool, same_as: int = -1) -> tuple[int, ...]:
    """The fields of run.c's struct of this name."""
    dimensions, dtype = kind
    return id(dtype.type), byte_size(kind), is_written, same_as, len(dimensions), *dimensions


def _host_hook(module: Module, artifact: Artifact, failures: list[BaseException]) -> Any:
    from pyxla.interpreter.host import call_on_host

    def view(address: Any, shape: Shape) -> Array:
        kind = _array_type(shape)
        return np.ndarray(*kind, ffi.buffer(address, byte_size(kind)))

    def host(frame: Any, number: int, addresses: Any) -> int:
        try:
            call = artifact.host_calls[number]
            operands = [view(addresses[n], each.shape) for n, each in enumerate(call.operands)]
            results = zip(call.shape.leaves(), call_on_host(module, call, operands), strict=True)
            for n, ((_, shape), result) in enumerate(results, len(operands)):
                view(addresses[n], shape)[...] = result
        except BaseException as error:  # it cannot cross C, so the caller raises it once the program has stopped
            failures.append(error)
            return 1
        return 0

    return ffi.callback("int(void *, int, void **)", host)


def _array_type(shape: Shape) -> ArrayType:
    return (shape.dimensions, shape.element_type.dtype) if shape.is_array else ((0,), np.dtype(bool))


def _load(library: bytes) -> Any:
    """From a copy that is deleted at once, so that nothing which happens to the cache can touch running code."""
    problem: OSError | None = None
    for folder in tempfile.gettempdir, cache.directory:  # either may be mounted so that it cannot hold code
        try:
            with tempfile.NamedTemporaryFile(prefix="pyxla-", suffix=".so", dir=folder()) as file:
                file.write(library)
                file.flush()
                return _cffi_backend.load_library(file.name, os.RTLD_NOW)
        except OSError as error:
            problem = problem or error
    raise CompileError(f"the compiled program cannot be loaded: {problem}")
