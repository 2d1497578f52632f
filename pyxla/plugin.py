"""What a plugin imports: the hooks, and the records that they return."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pluggy

from pyxla.formulas import special
from pyxla.ir import Builder, Computation, Instruction, Metadata, Module, ops

if TYPE_CHECKING:
    from pyxla.machine import Machine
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
    With `exports_entry_points`, `export` may be given a dict from names to modules in place of the module.
    """

    name: str
    compile: Callable[..., Program]
    export: Callable[..., None] | None = None
    core_only: bool = False
    processes: Callable[..., int] | None = None
    machine: Callable[[], Machine] | None = None  # provisional: what it compiles for, unless an option says otherwise
    exports_entry_points: bool = False  # provisional
    at_exit: Callable[[], None] | None = None  # provisional: tells the other processes of a job that this one exits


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


class Access(enum.Enum):
    """What an operation does to the resources that it is given."""

    READ = "Read"  # changes none of them, though it may create another
    WRITE = "Write"  # sets all or part of each; the old state stays alive if the lowering looks at it
    MODIFY = "Modify"  # computes the new state from the old

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class ResourceKind:
    """A family of resources that share their operations. Kinds with one name are the same kind."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False, repr=False)
class Resource:
    """The handle of one piece of state. A `Tracer` makes it."""

    name: str
    kind: ResourceKind | None  # None until an operation uses it, if its maker left that open
    first: Any  # its state until something changes it
    born: int = -1  # the tracer's clock when it was made; negative if it lasts from call to call
    initialized: Resource | None = None  # for a variable with no first value: a flag that says whether it has one yet

    def __repr__(self) -> str:
        return f"<{self.kind or 'resource'} {self.name}>"


@dataclass(frozen=True)
class ResourceCall:
    """One use of an operation, as its lowering sees it."""

    name: str  # of the node, for messages and for naming new resources
    resources: tuple[Resource, ...]  # the inputs that are handles
    operands: tuple[Any, ...]  # the other inputs: instructions
    attributes: Mapping[str, Any]
    _read: Callable[[Resource], Any]

    @property
    def states(self) -> tuple[Any, ...]:
        """The present state of each resource. Asking for that of an uninitialized variable makes the program fail."""
        return tuple(map(self._read, self.resources))


@dataclass(frozen=True)
class Update:
    """What an operation gives: its outputs and, unless it only reads, the new state of each of its resources."""

    results: Sequence[Any] = ()
    states: Sequence[Any] = ()


@dataclass(frozen=True)
class ResourceOp:
    """An operation on resources of one kind. `lower(build, call)` spells it in HLO, without side effects.

    `outputs` names its results in order. Only an operation that has several needs it, to be used inside a function.
    """

    name: str
    access: Access
    resource: ResourceKind
    lower: Callable[[Tracer, ResourceCall], Update]
    outputs: tuple[str, ...] = ()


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
        """Only readers need these. Protobuf is slow to import, and the tracer is built on the records above."""
        if name == "Schema":
            from pyxla.protobuf import Schema

            return Schema
        if name not in ("Items", "Tracer"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from pyxla.resources import tracer, values

        return values.Items if name == "Items" else tracer.Tracer
