"""Lays out the matrix that a loop multiplies by at every step in the order in which a product reads it.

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
    if not any(isinstance(each.op, ops.Dot) and not fixed.isdisjoint(each.operands) for each in body.instructions):
        return body

    def rule(build: Builder, dot: Instruction) -> Instruction | None:
        op = dot.op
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
