"""Unrolls counted loops whose large state cannot be updated in place.

    while (i < n) x = step(x)     =>     while (n - i >= 2) x = step(step(x)); while (i < n) x = step(x)

A stencil step reads neighbours, so its result needs other storage, and a copy to get back into the loop's state. Of
two steps in a row the second can write straight there. State that moves on to another slot takes three.
"""

from __future__ import annotations

from functools import partial

from pyxla.expand.flatten_tuples import flatten_tuples
from pyxla.ir import Builder, ElementType, Instruction, Module, ops
from pyxla.ir.rewrite import rewrite_where
from pyxla.machine import PORTABLE, Machine
from pyxla.optimize.while_loops.state import counter_of, state_reads

_LONGEST_BODY = 200


def unroll_copying_loops(module: Module, machine: Machine = PORTABLE) -> Module:
    return rewrite_where(module, ops.While, partial(_unroll, machine=machine))


def _unroll(build: Builder, loop: Instruction, machine: Machine) -> Instruction | None:
    """A loop that takes several steps at once while so many are left, and then the old loop for the rest."""
    op = loop.op
    if not isinstance(op, ops.While) or len(op.body.instructions) > _LONGEST_BODY or not counter_of(op):
        return None
    if (steps := _steps_without_a_copy(op, machine)) == 1:
        return None

    def condition(inner: Builder, state: Instruction) -> Instruction:
        test = inner.inline(op.condition, [state])
        counter, limit = test.operands
        unsigned = ElementType.integer(limit.shape.element_type.bits, signed=False)  # it holds any difference
        left = inner.convert(inner.subtract(limit, counter), unsigned)
        return inner.and_(test, inner.compare(left, "GE", steps))

    def body(inner: Builder, state: Instruction) -> Instruction:
        for _ in range(steps):
            state = inner.inline(op.body, [state])
        return state

    # This rule would unroll the new loop again. The other one lets each step read what the one before it packed.
    plain = Builder(rule=flatten_tuples)
    several = ops.While(
        plain.computation("condition", [loop.shape], condition), plain.computation("body", [loop.shape], body)
    )
    most = build.keep(loop.with_operands(loop.operands, several))
    return build.keep(loop.with_operands((most,)))


def _steps_without_a_copy(op: ops.While, machine: Machine) -> int:
    if any(isinstance(each.op, (ops.While, ops.Conditional)) for each in op.body.instructions):
        return 1
    new, steps = op.body.root.operands, 1
    for old, index in state_reads(op.body).items():
        if old.shape.byte_size >= machine.l1_bytes // 2 and new[index] is not old:
            if old in new:  # it moves on to another slot
                return 3
            in_place = isinstance(new[index].op, ops.Update)
            if not in_place and any(map(_reads_neighbours, op.body.users[old])):
                steps = 2
    return steps


def _reads_neighbours(reader: Instruction) -> bool:
    is_lookup = isinstance(reader.op, (ops.Reshape, ops.Broadcast, ops.DynamicSlice, ops.Gather, ops.Update))
    return isinstance(reader.op, (ops.Movement, ops.ReduceWindow, ops.Convolution)) and not is_lookup
