"""Constant folding, where it is cheap and makes nothing larger: `add(iota, broadcast(1))` becomes `constant({1, 2})`.

The interpreter does the arithmetic. A reader that needs a value while it still builds the module, such as a shape, and
so cannot wait for this pass, asks `Tracer.value_of`, which uses the interpreter too.
"""

from __future__ import annotations

import numpy as np

from pyxla.analysis.patterns import SMALL_CONSTANT, uniform_value
from pyxla.interpreter import evaluate_instruction
from pyxla.ir import Builder, Instruction, ops

_LARGEST = 1 << 16  # elements


def fold_constant(build: Builder, instruction: Instruction) -> Instruction | None:
    op, shape = instruction.op, instruction.shape
    if isinstance(op, ops.Constant):
        return _as_broadcast(build, instruction, op)
    if not isinstance(op, ops.Fusible) or isinstance(op, ops.Reducing | ops.Update):
        return None
    if not all(map(_is_known, instruction.operands)):
        return None
    largest = max((each.shape.size for each in instruction.operands if isinstance(each.op, ops.Constant)), default=0)
    if shape.size > min(max(largest, SMALL_CONSTANT), _LARGEST) or uniform_value(instruction) is not None:
        return None
    is_wider = isinstance(op, ops.Convert) and shape.byte_size > instruction.operands[0].shape.byte_size
    if is_wider and shape.size > SMALL_CONSTANT:  # quantized weights stay small
        return None
    return build.constant(evaluate_instruction(instruction, [known_value(each) for each in instruction.operands]))


def known_value(instruction: Instruction) -> np.ndarray | None:
    """The value of a constant, or of a scalar constant's broadcast."""
    if isinstance(instruction.op, ops.Constant) and instruction.op.literal:
        return instruction.op.literal.view()
    value = uniform_value(instruction)
    return None if value is None else np.broadcast_to(value, instruction.shape.dimensions)


def _is_known(instruction: Instruction) -> bool:
    """Whether it has a `known_value`, without the cost of making that."""
    if isinstance(instruction.op, ops.Broadcast) and not instruction.operands[0].shape.dimensions:
        instruction = instruction.operands[0]
    return isinstance(instruction.op, ops.Constant) and instruction.op.literal is not None


def _as_broadcast(build: Builder, instruction: Instruction, op: ops.Constant) -> Instruction | None:
    """An array of equal elements needs no storage."""
    if op.literal is None or not instruction.shape.dimensions or not instruction.shape.size:
        return None
    flat = op.literal.view().reshape(-1)
    first = flat[:1].tobytes()
    if flat[-1:].tobytes() != first or flat.tobytes() != first * flat.size:
        return None
    return build.full_like(instruction, build.constant(flat[0]))
