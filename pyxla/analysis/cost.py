"""About how many instructions HLO takes to run, before there are loops to count. `Machine.cost` prices functions."""

from __future__ import annotations

import math

from pyxla.analysis.patterns import is_reduction, term_count
from pyxla.ir import Computation, Instruction, ops
from pyxla.ir.ops.control import ALLOCATE_BUFFER

_ROUTINE_PASSES = 40  # over its data


def instruction_count(function: Computation) -> float:
    """Of a fusion that is one loop nest, on scalars. Even one that only moves elements has to store them."""
    return max(sum(own_count(each, 0) for each in function.instructions), own_count(function.root, 0, stores=True))


def own_count(instruction: Instruction, vector_bytes: int, stores: bool = False) -> float:
    """Of one instruction without its callees. A row that does not fill a vector counts as if they were half as wide."""
    shape = instruction.shape
    while shape.elements:
        shape = shape.elements[0]
    if (not stores and isinstance(instruction.op, (ops.Storage, ops.View))) or not shape.is_array:
        return 0

    def vectors(elements: int) -> int:
        size = elements * shape.element_type.byte_width
        step = vector_bytes if size >= vector_bytes else vector_bytes / 2
        return math.ceil(size / step) if step else elements

    if isinstance(instruction.op, ops.Pointwise):
        return vectors(shape.size) if stores or not isinstance(instruction.op, ops.ReducePrecision) else 0
    if is_reduction(instruction):
        row, terms = (shape.dimensions or (1,))[-1], term_count(instruction)
        along_rows = shape.size / max(row, 1) * vectors(row) * terms
        return min(along_rows, shape.size * (vectors(terms) + 4))  # along the terms, and then the lanes are combined
    match instruction.op:
        case ops.CustomCall(target) if target != ALLOCATE_BUFFER:
            return _ROUTINE_PASSES * vectors(shape.size)
        case ops.Gather(slice_sizes=sizes):
            return shape.size / max(math.prod(sizes), 1) * (vectors(math.prod(sizes)) + bool(vector_bytes))
        case ops.Update():
            return 2 + vectors(instruction.operands[-1 if isinstance(instruction.op, ops.Scatter) else 1].shape.size)
    return vectors(shape.size) * term_count(instruction) if stores or isinstance(instruction.op, ops.Reducing) else 0
