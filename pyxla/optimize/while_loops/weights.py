"""Lays out a matrix that a loop multiplies by, or takes columns of, in the order in which each step reads it.

    dot(x, f32[256,512] w)     =>     dot(x, f32[8,256,64] transpose(reshape(w))), in 8 panels

The new layout is a transpose inside the loop, which `move_invariants` then moves in front of it.
"""

from __future__ import annotations

import math
from collections.abc import Set
from dataclasses import replace

from pyxla.ir import Builder, Computation, Instruction, ops, rewrite_computation
from pyxla.machine import Machine

_FEWEST_IN_A_ROW = 4  # elements; fewer fill no vector
_SHORT_ROW = 64  # a longer one is summed well enough along its length


def arrange_weights(body: Computation, fixed: Set[Instruction], machine: Machine) -> Computation:
    """`fixed` are the instructions of the body that are the same at every step."""
    readers = [each for each in body.instructions if isinstance(each.op, (ops.Dot, ops.DynamicSlice))]
    if all(fixed.isdisjoint(each.operands) for each in readers):
        return body

    def rule(build: Builder, reader: Instruction) -> Instruction | None:
        match reader.op, [each in fixed for each in reader.operands]:
            case ops.DynamicSlice() as op, [True, *_]:
                return _column_as_row(build, reader, op, machine)
            case ops.Dot(lhs_batch=()) as op, [False, True]:
                return _times_arranged(build, reader, op, reader.operands[0], reader.operands[1], machine)
            case ops.Dot(lhs_batch=()) as op, [True, False]:
                matrix, vector = reader.operands
                if not op.rhs_free(vector.shape.rank) and vector.shape.size <= _SHORT_ROW:
                    swapped = ops.Dot(op.rhs_contracting, op.lhs_contracting)
                    return _times_arranged(build, reader, swapped, vector, matrix, machine)
        return None

    return rewrite_computation(body, rule)


def _times_arranged(
    build: Builder, dot: Instruction, op: ops.Dot, x: Instruction, matrix: Instruction, machine: Machine
) -> Instruction | None:
    """What `dot` gives, if that is `op` of `x` and `matrix`."""
    if (arranged := _arranged(build, matrix, op, dot.shape.element_type.byte_width, machine)) is None:
        return None
    contracting = tuple(range(1, 1 + len(op.rhs_contracting)))
    matmul = build.emit(replace(op, rhs_contracting=contracting), x, arranged, shape=dot.shape)
    return build.reshape(matmul, dot.shape.dimensions)


def _column_as_row(build: Builder, column: Instruction, op: ops.DynamicSlice, machine: Machine) -> Instruction | None:
    table, *starts = column.operands
    if op.sizes[-1:] != (1,) or table.shape.dimensions[-1] == 1 or table.shape.byte_size > machine.l1_bytes:
        return None
    if column.shape.size < _FEWEST_IN_A_ROW or table.shape.rank != 2:
        return None
    row = build.dynamic_slice(build.transpose(table, (1, 0)), starts[::-1], op.sizes[::-1])
    return build.reshape(row, op.sizes)


def _arranged(
    build: Builder, matrix: Instruction, op: ops.Dot, lane_bytes: int, machine: Machine
) -> Instruction | None:
    """As [panel, terms..., column]; None if it is as good as it is."""
    shape, free = matrix.shape, op.rhs_free(matrix.shape.rank)
    terms, columns = [shape.dimensions[d] for d in op.rhs_contracting], math.prod(shape.dimensions[d] for d in free)
    widths = [each // lane_bytes for each in machine.panel_bytes if shape.byte_size >= machine.l1_bytes]
    panel = next((each for each in widths if columns % each == 0), columns)
    is_transposed = bool(free) and free[-1] != shape.rank - 1
    is_narrow = panel == columns or shape.dimensions[-1] * lane_bytes <= machine.panel_bytes[0]
    if columns < _FEWEST_IN_A_ROW or shape.byte_size > machine.resident_bytes or (is_narrow and not is_transposed):
        return None
    cut = build.reshape(build.transpose(matrix, (*op.rhs_contracting, *free)), (*terms, columns // panel, panel))
    return build.transpose(cut, (len(terms), *range(len(terms)), len(terms) + 1))
