"""Moves a transpose up through elementwise work and pads, if it then meets only what can absorb it.

    transpose(tanh(transpose(x) + broadcast(b)))     =>     tanh(x + broadcast(b))

Another transpose or a broadcast merges with it, and a dot swaps its operands. `vmap` leaves such work between a matmul
and its transpose, and an FFT along any axis but the last has a transpose on either side.
"""

from __future__ import annotations

from pyxla.ir import Computation, Copier, Instruction, Ints, Module, map_computations, ops, replace_instructions
from pyxla.ir.graphs import components
from pyxla.ir.rewrite import holds
from pyxla.optimize.simplify.algebra import simplify_algebra


def hoist_transposes(module: Module) -> Module:
    return map_computations(module, lambda each: _hoist(each) if holds(each, ops.Transpose) else each)


def _hoist(computation: Computation) -> Computation:
    wanted: dict[Instruction, Ints] = {}  # the one permutation in which all its users read a value
    for each in reversed(computation.instructions):
        if each.shape.rank > 1 and each is not computation.root:
            orders = {_order_asked(user, wanted) for user in computation.users[each]}
            if len(orders) == 1 and (order := orders.pop()):
                wanted[each] = order
    passable = dict.fromkeys(filter(_passes, wanted))

    def absorbs(x: Instruction) -> bool:
        is_free = x in passable or not x.shape.rank or isinstance(x.op, (ops.Transpose, ops.Broadcast))
        return is_free or (isinstance(x.op, ops.Dot) and x in wanted)

    regions = components(passable, ((each, x) for each in passable for x in each.operands if x in passable))
    turned = {each for region in regions if all(absorbs(x) for y in region for x in y.operands) for each in region}
    sources = turned | {x for each in turned for x in each.operands if isinstance(x.op, ops.Dot)}
    ends = {user for each in sources for user in computation.users[each] if isinstance(user.op, ops.Transpose)}
    made: dict[tuple[Instruction, Ints], Instruction] = {}

    def transposed(copier: Copier, x: Instruction, order: Ints) -> Instruction:
        if x in turned or not x.shape.rank:
            return copier.copy(x)
        if (x, order) not in made:
            plain = copier.build.transpose(copier.copy(x), order)
            made[x, order] = simplify_algebra(copier.build, plain) or plain
        return made[x, order]

    def replacement(copier: Copier, old: Instruction) -> Instruction:
        if old in ends:
            return transposed(copier, old.operands[0], wanted[old.operands[0]])
        order, op = wanted[old], old.op
        operands = [transposed(copier, x, order) for x in old.operands]
        op = ops.Pad(tuple(op.padding[d] for d in order)) if isinstance(op, ops.Pad) else op
        shape = old.shape.with_dimensions(old.shape.dimensions[d] for d in order)
        return copier.build.emit(op, *operands, shape=shape, name=old.name)

    return replace_instructions(computation, turned | ends, replacement)


def _passes(instruction: Instruction) -> bool:
    is_pointwise = isinstance(instruction.op, ops.Pointwise)
    has_same_rank = all(each.shape.rank == instruction.shape.rank for each in instruction.operands)
    return (is_pointwise and has_same_rank) or isinstance(instruction.op, ops.Pad)


def _order_asked(user: Instruction, wanted: dict[Instruction, Ints]) -> Ints | None:
    if isinstance(user.op, ops.Transpose):
        return user.op.permutation
    return wanted.get(user) if user in wanted and _passes(user) else None
