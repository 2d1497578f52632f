"""What an instruction does: an opcode with its attributes.

Each kind of operation is one frozen dataclass. Its fields know their key in HLO text and their field in the
protobuf, and its `infer` gives the result's shape, so the class drives parser, printer, builder and verifier.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from pyxla.errors import VerifyError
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
    """The base of all operations. A subclass names its opcode and, unless any number will do, its operand count."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _opcode: ClassVar[str] = ""
    _arity: ClassVar[int | None] = None
    _callee_fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, opcode: str = "", arity: int | None = None, kw_only: bool = False) -> None:
        # Writing the other methods for each class would take a good part of the time that importing pyxla does.
        if cls.__annotations__ or not dataclasses.is_dataclass(cls):
            dataclass(frozen=True, eq=False, repr=False, kw_only=kw_only)(cls)
        cls._opcode, cls._arity = opcode, arity
        # Annotations are still text here, so a field holds callees if its type's text names Computation.
        own = (name for name, kind in cls.__annotations__.items() if "Computation" in str(kind))
        cls._callee_fields = (*cls._callee_fields, *own)
        if opcode:
            OPS[opcode] = cls

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash((type(self), *self.__dict__.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.__dict__.items())})"

    @property
    def opcode(self) -> str:
        return self._opcode

    @property
    def arity(self) -> int | None:
        return self._arity

    @property
    def has_effect(self) -> bool:
        """Whether it must run, once and in program order, even if nothing uses its result."""
        return False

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


def require_arrays(shapes: Iterable[Shape]) -> None:
    for shape in shapes:
        if not shape.is_array:
            raise VerifyError(f"expected an array, found the shape {shape}")


def require_compatible(what: str, found: Shape, expected: Shape) -> None:
    if not found.compatible(expected):
        raise VerifyError(f"{what} has the shape {found}, but must have {expected}")


def require_same_dimensions(shapes: Shapes) -> None:
    require_arrays(shapes)
    for shape in shapes[1:]:
        if shape.dimensions != shapes[0].dimensions:
            raise VerifyError(f"the operands' shapes {shapes[0]} and {shape} must have the same dimensions")


def require_axes(key: str, axes: Sequence[int], shape: Shape) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < shape.rank for axis in axes):
        raise VerifyError(f"{key}={braces(axes)} must name different dimensions of {shape}")


def require_one_each(key: str, values: Sequence[object], shape: Shape) -> None:
    if len(values) != shape.rank:
        raise VerifyError(f"{key} has {len(values)} entries, but {shape} has {shape.rank} dimensions")


def require_call(callee: Computation, arguments: Shapes, result: Shape | None = None) -> Shape:
    """Check a call of `callee`, and give what it returns."""
    if len(callee.parameters) != len(arguments):
        raise VerifyError(f"%{callee.name} has {len(callee.parameters)} parameters, but is given {len(arguments)}")
    for number, (parameter, argument) in enumerate(zip(callee.parameters, arguments, strict=True)):
        require_compatible(f"parameter {number} of %{callee.name}", parameter.shape, argument)
    if result is not None:
        require_compatible(f"the result of %{callee.name}", callee.root.shape, result)
    return callee.root.shape


def span(count: int, step: int) -> int:
    """How many places `count` elements span when they lie `step` apart: 3 elements, 2 apart, span 5."""
    return (count - 1) * step + 1 if count else 0


def one_or_tuple(shapes: Shapes) -> Shape:
    """How a variadic operation returns its results."""
    return shapes[0] if len(shapes) == 1 else Shape.tuple(shapes)
