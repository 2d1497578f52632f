"""The executable that JAX gets: it has the program's signature, and is one call of handler.c.

    func @main(%a0: tensor<8xf32> {tf.aliasing_output = 0}) -> tensor<8xf32> {
      %r = stablehlo.custom_call @pyxla(%a0) {backend_config = {key = "5f0c..."}, output_operand_aliases = ...}
      return %r
    }

XLA takes ten times as long to compile a stub as to load a serialized one. So stubs are kept in the compile cache, and
programs with the same signature share one, each with its own key written into the bytes.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import jaxlib

from pyxla import OutOfMemoryError
from pyxla_cpu.build import cache
from pyxla_cpu.runtime.executable import Executable, ffi, load_library
from pyxla_jax import private
from pyxla_jax.boundary import DEVICE_NUMBER, Boundary, Mapping, Port
from pyxla_jax.private import Request, ir
from pyxla_jax.workers import Workers

_TARGET = "pyxla"
_ANY_KEY = "pyxla-key-to-be-filled-in-later."  # as long as a real one

_handler = load_library(Path(__file__).with_name("libpyxla_jax.so"))
_bind = _handler("jax_bind", "void *", "char *")
_fill = _handler("jax_fill", "void", "void *, void *, void *")
_release = _handler("jax_release", "void", "void *")

# XLA compiles a stub there, without the GIL, while the caller compiles the program.
_background = functools.cache(lambda process: Workers(1, "pyxla-stubs"))  # a forked child needs its own
_contexts = threading.local()


@functools.cache
def register_handler() -> None:
    library = ctypes.CDLL(str(Path(__file__).with_name("libpyxla_jax.so")))

    def capsules(*names: str) -> dict[str, Any]:
        return {name: jax.ffi.pycapsule(library[f"pyxla_jax_{name}"]) for name in names}

    jax.ffi.register_ffi_type("pyxla_binding", capsules("type_id", "type_info"), platform="cpu")
    jax.ffi.register_ffi_target(_TARGET, capsules("instantiate", "execute"), platform="cpu")


class Stub:
    """A stub that is on its way."""

    def __init__(self, request: Request, boundary: Boundary) -> None:
        self._request, self._key = request, os.urandom(len(_ANY_KEY) // 2).hex()
        if not (binding := _bind(self._key.encode())):
            raise OutOfMemoryError("there is no memory for another program")
        self._binding = ffi.gc(binding, _release)
        self._holder = _Holder()
        self._text = stub_text(boundary, has_effects=bool(request.callbacks))
        self._wait = self._start()

    def finish(self, executable: Executable, usage: Any = None) -> Any:
        """JAX's executable, which runs ours. `usage` is two int64 that count its calls and their nanoseconds."""
        _fill(self._binding, executable.pointer, ffi.NULL if usage is None else ffi.from_buffer(usage))
        self._holder.host = executable.host
        return self._wait()

    def _start(self) -> Callable[[], Any]:
        request, name = self._request, None
        if not (request.callbacks or request.has_options):
            versions = jaxlib.__version__, request.client.platform_version, jax.config.jax_use_shardy_partitioner
            name = hashlib.sha256(repr((versions, request.device_ids, self._text)).encode()).hexdigest()
            if data := cache.read(name):
                return functools.partial(request.deserialize, data.replace(_ANY_KEY.encode(), self._key.encode()))
        started = threading.Event()
        future = _background(os.getpid()).submit(self._compile, started, name)
        started.wait()  # or else the thread would wait milliseconds for the GIL
        return future.result

    def _compile(self, started: threading.Event, name: str | None) -> Any:
        request = self._request
        try:
            if not hasattr(_contexts, "own"):
                _contexts.own = private.new_context()
            module = ir.Module.parse(self._text.replace(_ANY_KEY, self._key), _contexts.own)
        finally:
            started.set()
        executable = request.compile(module, [self._holder] if request.callbacks else [])
        if name and self._key.encode() in (data := request.serialize(executable)):
            cache.write(name, data.replace(self._key.encode(), _ANY_KEY.encode()))
        return executable


