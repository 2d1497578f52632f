"""What an instruction does: an opcode with its attributes.

Each kind of operation is one frozen dataclass. Its fields know their key in HLO text and their field in the
protobuf, and its `infer` gives the result's shape, so the class drives parser, printer, builder and verifier.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from pyxla.ir.shape import Shape

if TYPE_CHECKING:
    from pyxla.ir.instruction import Computation

Ints = tuple[int, ...]
Shapes = Sequence[Shape]

OPS: dict[str, type[Op]] = {}
"""The class of each opcode."""


def attribute(text: str, proto: str | None = None, default: Any = MISSING) -> Any:
    """A field of an `Op`, spelled `text=...` in HLO text and stored in the field `proto` (by default, `text` too)."""
    return dataclasses.field(default=default, metadata={"text": text, "proto": proto or text})


@dataclass_transform(frozen_default=True)
class Op:
    """The base of all operations. A subclass names its opcode, and how many operands it takes or takes `at_least`."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    opcode: ClassVar[str]
    arity: ClassVar[int | None] = None
    at_least: ClassVar[int] = 0
    has_effect: ClassVar[bool] = False  # it must run, once and in program order, even if nothing uses its result
    _callee_fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(
        cls, opcode: str = "", arity: int | None = None, at_least: int = 0, kw_only: bool = False
    ) -> None:
        # Writing the other methods for each class would take a good part of the time that importing pyxla does.
        if cls.__annotations__ or not dataclasses.is_dataclass(cls):
            dataclass(frozen=True, eq=False, repr=False, kw_only=kw_only)(cls)
        # Annotations are still text here, so a field holds callees if its type's text names Computation.
        own = (name for name, kind in cls.__annotations__.items() if "Computation" in str(kind))
        cls._callee_fields = (*cls._callee_fields, *own)
        if opcode:
            cls.opcode, cls.arity, cls.at_least = opcode, arity, at_least
            OPS[opcode] = cls

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash((type(self), *self.__dict__.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.__dict__.items())})"

    @property
    def callees(self) -> tuple[Computation, ...]:
        found: tuple[Computation, ...] = ()
        for name in self._callee_fields:
            value = getattr(self, name)
            if value is not None:
                found += value if isinstance(value, tuple) else (value,)
        return found

    def map_callees(self, change: Callable[[Computation], Computation]) -> Self:
        changed: dict[str, Any] = {}
        for name in self._callee_fields:
            if (old := getattr(self, name)) is not None:
                new = tuple(map(change, old)) if isinstance(old, tuple) else change(old)
                if new != old:
                    changed[name] = new
        return dataclasses.replace(self, **changed) if changed else self

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        """The result's shape, or a `VerifyError`. `declared` settles only what the operands leave open."""
        return declared


def classes_with(*traits: type[Op]) -> list[type[Op]]:
    """The operations that are, or have the trait of, one of these classes."""
    return [each for each in dict.fromkeys(OPS.values()) if issubclass(each, traits)]


def braces(values: Iterable[object]) -> str:
    return "{" + ",".join(map(str, values)) + "}"


def span(count: int, step: int) -> int:
    """How many places `count` elements span when they lie `step` apart: 3 elements, 2 apart, span 5."""
    return (count - 1) * step + 1 if count else 0


def one_or_tuple(shapes: Shapes) -> Shape:
    """How a variadic operation returns its results."""
    return shapes[0] if len(shapes) == 1 else Shape.tuple(shapes)
