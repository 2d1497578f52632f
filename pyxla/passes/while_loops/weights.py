"""Lays out a matrix that a loop multiplies by, or takes columns of, in the order in which each step reads it.

The new layout is a transpose inside the loop, which `hoist_invariants` then moves in front of it.
"""

from __future__ import annotations

import math
from dataclasses import replace

from pyxla.ir import Builder, Computation, Instruction, ops
from pyxla.ir.rewrite import rewrite_computation

_PANEL_BYTES = (256, 192, 128)
_SHORT_ROW = 64  # a longer one is summed well enough along its length
_WORTH_PANELS_BYTES = 32 << 10
LARGEST_BYTES = 1 << 20
"""A larger matrix is not in cache from one step to the next anyway, and its copy would count."""


def arrange_weights(body: Computation, fixed: set[Instruction]) -> Computation:
    """`fixed` are the instructions of the body that are the same at every step."""
    readers = [each for each in body.instructions if isinstance(each.op, ops.Dot | ops.DynamicSlice)]
    if all(fixed.isdisjoint(each.operands) for each in readers):
        return body

    def rule(build: Builder, dot: Instruction) -> Instruction | None:
        op = dot.op
        if isinstance(op, ops.DynamicSlice) and dot.operands[0] in fixed:
            return _column_as_row(build, dot, op)
        if not isinstance(op, ops.Dot) or op.lhs_batch or sum(each in fixed for each in dot.operands) != 1:
            return None
        lhs, rhs = dot.operands
        if lhs in fixed:
            if op.rhs_free(rhs.shape.rank) or rhs.shape.size > _SHORT_ROW:
                return None
            lhs, rhs, op = rhs, lhs, ops.Dot(op.rhs_contracting, op.lhs_contracting)
        if (arranged := _arranged(build, rhs, op)) is None:
            return None
        contracting = tuple(range(1, 1 + len(op.rhs_contracting)))
        return build.reshape(
            build.emit(replace(op, rhs_contracting=contracting), lhs, arranged, shape=dot.shape), dot.shape.dimensions
        )

    return rewrite_computation(body, rule)


def _column_as_row(build: Builder, column: Instruction, op: ops.DynamicSlice) -> Instruction | None:
    table, *starts = column.operands
    if op.sizes[-1:] != (1,) or table.shape.dimensions[-1] == 1 or table.shape.byte_size > _WORTH_PANELS_BYTES:
        return None
    if column.shape.size < 4 or table.shape.rank != 2:
        return None
    row = build.dynamic_slice(build.transpose(table, (1, 0)), starts[::-1], op.sizes[::-1])
    return build.reshape(row, op.sizes)


def _arranged(build: Builder, matrix: Instruction, op: ops.Dot) -> Instruction | None:
    """As [panel, terms..., column]; None if it is as good as it is."""
    shape, free = matrix.shape, op.rhs_free(matrix.shape.rank)
    terms, columns = [shape.dimensions[d] for d in op.rhs_contracting], math.prod(shape.dimensions[d] for d in free)
    widths = [each // shape.element_type.byte_width for each in _PANEL_BYTES if shape.byte_size >= _WORTH_PANELS_BYTES]
    panel = next((each for each in widths if columns % each == 0), columns)
    is_transposed = bool(free) and free[-1] != shape.rank - 1
    is_narrow = panel == columns or shape.dimensions[-1] * shape.element_type.byte_width <= _PANEL_BYTES[0]
    if columns < 4 or shape.byte_size > LARGEST_BYTES or (is_narrow and not is_transposed):
        return None
    cut = build.reshape(build.transpose(matrix, (*op.rhs_contracting, *free)), (*terms, columns // panel, panel))
    return build.transpose(cut, (len(terms), *range(len(terms)), len(terms) + 1))
