"""From what JAX lowers to a module whose parameters and results are exactly the function's leaves."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyxla import formats
from pyxla.errors import UnsupportedError
from pyxla.ir import Builder, Computation, Instruction, Literal, Module, ops, rewrite
from pyxla.ir.ops.control import HOST_CALLBACK

if TYPE_CHECKING:
    from pyxla.frontend.jax_bridge import Lowered

_JAX_CALLBACKS = ("xla_ffi_python_cpu_callback", "xla_ffi_partitioned_python_cpu_callback")


def to_module(lowered: Lowered) -> Module:
    """The lowered function, with its closed-over constants inside and its host callbacks attached."""
    module = formats.from_proto(lowered.proto, verify=False)  # JAX has verified it.
    module = attach_callbacks(module, lowered.callbacks)
    entry = _bind_hidden(module.entry, lowered) if lowered.tokens or lowered.constants else module.entry
    return replace(
        module,
        entry=entry,
        aliases=(),
        argument_names=lowered.argument_names if len(lowered.argument_names) == len(entry.parameters) else (),
        result_names=lowered.result_names if len(lowered.result_names) == len(lowered.result_dtypes) else (),
        extras=(),
    )


def attach_callbacks(module: Module, callbacks: Sequence[Callable[..., Any]]) -> Module:
    """The module with JAX's calls of Python as host callbacks, which run these functions."""
    return replace(rewrite(module, _attach_callback), callbacks=tuple(callbacks)) if callbacks else module


def _attach_callback(build: Builder, instruction: Instruction) -> Instruction | None:
    op = instruction.op
    if not (isinstance(op, ops.CustomCall) and op.target in _JAX_CALLBACKS):
        return None
    index = re.search(r"\bindex = (\d+)", op.config)
    if index is None:
        raise UnsupportedError(f"{instruction.place}: this JAX names its callbacks in an unknown way: {op.config!r}")
    callback = ops.CustomCall(HOST_CALLBACK, config=index[1], side_effect=op.side_effect)
    return build.emit(callback, *instruction.operands, shape=instruction.shape, name=instruction.name)


def _bind_hidden(entry: Computation, lowered: Lowered) -> Computation:
    """The entry without the tokens and constants that JAX puts before the arguments."""
    build = Builder(entry.name)
    arguments = [build.emit(ops.AfterAll()) for _ in range(lowered.tokens)]
    arguments += [build.constant(Literal.of(constant)) for constant in lowered.constants]
    for parameter in entry.parameters[len(arguments) :]:
        build.metadata = parameter.metadata
        arguments.append(build.parameter(parameter.shape, parameter.name))
    root = build.inline(entry, arguments)
    if lowered.tokens:
        build.metadata = root.metadata
        results = build.unpack(root)[lowered.tokens :]
        root = results[0] if len(results) == 1 else build.pack(results)
    return build.finish(root)
