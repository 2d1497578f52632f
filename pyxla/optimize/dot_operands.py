"""Swaps the operands of a dot that is only read transposed, so that its last dimension stays the last.

    transpose(dot(a, b))     =>     dot(b, a), with the contracting dimensions swapped too

The gradient of a weight needs no transpose then, and attention's second matmul goes row by row, as its first does.
"""

from __future__ import annotations

from pyxla.ir import Computation, Copier, Instruction, Module, map_computations, ops, replace_instructions


def swap_transposed_dots(module: Module) -> Module:
    return map_computations(module, _swap)


def _swap(computation: Computation) -> Computation:
    chosen = {
        each for each in computation.instructions if type(each.op) is ops.Transpose and _is_swap(each, computation)
    }
    return replace_instructions(computation, chosen, _swapped)


def _is_swap(transpose: Instruction, computation: Computation) -> bool:
    """Whether it is all that reads a dot, and ends in a dimension that comes from the dot's left operand."""
    match transpose:
        case Instruction(op=ops.Transpose(order), operands=[Instruction(op=ops.Dot() as op) as dot]):
            last = next((d for d in reversed(order) if dot.shape.dimensions[d] > 1), -1)
            is_left = len(op.lhs_batch) <= last < dot.operands[0].shape.rank - len(op.lhs_contracting)
            return is_left and len(computation.users[dot]) == 1 and dot is not computation.root
    return False


def _swapped(copier: Copier, transpose: Instruction) -> Instruction:
    build, dot = copier.build, copier.copy(transpose.operands[0])
    op, (lhs, rhs) = dot.op, dot.operands
    assert isinstance(op, ops.Dot) and isinstance(transpose.op, ops.Transpose)
    build.metadata, build.line = dot.metadata, dot.line
    other = ops.Dot(op.rhs_contracting, op.lhs_contracting, op.rhs_batch, op.lhs_batch)
    batch, border = len(op.lhs_batch), lhs.shape.rank - len(op.lhs_contracting)
    order = [*range(batch), *range(border, dot.shape.rank), *range(batch, border)]
    result = build.emit(other, rhs, lhs, shape=dot.shape, name=dot.name)
    return build.transpose(result, [order.index(d) for d in transpose.op.permutation])
