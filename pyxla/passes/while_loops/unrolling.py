"""Unrolls counted loops whose large state cannot be updated in place.

A stencil step reads neighbours, so its result needs other storage, and a copy to get back into the loop's state. Of
two steps in a row the second can write straight there. State that moves on to another slot takes three.
"""

from __future__ import annotations

from pyxla.ir import Builder, ElementType, Instruction, Module, ops, rewrite
from pyxla.passes.while_loops.state import counter_of, state_reads

_LARGE_BYTES = 16384
_LONGEST_BODY = 200
_SHIFTS = (ops.Slice, ops.Pad, ops.Concatenate, ops.Reverse, ops.Transpose, ops.ReduceWindow, ops.Convolution)


def unroll_copying_loops(module: Module) -> Module:
    if not any(isinstance(each.op, ops.While) for one in module.computations for each in one.instructions):
        return module
    return rewrite(module, _unroll)


def _unroll(build: Builder, loop: Instruction) -> Instruction | None:
    op = loop.op
    if not isinstance(op, ops.While) or len(op.body.instructions) > _LONGEST_BODY:
        return None
    if not isinstance(op.body.root.op, ops.Tuple) or (steps := _steps_without_a_copy(op)) == 1 or not counter_of(op):
        return None

    def condition(inner: Builder, state: Instruction) -> Instruction:
        test = inner.inline(op.condition, [state])
        counter, limit = test.operands
        left = inner.convert(inner.subtract(limit, counter), ElementType.integer(limit.shape.element_type.bits, False))
        return inner.and_(test, inner.compare(left, "GE", steps))

    def body(inner: Builder, state: Instruction) -> Instruction:
        for _ in range(steps):
            state = inner.inline(op.body, [state])
        return state

    # Built without this rule, which would unroll the new loop again.
    plain = Builder(rule=_look_through_tuples)
    several = ops.While(*(plain.computation(f.__name__, [loop.shape], f) for f in (condition, body)))
    most = build.keep(loop.with_operands(loop.operands, several))
    return build.keep(loop.with_operands((most,)))


def _look_through_tuples(build: Builder, instruction: Instruction) -> Instruction | None:
    match instruction:
        case Instruction(op=ops.GetTupleElement(index), operands=[Instruction(op=ops.Tuple(), operands=elements)]):
            return elements[index]
    return None


def _steps_without_a_copy(op: ops.While) -> int:
    if any(isinstance(each.op, ops.While | ops.Conditional) for each in op.body.instructions):
        return 1
    new, steps = op.body.root.operands, 1
    for old, index in state_reads(op.body).items():
        if old.shape.byte_size >= _LARGE_BYTES and new[index] is not old:
            in_place = isinstance(new[index].op, ops.DynamicUpdateSlice | ops.Scatter)
            if old in new:
                return 3
            if not in_place and any(isinstance(user.op, _SHIFTS) for user in op.body.users[old]):
                steps = 2
    return steps
