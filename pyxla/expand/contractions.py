"""Dots and convolutions whose operands and result differ in element type."""

from __future__ import annotations

from pyxla.ir import Builder, ElementType, Instruction


def expand_mixed_contraction(build: Builder, instruction: Instruction) -> Instruction | None:
    """The rule: compute in the most capable of the three types, and convert to and from it."""
    declared = instruction.shape.element_type
    kinds = [declared, *(each.shape.element_type for each in instruction.operands)]
    if len(set(kinds)) == 1 and declared is not ElementType.PRED:
        return None
    kind = max(kinds, key=lambda each: (each.is_complex, each.is_float, each.is_integer, each.bits))
    if kind is ElementType.PRED:
        kind = ElementType.S64  # counts the true products, where an "or" is asked for
    elif kind.is_float and kind.bits < 32:
        kind = ElementType.F32  # no narrow float holds the values of all the others
    operands = [build.convert(each, kind) for each in instruction.operands]
    result = build.emit(instruction.op, *operands, shape=instruction.shape.with_type(kind), name=instruction.name)
    return build.convert(result, declared)
