"""Has a dot give its result transposed, where that is the only way in which it is read, as in a weight's gradient."""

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
            dot = copies[each.operands[0]]
            assert isinstance(dot.op, ops.Dot)
            op = ops.Dot(dot.op.rhs_contracting, dot.op.lhs_contracting, dot.op.rhs_batch, dot.op.lhs_batch)
            copies[each] = build.keep(Instruction(op, dot.operands[::-1], each.shape, dot.name, dot.metadata, dot.line))
        else:
            copies[each] = build.keep(each.with_operands(tuple(copies[operand] for operand in each.operands)))
    return build.finish(copies[computation.root])


def _is_swap(transpose: Instruction, computation: Computation) -> bool:
    match transpose:
        case Instruction(op=ops.Transpose(order), operands=[Instruction(op=ops.Dot() as op) as dot]):
            batch, border = len(op.lhs_batch), dot.operands[0].shape.rank - len(op.lhs_contracting)
            is_swap = order == (*range(batch), *range(border, len(order)), *range(batch, border))
            return is_swap and len(computation.users[dot]) == 1 and dot is not computation.root
    return False