class _Holder:
    """Keeps the program's host hook alive. XLA takes it for a callback, and so holds it until the last call ends."""

    host: Any = None

    def __call__(self) -> None:
        raise AssertionError("no stub calls this")


def stub_text(boundary: Boundary, has_effects: bool) -> str:
    names = [f"%a{n}" for n in range(len(boundary.arguments))]
    argument_types, result_types = [each.type for each in boundary.arguments], [each.type for each in boundary.results]
    if mapping := boundary.mapping:
        body, outputs = _mapped_call(boundary, mapping, has_effects), mapping.outputs
    else:
        body = _call(boundary, "%r", names, argument_types, result_types, has_effects)
        outputs = range(len(result_types))
    arguments = ", ".join(f"{name}: {_port(each)}" for name, each in zip(names, boundary.arguments, strict=True))
    counts = f"mhlo.num_partitions = {boundary.devices} : i32, mhlo.num_replicas = 1 : i32"
    return f"""module @pyxla attributes {{{counts}}} {{
        {" ".join(boundary.meshes)}
        func.func public @main({arguments}) -> ({", ".join(map(_port, boundary.results))}) {{
            {body}
            "func.return"({_picked("%r", outputs)}) : {_signature(result_types, [])}
        }}
    }}"""


def _mapped_call(boundary: Boundary, mapping: Mapping, has_effects: bool) -> str:
    names, types = [f"%shard{n}" for n in range(len(mapping.operands))], list(mapping.argument_types)
    lines = [f"^body({', '.join(map(': '.join, zip(names, types, strict=True)))}):"]
    if mapping.takes_device_number:
        lines.append(f"%device = stablehlo.partition_id : {DEVICE_NUMBER}")
        names, types = [*names, "%device"], [*types, DEVICE_NUMBER]
    results = mapping.result_types
    lines.append(_call(boundary, "%local", names, types, results, has_effects))
    lines.append(f'"sdy.return"({_picked("%local", range(len(results)))}) : {_signature(results, [])}')
    operands = ", ".join(f"%a{n}" for n in mapping.operands)
    signature = _signature([boundary.arguments[n].type for n in mapping.operands], mapping.whole_result_types)
    mapped = f'"sdy.manual_computation"({operands}) <{{{mapping.attributes}}}> ({{{" ".join(lines)}}}) : {signature}'
    return _define("%r", len(results)) + mapped


def _call(
    boundary: Boundary,
    name: str,
    operands: Sequence[str],
    types: Sequence[str],
    results: Sequence[str],
    has_effects: bool,
) -> str:
    aliases = [
        f"#stablehlo.output_operand_alias<output_tuple_indices = [{result if len(results) > 1 else ''}], "
        f"operand_index = {operand}, operand_tuple_indices = []>"
        for result, operand in boundary.donations.items()
    ]
    attributes = [
        f'api_version = 4 : i32, backend_config = {{key = "{_ANY_KEY}"}}',
        f"has_side_effect = {str(has_effects).lower()}, output_operand_aliases = [{', '.join(aliases)}]",
    ]
    if boundary.layouts:
        attributes.append(f"operand_layouts = [{', '.join(map(_layout, boundary.arguments))}]")
        attributes.append(f"result_layouts = [{', '.join(map(_layout, boundary.results))}]")
    call = f"stablehlo.custom_call @{_TARGET}({', '.join(operands)}) {{{', '.join(attributes)}}}"
    return f"{_define(name, len(results))}{call} : {_signature(types, results)}"


def _port(port: Port) -> str:
    attributes = (f'"{key}"' if value == "unit" else f'"{key}" = {value}' for key, value in port.attributes.items())
    return f"{port.type} {{{', '.join(attributes)}}}"


def _layout(port: Port) -> str:
    order = port.layout or range(port.rank)[::-1]
    return f"dense<{list(order) or ''}> : tensor<{len(order)}xindex>"


def _define(name: str, count: int) -> str:
    return f"{name}:{count} = " if count else ""


def _picked(name: str, numbers: Iterable[int]) -> str:
    return ", ".join(f"{name}#{n}" for n in numbers)


def _signature(operands: Sequence[str], results: Sequence[str]) -> str:
    return f"({', '.join(operands)}) -> ({', '.join(results)})"
