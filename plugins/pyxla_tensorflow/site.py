"""What a rule is told about its node, and the table of rules."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pyxla import ElementType, ParseError, UnsupportedError, VerifyError
from pyxla.plugin import Instruction, Tracer
from pyxla_tensorflow.files.tensors import checked_type
from pyxla_tensors.tensor import Tensor

if TYPE_CHECKING:
    from pyxla_tensorflow.files.graph import Node
    from pyxla_tensorflow.walk import Walk

Rule = Callable[..., Any]
"""Takes a `Site` and the node's inputs, and gives an output or a list of them. An array becomes a constant."""

RULES: dict[str, Rule] = {}
STATEFUL: set[str] = set()
"""The operations that must not run on a path that is not taken."""

_Function = TypeVar("_Function", bound=Rule)
_REQUIRED: Any = object()


class SizeFromDataError(UnsupportedError):
    """A tensor's size is the number of elements of another that meet some condition."""


class InvalidNodeError(VerifyError):
    """TensorFlow would refuse to run a node."""


def rule(ops: str, stateful: bool = False, table: dict[str, Rule] = RULES) -> Callable[[_Function], _Function]:
    """Register the meaning of the operations named in `ops`."""

    def register(function: _Function) -> _Function:
        table.update(dict.fromkeys(ops.split(), function))
        if stateful:
            STATEFUL.update(ops.split())
        return function

    return register


@dataclass(frozen=True)
class Site:
    """One node as it is being lowered."""

    build: Tracer
    name: str
    op: str
    attributes: Mapping[str, Any]
    walk: Walk | None = None
    guard: Instruction | None = None  # in an old graph's branch, whether the branch is taken

    @property
    def nodes(self) -> Mapping[str, Node]:
        """Those of the function, or the graph, that this one is in."""
        assert self.walk
        return self.walk.callers[-1].nodes if self.walk.callers else self.walk.graph.nodes

    def get(self, attribute: str, default: Any = _REQUIRED) -> Any:
        """An attribute. Files leave out those that have their default value, so the rule gives that."""
        value = self.attributes.get(attribute, default)
        if value is _REQUIRED:
            raise ParseError(f"the attribute {attribute!r} is missing")
        return value

    def channel_axis(self, rank: int) -> int:
        """Where the attribute `data_format` puts the channels of an image."""
        return 1 if self.get("data_format", "NHWC").startswith("NC") else rank - 1

    def constant(self, value: Any, dtype: ElementType | None = None) -> Tensor:
        return Tensor.constant(self.build, value, None if dtype is None else checked_type(dtype))

    def indices(self, values: Any, type_attribute: str = "out_type") -> Tensor:
        """A constant of the integer type that an attribute names."""
        return self.constant(np.asarray(values, np.int64), self.get(type_attribute, ElementType.S32))

    def zeros(self, dtype: ElementType, shape: Sequence[int]) -> Tensor:
        return self.constant(0, dtype).broadcast_to(shape)

    def require(self, condition: Tensor, message: str) -> None:
        """Make the call fail, as TensorFlow would, unless every element of `condition` is true."""
        if self.guard:
            condition |= ~condition.wrap(self.guard)
        self.build.require(condition.instruction, f"{self}: {message}")

    def require_indices(self, indices: Tensor, limit: int | Tensor, what: str = "an index") -> None:
        wide = indices.astype(ElementType.S64 if indices.dtype.bits > 32 else ElementType.S32)
        if isinstance(limit, Tensor):
            self.require((wide >= 0) & (wide < limit.astype(wide.dtype)), f"{what} is out of range")
        else:
            self.require((wide >= 0) & (wide < limit), f"{what} is not in [0, {limit})")

    def wrap(self, value: Any) -> Any:
        """A tracer's value as rules take it."""
        return Tensor(self.build, value) if isinstance(value, Instruction) else value

    def unwrap(self, outputs: Any) -> list[Any]:
        """What a rule gave, as a list of the tracer's values."""
        outputs = outputs if isinstance(outputs, list) else [outputs]
        tensors = [self.constant(each) if isinstance(each, np.ndarray | np.generic) else each for each in outputs]
        return [each.instruction if isinstance(each, Tensor) else each for each in tensors]

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op})"
