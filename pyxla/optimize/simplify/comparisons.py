"""Drops the tests and clamps that the ranges of integers decide, such as JAX's own around every index.

j = clamp(0, i, 9)                      j = clamp(0, i, 9)
k = select(j < 0, j + 10, j)     =>     k = j
"""

from __future__ import annotations

from pyxla.analysis.ranges import Ranges, outcome
from pyxla.ir import Builder, ElementType, Instruction, Rule, ops


def comparison_rule() -> Rule:
    ranges = Ranges()

    def rule(build: Builder, instruction: Instruction) -> Instruction | None:
        if not _is_whole_numbers(instruction) or not all(map(_is_whole_numbers, instruction.operands)):
            return None
        match instruction.op, (operands := [ranges[each] for each in instruction.operands]):
            case ops.Compare(direction), [x, y] if (holds := outcome(direction, x, y)) is not None:
                return build.full_like(instruction, holds)
            case ops.Elementwise("maximum" | "minimum" as function), [x, y] if x.high <= y.low or y.high <= x.low:
                lesser, greater = instruction.operands if x.high <= y.low else instruction.operands[::-1]
                return greater if function == "maximum" else lesser
            case ops.Elementwise("shift-right-logical"), [x, y] if x.low >= 0 and x.high.bit_length() <= y.low:
                return build.full_like(instruction, 0)
        ranges.add(instruction, operands)
        return None

    return rule


def _is_whole_numbers(instruction: Instruction) -> bool:
    dtype = instruction.shape.element_type
    return (dtype.is_integer or dtype is ElementType.PRED) and 0 not in instruction.shape.dimensions
