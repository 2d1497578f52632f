"""What a rule is told about its node, and the table of rules."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pyxla import ElementType, ParseError, UnsupportedError
from pyxla.plugin import Instruction, Tracer
from pyxla_onnx.tensors import element_type
from pyxla_tensors.tensor import Tensor

Rule = Callable[..., Any]
"""Takes a `Site` and the node's inputs, with None for one that is left out, and gives a value or a list of them."""

RULES: dict[str, Rule] = {}

NEWEST_OPSET = 29
"""The rules know the operators up to this opset. One that has changed since is not given to them."""

_MOST_SPELLED_OUT = 1 << 14
_Function = TypeVar("_Function", bound=Rule)
_Choice = TypeVar("_Choice")
_REQUIRED: Any = object()


def spelled_out(count: int, what: str) -> int:
    """A count of things that each take instructions of their own, unless there are too many."""
    if count > _MOST_SPELLED_OUT:
        raise UnsupportedError(f"{count:,} {what} are too many; the most is {_MOST_SPELLED_OUT:,}")
    return count


def rule(ops: str) -> Callable[[_Function], _Function]:
    """Register the meaning of the operators named in `ops`."""

    def register(function: _Function) -> _Function:
        RULES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


@dataclass(frozen=True)
class TensorList:
    """One of ONNX's sequences. Its length is known while loading, so a loop that changes it is unrolled."""

    items: tuple[Instruction, ...]

    def __repr__(self) -> str:
        return f"a sequence of {len(self.items)} tensor(s)"


Value = Tensor | TensorList | None
"""None is an input that is left out, or an empty optional."""


@dataclass(frozen=True)
class Site:
    """One node as it is being lowered."""

    build: Tracer
    name: str
    op: str
    opset: int
    attributes: Mapping[str, Any]  # with the defaults of its schema
    output_count: int

    def get(self, attribute: str, default: Any = _REQUIRED) -> Any:
        value = self.attributes.get(attribute, default)
        if value is _REQUIRED:
            raise ParseError(f"the attribute {attribute!r} is missing")
        return value

    def number(self, attribute: str, default: float = _REQUIRED) -> float:
        return float(self.get(attribute, default))

    def ints(self, given: Tensor | None, attribute: str) -> list[int] | None:
        """The numbers in an input that older opsets have as an attribute; None if there is neither."""
        if given is not None:
            return given.ints()
        return list(self.attributes[attribute]) if attribute in self.attributes else None

    def choose(self, attribute: str, choices: Mapping[str, _Choice], default: Any = _REQUIRED) -> _Choice:
        """The choice that an attribute names."""
        if (name := self.get(attribute, default)) not in choices:
            raise UnsupportedError(f"{attribute} is {name!r}, but must be one of {', '.join(choices)}")
        return choices[name]

    def option(self, attribute: str, names: str, default: Any = _REQUIRED) -> str:
        """An attribute that must be one of the words in `names`."""
        return self.choose(attribute, {name: name for name in names.split()}, default)

    def dtype(self, attribute: str, default: ElementType = ElementType.F32) -> ElementType:
        """The element type that an attribute names, unless it is absent or zero."""
        return element_type(number) if (number := self.get(attribute, 0)) else default

    def constant(self, value: Any, dtype: ElementType | None = None) -> Tensor:
        return Tensor.constant(self.build, value, dtype)

    def require(self, condition: Tensor, message: str) -> None:
        """Make the call fail unless every element of `condition` is true."""
        self.build.require(condition.instruction, f"node {self.name!r} ({self.op}): {message}")

    def wrap(self, values: Sequence[Any]) -> list[Any]:
        """A tracer's values as rules take them."""
        return [Tensor(self.build, each) if isinstance(each, Instruction) else each for each in values]

    @staticmethod
    def unwrap(values: Sequence[Any]) -> list[Any]:
        return [each.instruction if isinstance(each, Tensor) else each for each in values]
