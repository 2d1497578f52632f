"""Loop-invariant code motion (LICM): what every step would repeat moves in front, and constants and slices move in.

while (...) { x = x @ transpose(w) }     =>     t = transpose(w); while (...) { x = x @ t }
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from pyxla.analysis.patterns import SMALL_CONSTANT, ends_in_multiply, rounded
from pyxla.ir import Builder, Computation, Copier, Instruction, ops
from pyxla.machine import Machine
from pyxla.optimize.while_loops.state import fixed_reads

_READ_IN_PLACE = (ops.Pointwise, ops.Dot, ops.Gather, ops.DynamicSlice, ops.Slice, ops.Reduce)
_WORK = (ops.Reducing, ops.CustomCall)


def move_invariants(
    build: Builder,
    op: ops.While,
    start: Sequence[Instruction],
    invariants: Mapping[Instruction, bool],
    machine: Machine,
) -> Instruction | None:
    """The new loop carries the old state and then the hoisted values.

    Of the old state it leaves out the small constants, and has the whole argument in the place of a slice of one.
    Its condition and body make those anew.
    """
    reads = fixed_reads(op.body)
    fixed = set(reads.values())
    hoisted, repeated = _worth_carrying(op.body, invariants, machine)
    constant = {index for index in fixed if _is_small_constant(start[index])}
    sliced = {n: whole for read, n in reads.items() if (whole := _sliced_argument(start[n], read, op, machine))}
    if not hoisted and not constant and not sliced:
        return None
    carried = [index for index in range(len(start)) if index not in constant]

    def copy_all(copier: Copier, instructions: Iterable[Instruction]) -> None:
        for each in instructions:
            copy = copier.copy(each)
            if each in repeated and ends_in_multiply(copy):  # so that both copies give the same number
                copier.copies[each] = rounded(copier.build, copy)

    def old_state(inner: Builder, state: Sequence[Instruction]) -> Instruction:
        elements = dict(zip(carried, state, strict=False))
        for index, whole in sliced.items():
            elements[index] = Copier(inner, {whole: elements[index]}).copy(start[index])
        for index in sorted(constant):
            elements[index] = Copier(inner).copy(start[index])
        return inner.pack(elements[index] for index in range(len(start)))

    def condition(inner: Builder, *state: Instruction) -> Instruction:
        return inner.inline(op.condition, [old_state(inner, state)])

    def body(inner: Builder, *state: Instruction) -> list[Instruction]:
        ready = state[len(carried) :]
        step = Copier(inner, {op.body.parameters[0]: old_state(inner, state), **dict(zip(hoisted, ready, strict=True))})
        copy_all(step, op.body.instructions)
        new = op.body.root.operands
        return [*(state[n] if index in fixed else step.copy(new[index]) for n, index in enumerate(carried)), *ready]

    in_front = Copier(build, {read: start[index] for read, index in reads.items()})
    copy_all(in_front, invariants)
    first = [*(sliced.get(index, start[index]) for index in carried), *map(in_front.copy, hoisted)]
    last = dict(zip(carried, build.while_loop(condition, body, first), strict=False))
    return build.pack(start[index] if index in fixed else last[index] for index in range(len(start)))


def find_invariants(body: Computation, machine: Machine) -> dict[Instruction, bool]:
    """The instructions that give the same at every step, each with whether it or anything before it is work."""
    fixed = fixed_reads(body)
    invariants: dict[Instruction, bool] = {}
    for each in body.instructions:
        if each in fixed:
            invariants[each] = False
        elif all(map(invariants.__contains__, each.operands)) and _may_move(each):
            invariants[each] = _is_work(each, machine) or any(invariants[x] for x in each.operands)
    return invariants


def _may_move(instruction: Instruction) -> bool:
    """An inner loop stays, since it might never end where the loop around it would not have run at all."""
    stays = isinstance(instruction.op, (ops.Parameter, ops.While, ops.Conditional, ops.Tuple))
    return not stays and not instruction.has_effect


def _is_work(instruction: Instruction, machine: Machine) -> bool:
    """Whether computing it at every step costs more than carrying it. Large elementwise results fuse for free."""
    op, byte_size = instruction.op, instruction.shape.byte_size
    if isinstance(op, (ops.Pointwise, ops.Gather)):
        return byte_size <= machine.carried_bytes
    return byte_size <= machine.resident_bytes if isinstance(op, ops.Transpose) else isinstance(op, _WORK)


def _worth_carrying(
    body: Computation, invariants: Mapping[Instruction, bool], machine: Machine
) -> tuple[list[Instruction], set[Instruction]]:
    """The invariants to compute in front of the loop: on each path to the rest of the body, the last that pays.

    And those that are then computed both there and inside.
    """
    largest: dict[Instruction, int] = {}  # of the arrays in the loop's state that it is made from
    stored: dict[Instruction, int] = {}  # and of the results of work, in whose place it could be carried
    for each in invariants:
        below = max((stored.get(x, 0) for x in each.operands if len(body.users[x]) == 1), default=0)
        stored[each] = each.shape.byte_size if _is_work(each, machine) else below
        is_state = isinstance(each.op, ops.GetTupleElement)
        largest[each] = each.shape.byte_size if is_state else max((largest[x] for x in each.operands), default=0)

    def pays(each: Instruction) -> bool:
        if _is_computed_index(each, body) and each.shape.byte_size <= largest[each]:
            return True
        if not invariants[each] or not each.shape.is_array or isinstance(each.op, ops.Broadcast):
            return False
        is_small = each.shape.byte_size <= machine.carried_bytes
        is_carried_anyway = isinstance(each.op, ops.Pointwise) and each.shape.byte_size <= stored[each]
        return is_small or is_carried_anyway or _is_work(each, machine) or isinstance(each.op, ops.GetTupleElement)

    needed: set[Instruction] = set()
    for each in reversed(body.instructions):
        if each not in invariants or (each in needed and not pays(each)):
            needed.update(each.operands)
    hoisted = [each for each in invariants if each in needed and pays(each)]
    in_front = set(hoisted)
    for each in reversed([*invariants]):
        if each in in_front:
            in_front.update(each.operands)
    return hoisted, (in_front & needed).difference(hoisted)


def _is_computed_index(instruction: Instruction, body: Computation) -> bool:
    """Whether arithmetic makes it for a gather or a scatter, which would repeat that for one index at a time."""
    source = instruction.operands[0] if isinstance(instruction.op, ops.Reshape) else instruction
    readers = (each for each in body.users[instruction] if isinstance(each.op, (ops.Gather, ops.Scatter)))
    return isinstance(source.op, ops.Pointwise) and instruction in (x.operands[len(x.operands) // 2] for x in readers)


def _is_small_constant(instruction: Instruction) -> bool:
    if isinstance(instruction.op, ops.Broadcast):
        instruction = instruction.operands[0]
    return isinstance(instruction.op, ops.Constant) and instruction.shape.size <= SMALL_CONSTANT


def _sliced_argument(start: Instruction, read: Instruction, op: ops.While, machine: Machine) -> Instruction | None:
    """The argument that `start` is a large slice of, if the loop's kernels can read that in place and spare a copy."""
    whole, op_types = start, set()
    while isinstance(whole.op, (ops.Slice, ops.Reshape)):
        op_types.add(type(whole.op))
        whole = whole.operands[0]
    is_slice = ops.Slice in op_types and isinstance(whole.op, ops.Parameter)
    if not is_slice or start.shape.byte_size <= machine.resident_bytes:
        return None
    readers = [each for each in op.body.users[read] if each is not op.body.root]
    return whole if all(isinstance(each.op, _READ_IN_PLACE) for each in readers) else None
