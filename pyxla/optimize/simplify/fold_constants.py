"""Constant folding, where it is cheap and makes nothing larger: `add(iota, broadcast(1))` becomes `constant({1, 2})`.

The interpreter does the arithmetic, here and for the two that cannot use this pass. A reader needs shapes and the like
while it still builds the module (`Tracer.value_of`). Export needs those of a loop's first step alone (`refusals.py`).
"""

from __future__ import annotations

import numpy as np

from pyxla.analysis.patterns import SMALL_CONSTANT, constant_behind, step_key
from pyxla.interpreter import evaluate_instruction
from pyxla.ir import Builder, Instruction, Literal, Rule, ops

_LARGEST, _LARGEST_TABLE = 1 << 16, 512  # elements


def folding_rule() -> Rule:
    """The copies of a function, or of a loop's step, fold alike, so it remembers each result."""
    folded: dict[object, ops.Constant] = {}

    def fold(build: Builder, instruction: Instruction) -> Instruction | None:
        op, operands = instruction.op, instruction.operands
        if isinstance(op, ops.Constant):
            return _as_broadcast(build, instruction, op)
        if not all(map(constant_behind, operands)) or not _may_fold(instruction):
            return None
        key = step_key(instruction), *[(step_key(each), *map(step_key, each.operands)) for each in operands]
        if key not in folded:
            folded[key] = ops.Constant(Literal.of(evaluate_instruction(instruction, [*map(known_value, operands)])))
        return build.emit(folded[key])

    return fold


def _may_fold(instruction: Instruction) -> bool:
    op, shape = instruction.op, instruction.shape
    if not isinstance(op, ops.Fusible) or isinstance(op, (ops.Reducing, ops.Update)) or constant_behind(instruction):
        return False
    sizes = [each.shape.size for each in instruction.operands if isinstance(each.op, ops.Constant)]
    largest = max(sizes, default=0)
    if isinstance(op, (ops.Concatenate, ops.Broadcast)) and largest > 1:  # tables are put together from such parts
        largest = max(largest, _LARGEST_TABLE)
    is_wider = isinstance(op, ops.Convert) and shape.byte_size > instruction.operands[0].shape.byte_size
    # Quantized weights stay narrow.
    return shape.size <= SMALL_CONSTANT or (shape.size <= min(largest, _LARGEST) and not is_wider)


def known_value(instruction: Instruction) -> np.ndarray | None:
    """The value of a constant, or of a scalar constant's broadcast."""
    if not (literal := constant_behind(instruction)):
        return None
    return np.broadcast_to(literal.view(), instruction.shape.dimensions) if instruction.operands else literal.view()


def _as_broadcast(build: Builder, instruction: Instruction, op: ops.Constant) -> Instruction | None:
    """An array of equal elements needs no storage."""
    if op.literal is None or not instruction.shape.dimensions or not instruction.shape.size:
        return None
    flat = op.literal.view().reshape(-1)
    first = flat[:1].tobytes()
    if flat[-1:].tobytes() != first or flat.tobytes() != first * flat.size:
        return None
    return build.full_like(instruction, build.constant(flat[0]))
