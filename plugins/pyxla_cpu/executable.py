"""Calls a compiled program on NumPy arrays."""

from __future__ import annotations

import math
import os
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import _cffi_backend
import numpy as np
import numpy.typing as npt

from pyxla import native
from pyxla.errors import CompileError, ExecutionError
from pyxla.ir import Module, Shape
from pyxla.memory.constant_pool import ConstantPool
from pyxla_cpu import cache
from pyxla_cpu.artifact import Artifact

Array = npt.NDArray[Any]

_RECYCLED_BYTES = 2048  # NumPy would not align a larger result to cache lines, and might take fresh pages for it
_KEPT_BYTES = 1 << 30

# cffi's backend reads types in C. Its front end would take longer to read these than loading a cached program does.
ffi: Any = _cffi_backend.FFI()
_runtime: Any = _cffi_backend.load_library(str(Path(__file__).parent / "runtime" / "libpyxla_run.so"))


def _function(name: str, result: str, parameters: str) -> Any:
    return _runtime.load_function(ffi.typeof(f"{result}(*)({parameters})"), f"pyxla_{name}")


_runner_bytes = _function("runner_bytes", "size_t", "void")
_prepare = _function(
    "prepare", "void", "void *, void *, size_t, void **, void *, size_t, size_t, int, void *, void *, void *"
)
_run, _BYTES = _function("run", "int", "void *, void **"), ffi.typeof("char[]")
_from_buffer: Any = _cffi_backend.from_buffer  # type: ignore[attr-defined]  # ffi.from_buffer, less a Python frame


class Executable:
    """A program over flat leaves. Each call that is under way has a workspace to itself."""

    def __init__(self, module: Module, artifact: Artifact, context: int = 0, times: Array | None = None) -> None:
        self.module, self.artifact, self.context, self.times = module, artifact, context, times
        self.argument_count = sum(len(each.shape.leaves()) for each in module.entry.parameters)
        self.results = [_array_type(leaf) for _, leaf in module.entry.root.shape.leaves()]
        if artifact.host_calls:
            from pyxla.evaluator.host import host_function

            for call in artifact.host_calls.values():
                host_function(module, call)
        self.library = _load(artifact.library)
        self.pool = ConstantPool()
        for number, literal in enumerate(artifact.constants):
            self.pool.insert(str(number), literal)
        self.constants = ffi.new("void *[]", [ffi.from_buffer(self.pool.find(name)) for name in self.pool])
        self._idle: list[_Workspace] = []

    def __call__(self, *leaves: Array) -> list[Array]:
        try:
            space = self._idle.pop()
        except IndexError:
            space = _Workspace(self)
        try:
            addresses = [_from_buffer(_BYTES, leaf) for leaf in leaves]
        except (ValueError, BufferError):
            leaves = tuple(np.array(leaf, order="C", copy=None) for leaf in leaves)
            addresses = [_from_buffer(_BYTES, leaf) for leaf in leaves]
        results = [make(*kind) for make, kind in space.makers]
        for result, argument in space.donations:
            dimensions, dtype = self.results[result]
            results[result] = np.ndarray(dimensions, dtype, leaves[argument])
        status = _run(space.runner, addresses + [_from_buffer(_BYTES, each) for each in results])
        if status:
            raise space.failures.pop() if space.failures else ExecutionError(self.artifact.failures[status - 1])
        self._idle.append(space)
        return results


class _Workspace:
    """An arena, a frame that points to it, and the storage of large results."""

    def __init__(self, owner: Executable) -> None:
        artifact = owner.artifact
        temp_bytes = -(-artifact.temp_bytes // 128) * 128
        arena_bytes = temp_bytes + artifact.scratch_bytes * artifact.threads
        sizes = [0 if n in artifact.donations else math.prod(d) * t.itemsize for n, (d, t) in enumerate(owner.results)]
        native.require_memory(arena_bytes + sum(sizes), f"a call of {owner.module.name}")
        self.arena = native.allocate(arena_bytes, 128)
        self.donations = list(artifact.donations.items())
        self.makers: list[tuple[Any, tuple[Any, ...]]] = [
            (_Recycler(size).array if size >= _RECYCLED_BYTES else np.empty, (0,) if n in artifact.donations else kind)
            for n, (size, kind) in enumerate(zip(sizes, owner.results, strict=True))
        ]
        self.failures: list[BaseException] = []
        self._host = _host_hook(owner.module, artifact, self.failures) if artifact.host_calls else ffi.NULL
        self.runner = ffi.new("char[]", _runner_bytes())
        _prepare(
            self.runner,
            owner.library.load_function(ffi.typeof("void *"), "pyxla_main"),
            owner.argument_count,
            owner.constants,
            self.arena.pointer,
            temp_bytes,
            artifact.scratch_bytes,
            artifact.threads,
            self._host,
            ffi.cast("void *", owner.context),
            ffi.NULL if owner.times is None else ffi.from_buffer(owner.times),
        )


class _Recycler:
    """Gives a result the storage of an earlier one that nobody holds any more. Two cover `state = step(state)`."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lent: list[list[Any]] = []  # the storage, and a weak reference to the array that has it

    def array(self, dimensions: Sequence[int], dtype: np.dtype[Any]) -> Array:
        for loan in self._lent:
            if loan[1]() is None:
                break
        else:
            loan = [ffi.buffer(native.allocate(self._size).pointer, self._size), None]
            self._lent = [*self._lent[-1:], loan] if self._size <= _KEPT_BYTES else []
        # Every view of this array keeps it alive, since its own base is no array.
        array: Array = np.ndarray(dimensions, dtype, loan[0])
        loan[1] = weakref.ref(array)
        return array


def _host_hook(module: Module, artifact: Artifact, failures: list[BaseException]) -> Any:
    from pyxla.evaluator.host import call_on_host

    def view(address: Any, shape: Shape) -> Array:
        dimensions, dtype = _array_type(shape)
        return np.ndarray(dimensions, dtype, ffi.buffer(address, math.prod(dimensions) * dtype.itemsize))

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


def _array_type(shape: Shape) -> tuple[tuple[int, ...], np.dtype[Any]]:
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
