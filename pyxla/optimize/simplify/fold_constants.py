"""Constant folding, where it is cheap and makes nothing larger: `add(iota, broadcast(1))` becomes `constant({1, 2})`.

The interpreter does the arithmetic. A reader that needs a value while it still builds the module, such as a shape, and
so cannot wait for this pass, asks `Tracer.value_of`, which uses the interpreter too.
"""

from __future__ import annotations

import numpy as np

from pyxla.analysis.patterns import SMALL_CONSTANT, op_key, uniform_value
from pyxla.interpreter import evaluate_instruction
from pyxla.ir import Builder, Instruction, Literal, Rule, ops

_LARGEST = 1 << 16  # elements


def folding_rule() -> Rule:
    """The copies of a function, or of a loop's step, fold alike, so it remembers each result."""
    folded: dict[object, ops.Constant | None] = {}

    def fold(build: Builder, instruction: Instruction) -> Instruction | None:
        op, operands = instruction.op, instruction.operands
        if isinstance(op, ops.Constant):
            return _as_broadcast(build, instruction, op)
        if not all(map(_constant, operands)) or not isinstance(op, ops.Fusible):
            return None
        key = op, instruction.shape, *[(op_key(_constant(each) or each), each.shape) for each in operands]
        if key not in folded:
            folded[key] = _fold(instruction)
        return build.emit(constant) if (constant := folded[key]) else None

    return fold


def _fold(instruction: Instruction) -> ops.Constant | None:
    op, shape = instruction.op, instruction.shape
    if isinstance(op, ops.Reducing | ops.Update):
        return None
    largest = max((each.shape.size for each in instruction.operands if isinstance(each.op, ops.Constant)), default=0)
    if shape.size > min(max(largest, SMALL_CONSTANT), _LARGEST) or uniform_value(instruction) is not None:
        return None
    is_wider = isinstance(op, ops.Convert) and shape.byte_size > instruction.operands[0].shape.byte_size
    if is_wider and shape.size > SMALL_CONSTANT:  # quantized weights stay small
        return None
    return ops.Constant(Literal.of(evaluate_instruction(instruction, [*map(known_value, instruction.operands)])))


def known_value(instruction: Instruction) -> np.ndarray | None:
    """The value of a constant, or of a scalar constant's broadcast."""
    if isinstance(instruction.op, ops.Constant) and instruction.op.literal:
        return instruction.op.literal.view()
    value = uniform_value(instruction)
    return None if value is None else np.broadcast_to(value, instruction.shape.dimensions)


def _constant(instruction: Instruction) -> Instruction | None:
    """The one that its `known_value` comes from."""
    if isinstance(instruction.op, ops.Broadcast) and not instruction.operands[0].shape.dimensions:
        instruction = instruction.operands[0]
    return instruction if isinstance(instruction.op, ops.Constant) and instruction.op.literal else None


def _as_broadcast(build: Builder, instruction: Instruction, op: ops.Constant) -> Instruction | None:
    """An array of equal elements needs no storage."""
    if op.literal is None or not instruction.shape.dimensions or not instruction.shape.size:
        return None
    flat = op.literal.view().reshape(-1)
    first = flat[:1].tobytes()
    if flat[-1:].tobytes() != first or flat.tobytes() != first * flat.size:
        return None
    return build.full_like(instruction, build.constant(flat[0]))
