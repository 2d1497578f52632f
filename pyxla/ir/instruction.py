"""Instructions, and the computations that they form. Neither ever changes, and both compare by identity."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pyxla.ir.graphs import postorder
from pyxla.ir.op import Op
from pyxla.ir.shape import Shape
from pyxla.ir.traits import Storage


@dataclass(frozen=True, slots=True)
class Metadata:
    """Where an instruction came from. All of it is the user's text."""

    op_type: str = ""
    op_name: str = ""
    source_file: str = ""
    source_line: int = 0
    # The user's own instruction, once passes have begun to replace it. The memory report speaks of that one.
    origin: Instruction | None = field(default=None, compare=False, repr=False)
    caller: str = field(default="", compare=False, repr=False)  # the user's file and line, if the source is a library's

    @property
    def source(self) -> str | None:
        return f"{self.source_file}:{self.source_line}" if self.source_file else None


NO_METADATA = Metadata()


@dataclass(frozen=True, slots=True)
class Extra:
    """An attribute that pyxla carries without acting on it, as HLO text spells it.

    If it names computations, they are in `callees`, and the printer spells their present names.
    """

    key: str
    text: str
    callees: tuple[Computation, ...] = ()


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Instruction:
    """One step of a computation. Names are for people: they need not be unique."""

    op: Op
    operands: tuple[Instruction, ...]
    shape: Shape
    name: str
    metadata: Metadata
    line: int  # in the file that it was read from, or 0
    extras: tuple[Extra, ...]
    after: tuple[Instruction, ...]  # XLA's control predecessors

    def __init__(
        self: Any,
        op: Op,
        operands: tuple[Instruction, ...],
        shape: Shape,
        name: str = "",
        metadata: Metadata = NO_METADATA,
        line: int = 0,
        extras: tuple[Extra, ...] = (),
        after: tuple[Instruction, ...] = (),
    ) -> None:
        object.__setattr__(self, "__class__", _Draft)
        self.op, self.operands, self.shape = op, operands, shape
        self.name, self.metadata, self.line = name, metadata, line
        self.extras, self.after, self.__class__ = extras, after, Instruction

    @property
    def opcode(self) -> str:
        return self.op.opcode

    @property
    def callees(self) -> tuple[Computation, ...]:
        if self.extras:
            return self.op.callees + tuple(callee for extra in self.extras for callee in extra.callees)
        return self.op.callees if self.op._callee_fields else ()

    @property
    def has_effect(self) -> bool:
        op = self.op
        return op.has_effect or (bool(op._callee_fields) and any(callee.has_effect for callee in op.callees))

    @property
    def place(self) -> str:
        """How an error message names it."""
        places = [f"line {self.line}"] if self.line else []
        places += filter(None, [self.metadata.source])
        return f"%{self.name or self.opcode}" + (f" ({', '.join(places)})" if places else "")

    def with_operands(self, operands: tuple[Instruction, ...], op: Op | None = None) -> Instruction:
        """A copy that reads other operands, and has no control predecessors."""
        return Instruction(op or self.op, operands, self.shape, self.name, self.metadata, self.line, self.extras)

    def map_callees(self, change: Callable[[Computation], Computation]) -> Instruction:
        op = self.op.map_callees(change)
        extras = tuple(replace(e, callees=tuple(map(change, e.callees))) if e.callees else e for e in self.extras)
        return self if op is self.op and extras == self.extras else replace(self, op=op, extras=extras)

    def __repr__(self) -> str:
        return f"%{self.name} = {self.shape} {self.opcode}({', '.join('%' + each.name for each in self.operands)})"


class _Draft(Instruction):
    """An instruction while its fields are set. A frozen class's own constructor would take three times as long."""

    __slots__ = ()
    __setattr__, __delattr__ = object.__setattr__, object.__delattr__


@dataclass(frozen=True, eq=False, repr=False)
class Computation:
    """A function. `instructions` puts operands before their users, and effects in the order that they happen."""

    name: str
    instructions: tuple[Instruction, ...]
    root: Instruction
    extras: tuple[Extra, ...] = ()

    @cached_property
    def parameters(self) -> tuple[Instruction, ...]:
        numbered = {each.op.number: each for each in self.instructions if isinstance(each.op, Parameter)}
        return tuple(numbered[number] for number in sorted(numbered))

    @cached_property
    def users(self) -> dict[Instruction, list[Instruction]]:
        """Who reads each instruction: in order, and without repeats."""
        users: dict[Instruction, list[Instruction]] = {each: [] for each in self.instructions}
        for instruction in self.instructions:
            for operand in instruction.operands:
                found = users[operand]
                if not found or found[-1] is not instruction:
                    found.append(instruction)
        return users

    @cached_property
    def callees(self) -> tuple[Computation, ...]:
        callers = [each for each in self.instructions if each.op._callee_fields or each.extras]
        return tuple(dict.fromkeys([callee for each in callers for callee in each.callees]))

    @cached_property
    def has_effect(self) -> bool:
        return any(each.has_effect for each in self.instructions)

    def __repr__(self) -> str:
        return f"<computation %{self.name}: {len(self.instructions)} instructions>"


class Parameter(Storage, opcode="parameter", arity=0):
    """The computation's argument with this number."""

    number: int


def callees_first(roots: Iterable[Computation]) -> list[Computation]:
    """The computations that `roots` reach, each once and after all that it calls."""
    return postorder(roots, lambda each: each.callees)
