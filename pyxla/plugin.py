"""What a plugin imports: the hooks, and the records that they return."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pluggy

from pyxla.ir import Builder, Computation, Instruction, Metadata, Module, ops
from pyxla.resources.records import Access, Resource, ResourceCall, ResourceKind, ResourceOp, Update

if TYPE_CHECKING:
    from pyxla.ir import special
    from pyxla.protobuf import Schema
    from pyxla.resources.tracer import Tracer
    from pyxla.resources.values import Items

__all__ = [
    "Access",
    "Backend",
    "CFunction",
    "Computation",
    "CustomCall",
    "Instruction",
    "Items",
    "Metadata",
    "Program",
    "Reader",
    "Resource",
    "ResourceCall",
    "ResourceKind",
    "ResourceOp",
    "Schema",
    "Tracer",
    "Update",
    "hookimpl",
    "ops",
    "special",
]

# What only a reader needs is imported when it asks.
_ON_DEMAND = {
    "Items": "pyxla.resources.values:Items",
    "Schema": "pyxla.protobuf:Schema",
    "Tracer": "pyxla.resources.tracer:Tracer",
    "special": "pyxla.ir.special",
}

hookimpl = pluggy.HookimplMarker("pyxla")
hookspec = pluggy.HookspecMarker("pyxla")

Program = Callable[..., Sequence[np.ndarray]]
"""Takes the leaves of a module's parameters and gives the leaves of its result."""


@dataclass(frozen=True)
class Backend:
    """A way to run modules, and perhaps to export them.

    `compile(module, **options)` gives a `Program`; `export(module, directory, name=..., **options)` writes a folder.
    A program may overwrite an argument only if `module.aliases` pairs it with a result. With `core_only`, both are
    given the module already reduced to the core set of instructions, which is all that the backend then needs to know.
    A backend that runs a program as one of several processes tells how many they are from `processes(**options)`.
    """

    name: str
    compile: Callable[..., Program]
    export: Callable[..., None] | None = None
    core_only: bool = False
    processes: Callable[..., int] | None = None


@dataclass(frozen=True)
class Reader:
    """A file format: `read(path, **options)` is called for a path that `recognizes` accepts."""

    name: str
    recognizes: Callable[[Path], bool]
    read: Callable[..., Module]


@dataclass(frozen=True)
class CFunction:
    """C that carries out one custom call: `static int NAME(const pyxla_call *call)`, which returns 0 on success.

    `pyxla_call` has `operands` and `results` (row-major leaves, which never overlap unless the instruction's aliases
    say so), `sizes`, `task`, `scratch` (aligned to 64 bytes) and the backend's `context`. The function is called
    once for each task, perhaps from several threads at once.
    """

    name: str
    sources: tuple[str, ...]  # pasted in order; each text appears once in a file, however many calls bring it
    sizes: tuple[int, ...] = ()
    tasks: int = 1
    scratch_bytes: int = 0  # for one task; at most 1 MiB
    cost: int = 0  # roughly the operations in one task; cheap calls stay on one thread
    failure: str = ""  # the message of the error, if it returns anything but 0


@dataclass(frozen=True)
class CustomCall:
    """The meaning of `custom-call` instructions with one target, in one or more of three forms.

    `expand` gives plain HLO to replace an instruction, or None to decline. `evaluate` takes the instruction and its
    operands' leaves, and gives its result's leaves. `c_source` gives C, which also exports. Compiled code prefers
    them in the order expand, c_source, evaluate; the interpreter uses evaluate, then expand.
    """

    target: str
    expand: Callable[[Builder, Instruction], Instruction | None] | None = None
    evaluate: Callable[..., Sequence[Any]] | None = None
    c_source: Callable[[Instruction], CFunction] | None = None


@hookspec
def pyxla_backends() -> Iterable[Backend]:
    """The backends that a plugin adds."""
    return ()


@hookspec
def pyxla_readers() -> Iterable[Reader]:
    """The file formats that a plugin adds."""
    return ()


@hookspec
def pyxla_custom_calls() -> Iterable[CustomCall]:
    """The custom calls that a plugin adds."""
    return ()


@hookspec
def pyxla_resource_ops() -> Iterable[ResourceOp]:
    """The operations on resources that a plugin adds."""
    return ()


if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _ON_DEMAND:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_ON_DEMAND[name])
