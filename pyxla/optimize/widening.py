"""Widens a contraction's narrow operand beforehand where that is cheaper than widening it each time it is read.

    f32 dot(bf16[2048,1024] w, bf16[1024] x)     =>     f32 dot(bf16[2048,1024] w, f32[1024] convert(x))

That goes for an operand that stays in the L1 cache, and for a convolution's image, whose windows overlap.
"""

from __future__ import annotations

from pyxla.expand.narrow_formats import decode
from pyxla.formulas.term import Term
from pyxla.ir import Builder, ElementType, Instruction, Module, ops, rewrite
from pyxla.machine import Machine


def widen_reread_operands(module: Module, machine: Machine) -> Module:
    def rule(build: Builder, contraction: Instruction) -> Instruction | None:
        if not isinstance(contraction.op, ops.Contraction):
            return None
        accumulator, operands = contraction.shape.element_type, list(contraction.operands)
        for number, each in enumerate(operands):
            is_image = number == 0 and isinstance(contraction.op, ops.Convolution)
            is_worth_it = is_image or each.shape.size * accumulator.byte_width <= machine.l1_bytes
            if is_worth_it and each.shape.element_type is not accumulator:
                operands[number] = widened(build, each, accumulator)
        return None if (*operands,) == contraction.operands else build.keep(contraction.with_operands((*operands,)))

    return rewrite(module, rule) if machine.vector_bytes else module  # a scalar load widens at no cost


def widened(build: Builder, x: Instruction, accumulator: ElementType) -> Instruction:
    if x.shape.element_type is not ElementType.BF16:
        return build.convert(x, accumulator)
    return decode(Term(build, x).bitcast(ElementType.U16), ElementType.BF16).instruction
