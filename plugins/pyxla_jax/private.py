"""The private parts of JAX that the switch needs. If one has moved, importing this file fails, and changes nothing."""

from __future__ import annotations

import dataclasses
import inspect
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jax._src import compiler
from jax._src.interpreters import mlir, pxla
from jax._src.lib import _jax, xla_client
from jax._src.lib.mlir import ir, passmanager

__all__ = [
    "Request",
    "estimate_costs",
    "install",
    "ir",
    "memory_stats",
    "new_context",
    "run_passes",
    "to_bytecode",
    "to_proto",
    "uninstall",
]

to_bytecode: Callable[[Any], bytes] = mlir.module_to_bytecode
new_context: Callable[[], Any] = mlir.make_ir_context

# Any lower, and JAX's persistent cache would keep a stub under the key of the program that it stands for.
_stock_compile = compiler.compile_or_get_cached
_parameters = inspect.signature(_stock_compile)
_parameters.bind_partial(backend=0, computation=0, compile_options=0, host_callbacks=0, executable_devices=0)
_to_computation = _jax.mlir.mlir_module_to_xla_computation
_keep_alive = _jax.LoadedExecutable.keep_alive
_EXPLANATIONS = {name: getattr(pxla.MeshExecutable, name) for name in ("as_text", "cost_analysis", "memory_analysis")}


@dataclass(frozen=True)
class Request:
    """One program that JAX wants compiled for the CPU, and the ways to make an executable in answer."""

    module: Any
    callbacks: Sequence[Callable[..., Any]]
    device_ids: tuple[int, ...]
    has_options: bool  # the caller gave `compiler_options`, which XLA should check
    client: Any
    _devices: Any
    _options: Any

    def compile(self, module: Any, held: Sequence[Any] = ()) -> Any:
        """`held` lasts until the executable is dropped and its last call has ended."""
        callbacks = {"host_callbacks": held} if held else {}
        return self.client.compile_and_load(module, self._devices, self._options, **callbacks)

    def serialize(self, executable: Any) -> bytes:
        return bytes(self.client.serialize_executable(executable))

    def deserialize(self, data: bytes) -> Any:
        return self.client.deserialize_executable(data, self._devices, self._options)

    @staticmethod
    def attach(executable: Any, value: object) -> None:
        """Keep `value` for as long as JAX keeps the executable."""
        _keep_alive(executable, value)


def install(compile_program: Callable[[Request], Any | None], explainer: Callable[[Any], Any | None]) -> None:
    """`compile_program` gives an executable, or None to leave the program to XLA.

    `explainer` gives, for an executable of ours, the object that answers `memory_analysis` and its like.
    """

    def compile_or_get_cached(*positional: Any, **keywords: Any) -> Any:
        given = _parameters.bind(*positional, **keywords).arguments
        client, options, devices = given["backend"], given["compile_options"], given["executable_devices"]
        executable = None
        if client.platform == "cpu" and not isinstance(client, _jax.CompileOnlyPyClient):
            ids, has_options = tuple(each.id for each in devices), bool(options.env_option_overrides)
            request = Request(given["computation"], given["host_callbacks"], ids, has_options, client, devices, options)
            mlir.dump_module_to_file(request.module, "compile")
            executable = compile_program(request)
        return _stock_compile(*positional, **keywords) if executable is None else executable

    def explanation(name: str) -> Callable[[Any], Any]:
        def method(self: Any) -> Any:
            own = explainer(self.xla_executable)
            return getattr(own, name)() if own else _EXPLANATIONS[name](self)

        return method

    compiler.compile_or_get_cached = compile_or_get_cached
    for name in _EXPLANATIONS:  # these stay, for the programs that outlive the switch
        setattr(pxla.MeshExecutable, name, explanation(name))


def uninstall() -> None:
    compiler.compile_or_get_cached = _stock_compile


def to_proto(source: bytes | str) -> bytes:
    """MLIR as a serialized `HloModuleProto`."""
    return bytes(_to_computation(source, use_tuple_args=False).as_serialized_hlo_module_proto())


def estimate_costs(client: Any, source: bytes | str) -> Any:
    """What `Lowered.cost_analysis` gives: the operations and bytes of the program as it is written."""
    return xla_client._xla.hlo_module_cost_analysis(client, _to_computation(source).as_hlo_module())


def run_passes(module: Any, pipeline: str) -> None:
    passmanager.PassManager.parse(f"builtin.module({pipeline})", module.context).run(module.operation)


def memory_stats(analysis: Any) -> Any:
    """pyxla's memory analysis, with the fields of XLA's beside its own. Nothing lies on another device."""
    fields = {name: 0 for name in dir(_jax.CompiledMemoryStats) if name.endswith("bytes")}
    return types.SimpleNamespace(**fields | dataclasses.asdict(analysis))
