"""What a rule sees of the operation that it translates, and the table of rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.formats.stablehlo.attributes import Attributes
from pyxla.formats.stablehlo.constants import Dense
from pyxla.formats.stablehlo.syntax import Operation, Region
from pyxla.ir import Builder, Instruction, Op, Shape, ops
from pyxla.ir.limits import MAX_RANK
from pyxla.ir.op import Ints, one_or_tuple

if TYPE_CHECKING:
    from pyxla.formats.stablehlo.scope import Scope

T = TypeVar("T")
Results = Instruction | Sequence[Instruction]
Rule = Callable[["Site"], Results]

RULES: dict[str, Rule] = {}
"""How each operation becomes instructions, by its full name."""

_KINDS = {int: "an integer", float: "a number", bool: "true or false", str: "a name", list: "a list"}


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule. A name without a dialect is StableHLO's."""

    def register(function: Rule) -> Rule:
        RULES.update({name if "." in name else f"stablehlo.{name}": function for name in names})
        return function

    return register


@dataclass
class Fields:
    """Attributes, each checked as it is taken. What is never taken stays in `unread`."""

    unread: Attributes

    def take(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = self.unread.pop(key, default)
        if value is None:
            raise VerifyError(f"the attribute {key} is missing")
        if not isinstance(value, kind):
            raise VerifyError(f"the attribute {key} must be {_KINDS.get(kind, 'a ' + kind.__name__.lower())}")
        return value

    def integer(self, key: str, default: int | None = None) -> int:
        return _integers(key, [self.take(key, int, default)])[0]

    def flag(self, key: str, default: bool = False) -> bool:
        return self.take(key, bool, default)

    def ints(self, key: str, default: Sequence[int] | None = None) -> Ints:
        return _integers(key, self._list(key, default))

    def rows(self, key: str, default: Sequence[Ints] | None = None) -> tuple[Ints, ...]:
        return tuple(_integers(key, row) for row in self._list(key, default))

    def _list(self, key: str, default: Sequence[Any] | None) -> list[Any]:
        dense = self.unread.get(key)
        if isinstance(dense, Dense) and dense.values is not None:
            self.unread[key] = dense.to_list()
        return self.take(key, list, None if default is None else list(default))


def _integers(key: str, values: Any) -> Ints:
    if not isinstance(values, list | tuple) or not all(isinstance(x, int) and abs(x) < 2**63 for x in values):
        raise VerifyError(f"the attribute {key} must hold 64-bit integers")
    return tuple(map(int, values))


@dataclass
class Site(Fields):
    """One operation, with its operands already translated."""

    scope: Scope
    operation: Operation
    operands: list[Instruction]

    @property
    def build(self) -> Builder:
        return self.scope.build

    @property
    def shape(self) -> Shape:
        """The declared result; several make a tuple."""
        return one_or_tuple(self.operation.result_types)

    def arrays(self, count: int) -> list[Instruction]:
        """The operands, which must be so many arrays."""
        if len(self.operands) != count or not all(each.shape.is_array for each in self.operands):
            raise VerifyError(f"it takes {count} array(s), not {Shape.tuple(each.shape for each in self.operands)}")
        return self.operands

    def regions(self, count: int) -> list[Region]:
        if len(self.operation.regions) != count:
            raise VerifyError(f"it takes {count} region(s), not {len(self.operation.regions)}")
        return self.operation.regions

    def emit(self, op: Op, operands: Sequence[Instruction] | None = None) -> list[Instruction]:
        """The results of one instruction that does the whole operation, by default on the same operands."""
        result = self.build.emit(op, *(self.operands if operands is None else operands), shape=self.shape)
        return [result] if len(self.operation.result_types) == 1 else self.build.unpack(result)


def one_each(**lists: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Lists that have an entry for each dimension, zipped."""
    if len({len(each) for each in lists.values()}) > 1:
        raise VerifyError(f"{', '.join(lists)} must be equally long")
    return list(zip(*lists.values(), strict=True))


def from_the_front(dimension: int, x: Instruction) -> int:
    """A negative dimension counts from the end."""
    return dimension + x.shape.rank if dimension < 0 else dimension


def constant_list(operand: Instruction) -> list[int] | None:
    """The elements of an operand that holds sizes, if the text fixes them."""
    if not operand.shape.element_type.is_integer or operand.shape.size > 2 * MAX_RANK:
        return None
    found: list[int] = []
    is_joined = isinstance(operand.op, ops.Concatenate) and operand.shape.rank == 1
    for part in operand.operands if is_joined else [operand]:
        source = part.operands[0] if isinstance(part.op, ops.Broadcast | ops.Reshape) else part
        if not isinstance(source.op, ops.Constant) or source.op.literal is None:
            return None
        values = [int(each) for each in source.op.literal.view().flat]
        if len(values) not in (1, part.shape.size):
            return None
        found += values * part.shape.size if len(values) == 1 else values
    return found


def constant_ints(operand: Instruction, what: str) -> Ints:
    values = constant_list(operand)
    if values is None:
        raise UnsupportedError(f"pyxla needs static shapes, so {what} must be a constant")
    return tuple(values)
