"""What a plugin declares about resources, and what its lowerings receive and give."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyxla.resources.tracer import Tracer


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
