"""Follows the least and greatest value of integers, and drops the tests and clamps that those decide.

JAX wraps a negative index, tests it against the bounds and clamps it, whatever it knows of it. In
`x[clip(i, 0, 9)]` only the user's own clip is needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyxla.ir import Builder, ElementType, Instruction, Rule, ops
from pyxla.ir.element_type import integer_range


class _Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    @staticmethod
    def around(*values: int) -> _Range:
        return _Range(min(values), max(values))


def range_rule() -> Rule:
    """A rule that remembers the range of each integer that it has seen, and so never has to look far."""
    known: dict[Instruction, _Range] = {}

    def range_of(instruction: Instruction) -> _Range:
        dtype = instruction.shape.element_type
        return known.get(instruction) or (_Range(*integer_range(dtype)) if dtype.is_integer else _Range(0, 1))

    def rule(build: Builder, instruction: Instruction) -> Instruction | None:
        if not all(map(_is_whole_numbers, (instruction, *instruction.operands))):
            return None
        operands = [range_of(each) for each in instruction.operands]
        if simpler := _decided(build, instruction, operands):
            return simpler
        found, possible = _range(instruction, operands), range_of(instruction)
        if found and possible.low <= found.low and found.high <= possible.high:  # or else it may wrap around
            known[instruction] = found
        return None

    return rule


def _is_whole_numbers(instruction: Instruction) -> bool:
    dtype = instruction.shape.element_type
    return (dtype.is_integer or dtype is ElementType.PRED) and instruction.shape.size > 0


def _decided(build: Builder, instruction: Instruction, ranges: Sequence[_Range]) -> Instruction | None:
    match instruction.op, ranges:
        case ops.Compare(direction), [x, y] if (outcome := _outcome(direction, x, y)) is not None:
            return build.full_like(instruction, outcome)
        case ops.Elementwise("maximum" | "minimum" as function), [x, y] if x.high <= y.low or y.high <= x.low:
            lesser, greater = instruction.operands if x.high <= y.low else instruction.operands[::-1]
            return greater if function == "maximum" else lesser
    return None


def _outcome(direction: str, x: _Range, y: _Range) -> bool | None:
    """Of a comparison, if it is the same for all values in the ranges."""
    possible = {"LT": x.low < y.high, "EQ": x.low <= y.high and y.low <= x.high, "GT": x.high > y.low}
    holds_for = {"LE": ("LT", "EQ"), "GE": ("GT", "EQ"), "NE": ("LT", "GT")}.get(direction, (direction,))
    outcomes = {order in holds_for for order, can_be in possible.items() if can_be}
    return outcomes.pop() if len(outcomes) == 1 else None


def _range(instruction: Instruction, operands: Sequence[_Range]) -> _Range | None:
    """As if integers did not wrap."""
    if instruction.shape.element_type is ElementType.PRED:
        return None
    match instruction.op:
        case ops.Constant(literal) if literal is not None and instruction.shape.element_type.bits >= 8:
            return _Range(int(literal.view().min()), int(literal.view().max()))
        case ops.Iota(dimension):
            return _Range(0, instruction.shape.dimensions[dimension] - 1)
        case ops.Select():
            return _Range.around(*operands[1], *operands[2])
        case ops.Concatenate() | ops.Pad():
            return _Range.around(*(end for each in operands for end in each))
        case ops.Elementwise(function) if len(operands) == 2:
            return _of_function(function, operands[0], operands[1], instruction.shape.element_type.bits)
    return operands[0] if isinstance(instruction.op, ops.View | ops.Gather | ops.Convert) else None


def _of_function(function: str, x: _Range, y: _Range, bits: int) -> _Range | None:
    match function:
        case "add":
            return _Range(x.low + y.low, x.high + y.high)
        case "subtract":
            return _Range(x.low - y.high, x.high - y.low)
        case "multiply":
            return _Range.around(*(a * b for a in x for b in y))
        case "maximum":
            return _Range(max(x.low, y.low), max(x.high, y.high))
        case "minimum":
            return _Range(min(x.low, y.low), min(x.high, y.high))
        case "and" if x.low >= 0 or y.low >= 0:
            return _Range(0, min(each.high for each in (x, y) if each.low >= 0))
        case "remainder" if y.low > 0:
            return _Range(0 if x.low >= 0 else 1 - y.high, y.high - 1)
        case "divide" if x.low >= 0 and y.low > 0:
            return _Range(x.low // y.high, x.high // y.low)
        case "shift-right-logical" if x.low >= 0 and y.low >= 0 and y.high < bits:
            return _Range(x.low >> y.high, x.high >> y.low)
    return None
