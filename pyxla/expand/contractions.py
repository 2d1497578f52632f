"""Dots and convolutions whose operands and result differ in element type.

f64 dot(f32 x, s32 y)     =>     f64 dot(f64 convert(x), f64 convert(y))
"""

from __future__ import annotations

from pyxla.ir import Builder, ElementType, Instruction


def expand_mixed_contraction(build: Builder, instruction: Instruction) -> Instruction | None:
    """The rule: compute in the most capable of the three types, and convert to and from it."""
    declared = instruction.shape.element_type
    dtypes = [declared, *(each.shape.element_type for each in instruction.operands)]
    if len(set(dtypes)) == 1 and declared is not ElementType.PRED:
        return None
    dtype = max(dtypes, key=lambda each: (each.is_complex, each.is_float, each.is_integer, each.bits))
    if dtype is ElementType.PRED:
        dtype = ElementType.S64  # counts the true products, where an "or" is asked for
    elif dtype.is_float and dtype.bits < 32:
        dtype = ElementType.F32  # no narrow float holds the values of all the others
    operands = [build.convert(each, dtype) for each in instruction.operands]
    result = build.emit(instruction.op, *operands, shape=instruction.shape.with_type(dtype), name=instruction.name)
    return build.convert(result, declared)
