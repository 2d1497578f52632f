"""A program that the C runtime has loaded: the binding of `executable.h`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import _cffi_backend
import numpy as np

from pyxla import Builder, CompileError, Module, OutOfMemoryError, Shape
from pyxla.plugin import Instruction
from pyxla.provisional import call_on_host, host_function
from pyxla_cpu.build import cache
from pyxla_cpu.build.artifact import Artifact
from pyxla_cpu.runtime.results import Array, array_type, byte_size

Callbacks = Sequence[Callable[..., Any]]
Explain = Callable[[BaseException], str]
"""Is given what a host call raises, which cannot cross C, and gives the text for `pyxla_error`."""

# cffi's backend reads types in C. Its front end would take longer to read these than loading a cached program does.
ffi: Any = _cffi_backend.FFI()


def load_library(path: Path) -> Callable[[str, str, str], Any]:
    """Gives the library's function `pyxla_NAME` for a name, a result type and the parameters' types."""
    library: Any = _cffi_backend.load_library(str(path))
    return lambda name, result, parameters: library.load_function(
        ffi.typeof(f"{result}(*)({parameters})"), f"pyxla_{name}"
    )


runtime_function = load_library(Path(__file__).with_name("libpyxla_run.so"))


def _struct(name: str, **fields: str) -> Any:
    """The type of a pointer to a struct with these fields."""
    struct = _cffi_backend.new_struct_type(name)
    members = [(field, ffi.typeof(each), -1, -1) for field, each in fields.items()]
    _cffi_backend.complete_struct_or_union(struct, members, None, -1, -1, 0, 0)
    return _cffi_backend.new_pointer_type(struct)


_DESCRIPTION = _struct(
    "pyxla_description",
    library="char *",
    entry="char *",
    temp_bytes="size_t",
    scratch_bytes="size_t",
    threads="int",
    teams="int",
    flush_subnormals="int",
    constant_count="size_t",
    constants="void **",
    constant_bytes="size_t *",
    failure_count="size_t",
    failures="char **",
    host="void *",
    context="uintptr_t",
    times="void *",
)
_load = runtime_function("load", "void *", "void *")
_release = runtime_function("release", "void", "void *")
_error = runtime_function("error", "char *", "void")
_set_error = runtime_function("set_error", "void", "char *")


class Executable:
    """`pointer` is a `pyxla_executable *`. A C host that retains it must also keep `host` alive, if there is one."""

    def __init__(
        self,
        artifact: Artifact,
        callbacks: Callbacks,
        explain: Explain,
        *,
        flush_subnormals: bool = True,
        teams: int = 1,
        context: int = 0,
        times: Array | None = None,
    ) -> None:
        self.arena_bytes = artifact.temp_bytes + artifact.scratch_bytes * artifact.threads
        self.host = _host_hook(artifact.host_calls, callbacks, explain) if artifact.host_calls else None
        self._times = times
        constants = [ffi.from_buffer(each.view().reshape(-1).view(np.uint8)) for each in artifact.constants]
        failures = [*map(_c_text, artifact.failures)]
        fields = {
            "entry": _c_text(artifact.entry),
            "temp_bytes": artifact.temp_bytes,
            "scratch_bytes": artifact.scratch_bytes,
            "threads": artifact.threads,
            "teams": teams,
            "flush_subnormals": flush_subnormals,
            "constant_count": len(constants),
            "constants": ffi.new("void *[]", constants),
            "constant_bytes": ffi.new("size_t[]", [*map(len, constants)]),
            "failure_count": len(failures),
            "failures": ffi.new("char *[]", failures),
            "host": self.host or ffi.NULL,
            "context": context,
            "times": ffi.NULL if times is None else ffi.from_buffer(times),
        }
        pointer = _load_copy(artifact.library, fields) if artifact.library else _load(ffi.new(_DESCRIPTION, fields))
        if not pointer:
            raise OutOfMemoryError(last_error())
        self.pointer = ffi.gc(pointer, _release)


def _load_copy(library: bytes, fields: dict[str, Any]) -> Any:
    """From a copy that is deleted at once, so that nothing which happens to the cache can touch running code."""
    problem = ""
    for folder in tempfile.gettempdir, cache.directory:  # either may be mounted so that it cannot hold code
        try:
            with tempfile.NamedTemporaryFile(prefix="pyxla-", suffix=".so", dir=folder()) as file:
                file.write(library)
                file.flush()
                path = ffi.new("char[]", os.fsencode(file.name))
                if pointer := _load(ffi.new(_DESCRIPTION, {"library": path, **fields})):
                    return pointer
                problem = problem or last_error()
        except OSError as error:
            problem = problem or str(error)
    raise CompileError(f"the compiled program cannot be loaded: {problem}")


def _host_hook(calls: dict[int, Instruction], callbacks: Callbacks, explain: Explain) -> Any:
    build = Builder()
    module = Module("host", build.finish(build.pack([])), callbacks=tuple(callbacks))  # the cache keeps no other
    for call in calls.values():
        host_function(module, call)

    def view(address: Any, shape: Shape) -> Array:
        stored = array_type(shape)
        return np.ndarray(*stored, ffi.buffer(address, byte_size(stored)))

    def host(number: int, addresses: Any) -> int:
        try:
            call = calls[number]
            operands = [view(addresses[n], each.shape) for n, each in enumerate(call.operands)]
            results = zip(call.shape.leaves(), call_on_host(module, call, operands), strict=True)
            for n, ((_, shape), result) in enumerate(results, len(operands)):
                view(addresses[n], shape)[...] = result
        except BaseException as error:
            _set_error(_c_text(explain(error)))
            return 1
        return 0

    return ffi.callback("int(int, void **)", host)


def _c_text(text: str) -> Any:
    return ffi.new("char[]", text.encode(errors="backslashreplace"))


def last_error() -> str:
    return str(ffi.string(_error()).decode(errors="replace"))
