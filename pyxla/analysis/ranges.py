"""The least and greatest value of integers, and the comparisons that those decide.

An index of the loop IR carries its own bounds, since it is a sum over loop variables and not an instruction.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyxla.ir import ElementType, Instruction, ops
from pyxla.ir.element_type import integer_range


class Interval(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    @staticmethod
    def around(*values: int) -> Interval:
        return Interval(min(values), max(values))


_WHOLE = {dtype: Interval(*integer_range(dtype)) for dtype in ElementType if dtype.is_integer}
_BIT = Interval(0, 1)


class Ranges:
    """Is shown instructions in order and remembers each one's interval, and so never has to look far."""

    def __init__(self) -> None:
        self._known: dict[Instruction, Interval] = {}

    def __getitem__(self, instruction: Instruction) -> Interval:
        return self._known.get(instruction) or _WHOLE.get(instruction.shape.element_type, _BIT)

    def add(self, instruction: Instruction, operands: Sequence[Interval]) -> None:
        found, possible = _range(instruction, operands), self[instruction]
        if found and possible.low <= found.low and found.high <= possible.high:  # or else it may wrap around
            self._known[instruction] = found


def outcome(direction: str, x: Interval, y: Interval) -> bool | None:
    """Of a comparison, if it is the same for all values in the ranges."""
    possible = {"LT": x.low < y.high, "EQ": x.low <= y.high and y.low <= x.high, "GT": x.high > y.low}
    holds_for = {"LE": ("LT", "EQ"), "GE": ("GT", "EQ"), "NE": ("LT", "GT")}.get(direction, (direction,))
    outcomes = {order in holds_for for order, can_be in possible.items() if can_be}
    return outcomes.pop() if len(outcomes) == 1 else None


def _range(instruction: Instruction, operands: Sequence[Interval]) -> Interval | None:
    """As if integers did not wrap."""
    if instruction.shape.element_type is ElementType.PRED:
        return None
    match instruction.op:
        case ops.Elementwise(function) if len(operands) == 2:
            return _of_function(function, operands[0], operands[1], instruction.shape.element_type.bits)
        case ops.View() | ops.Gather() | ops.Convert():
            return operands[0]
        case ops.Constant(literal) if literal is not None and instruction.shape.element_type.bits >= 8:
            view = literal.view()
            return Interval.around(*view.reshape(-1).tolist() if view.size < 64 else map(int, (view.min(), view.max())))
        case ops.Iota(dimension):
            return Interval(0, instruction.shape.dimensions[dimension] - 1)
        case ops.Select():
            return Interval.around(*operands[1], *operands[2])
        case ops.Concatenate() | ops.Pad():
            return Interval.around(*(end for each in operands for end in each))
    return None


def _of_function(function: str, x: Interval, y: Interval, bits: int) -> Interval | None:
    match function:
        case "add":
            return Interval(x.low + y.low, x.high + y.high)
        case "subtract":
            return Interval(x.low - y.high, x.high - y.low)
        case "multiply":
            return Interval.around(*(a * b for a in x for b in y))
        case "maximum":
            return Interval(max(x.low, y.low), max(x.high, y.high))
        case "minimum":
            return Interval(min(x.low, y.low), min(x.high, y.high))
        case "and" if x.low >= 0 or y.low >= 0:
            return Interval(0, min(each.high for each in (x, y) if each.low >= 0))
        case "remainder" if y.low > 0:
            return Interval(0 if x.low >= 0 else 1 - y.high, y.high - 1)
        case "divide" if x.low >= 0 and y.low > 0:
            return Interval(x.low // y.high, x.high // y.low)
        case "shift-right-logical" if x.low >= 0 and y.low >= 0 and y.high < bits:
            return Interval(x.low >> y.high, x.high >> y.low)
    return None
