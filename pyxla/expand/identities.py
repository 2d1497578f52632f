"""Instructions that compute nothing, once there are no layouts and only one process."""

from __future__ import annotations

from pyxla.expand.flatten_tuples import leaves, nest
from pyxla.ir import Builder, ElementType, Instruction, ops


def first_operand(build: Builder, instruction: Instruction) -> Instruction:
    """The rule for copies and dependencies. The memory plan puts back the copies that it needs."""
    return instruction.operands[0]


def drop_scalar_movement(build: Builder, instruction: Instruction) -> Instruction | None:
    """The rule for moving a scalar to a scalar, which would make a reducer look more than elementwise."""
    operand = instruction.operands[0]
    return None if instruction.shape.dimensions or operand.shape.dimensions else operand


def expand_dimension_size(build: Builder, instruction: Instruction) -> Instruction:
    """The rule for get-dimension-size: every size is static."""
    assert isinstance(instruction.op, ops.GetDimensionSize)
    return build.constant(instruction.operands[0].shape.dimensions[instruction.op.dimension], ElementType.S32)


def expand_for_one_process(build: Builder, instruction: Instruction) -> Instruction:
    """The rule for collectives and process numbers, where process 0 is the only one."""
    op = instruction.op
    if not isinstance(op, ops.Collective):
        return build.constant(0, ElementType.U32)
    arrays = [leaf for each in instruction.operands for leaf in leaves(build, each)]
    if isinstance(op, ops.CollectivePermute) and not op.pairs:
        arrays = [build.full_like(each, 0) for each in arrays]
    return nest(build, arrays, instruction.shape)
