"""Swaps the operands of a dot that is only read transposed, so that its last dimension stays the last.

The gradient of a weight needs no transpose then, and attention's second product goes row by row, as its first does.
"""

from __future__ import annotations

from pyxla.ir import Builder, Computation, Instruction, Module, map_computations, ops


def swap_transposed_dots(module: Module) -> Module:
    return map_computations(module, _swap)


def _swap(computation: Computation) -> Computation:
    swapped = {each for each in computation.instructions if _is_swap(each, computation)}
    if not swapped:
        return computation
    build, copies = Builder(computation.name), dict[Instruction, Instruction]()
    for each in computation.instructions:
        if each in swapped:
            copies[each] = _swapped(build, each, copies[each.operands[0]])
        else:
            copies[each] = build.keep(each.with_operands(tuple(copies[operand] for operand in each.operands)))
    return build.finish(copies[computation.root])


def _is_swap(transpose: Instruction, computation: Computation) -> bool:
    match transpose:
        case Instruction(op=ops.Transpose(order), operands=[Instruction(op=ops.Dot() as op) as dot]):
            last = next((d for d in reversed(order) if dot.shape.dimensions[d] > 1), -1)
            is_left = len(op.lhs_batch) <= last < dot.operands[0].shape.rank - len(op.lhs_contracting)
            return is_left and len(computation.users[dot]) == 1 and dot is not computation.root
    return False


def _swapped(build: Builder, transpose: Instruction, dot: Instruction) -> Instruction:
    op, (lhs, rhs) = dot.op, dot.operands
    assert isinstance(op, ops.Dot) and isinstance(transpose.op, ops.Transpose)
    build.metadata, build.line = dot.metadata, dot.line
    other = ops.Dot(op.rhs_contracting, op.lhs_contracting, op.rhs_batch, op.lhs_batch)
    batch, border = len(op.lhs_batch), lhs.shape.rank - len(op.lhs_contracting)
    order = [*range(batch), *range(border, dot.shape.rank), *range(batch, border)]
    result = build.emit(other, rhs, lhs, shape=dot.shape, name=dot.name)
    return build.transpose(result, [order.index(d) for d in transpose.op.permutation])
