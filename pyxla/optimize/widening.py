"""Widens a contraction's narrow operand beforehand where that is cheaper than widening it each time it is read.

    f32 dot(bf16[2048,1024] w, bf16[1024] x)     =>     f32 dot(bf16[2048,1024] w, f32[1024] convert(x))

That goes for an operand that stays in the L1 cache, and for a convolution's image, whose windows overlap. Operands stay
narrow where a microkernel will multiply them with the machine's dot-product instructions.
"""

from __future__ import annotations

import math

from pyxla.expand.narrow_formats import decode
from pyxla.formulas.term import Term
from pyxla.ir import Builder, ElementType, Instruction, Module, ops
from pyxla.ir.rewrite import rewrite_where
from pyxla.machine import Machine
from pyxla.optimize.packed_weights import terms_in_a_word

_FEWEST_ROWS = _FEWEST_COLUMNS = 4  # of a tile


def widen_reread_operands(module: Module, machine: Machine) -> Module:
    def rule(build: Builder, contraction: Instruction) -> Instruction | None:
        if not isinstance(contraction.op, ops.Contraction) or _is_faster_narrow(contraction, machine):
            return None
        accumulator, operands = contraction.shape.element_type, list(contraction.operands)
        for number, each in enumerate(operands):
            is_image = number == 0 and _shares_windows(contraction)
            is_worth_it = is_image or each.shape.size * accumulator.byte_width <= machine.l1_bytes
            if is_worth_it and each.shape.element_type is not accumulator:
                operands[number] = widened(build, each, accumulator)
        return None if (*operands,) == contraction.operands else build.keep(contraction.with_operands((*operands,)))

    # A scalar load widens at no cost.
    return rewrite_where(module, ops.Contraction, rule) if machine.vector_bytes else module


def _shares_windows(contraction: Instruction) -> bool:
    """A depthwise convolution of integers widens as it loads, which takes less time than reading a wide image."""
    op, shape = contraction.op, contraction.shape
    if not isinstance(op, ops.Convolution):
        return False
    return not (
        shape.element_type.is_integer and 1 < op.feature_group_count == shape.dimensions[op.dimensions.output_feature]
    )


def _is_faster_narrow(contraction: Instruction, machine: Machine) -> bool:
    if terms_in_a_word(contraction, machine) == 1:
        return False
    rows, columns = rows_and_columns(contraction)
    takes_any_rows = isinstance(contraction.op, ops.Convolution) or isinstance(contraction.operands[1].op, ops.Constant)
    return columns >= _FEWEST_COLUMNS and (rows >= _FEWEST_ROWS or takes_any_rows)


def rows_and_columns(contraction: Instruction) -> tuple[int, int]:
    """Of each of the matmuls that a batch or the groups of a convolution stand for."""
    op, sizes, rhs = contraction.op, contraction.shape.dimensions, contraction.operands[1]
    if isinstance(op, ops.Convolution):
        features = sizes[op.dimensions.output_feature]
        return math.prod(sizes) // max(features, 1), features // op.feature_group_count
    assert isinstance(op, ops.Dot)
    columns = math.prod(rhs.shape.dimensions[d] for d in op.rhs_free(rhs.shape.rank))
    return math.prod(sizes[len(op.lhs_batch) :]) // max(columns, 1), columns


def widened(build: Builder, x: Instruction, accumulator: ElementType) -> Instruction:
    if x.shape.element_type is not ElementType.BF16:
        return build.convert(x, accumulator)
    return decode(Term(build, x).bitcast(ElementType.U16), ElementType.BF16).instruction
