"""Moves work that every step of a loop would repeat in front of the loop, and constants and slices into it."""

from __future__ import annotations

from collections.abc import Sequence

from pyxla.ir import Builder, Computation, Instruction, Module, ops, rewrite
from pyxla.ir.patterns import ELEMENTWISE_OPS, SMALL_CONSTANT
from pyxla.passes.simplify import simplifying_rule
from pyxla.passes.while_loops.short import unroll_short_loop
from pyxla.passes.while_loops.state import fixed_reads
from pyxla.passes.while_loops.weights import LARGEST_BYTES, arrange_weights

_SMALL_BYTES = 4096
_READ_IN_PLACE = (*ELEMENTWISE_OPS, ops.Dot, ops.Gather, ops.DynamicSlice, ops.Slice, ops.Reduce)
_WORK = (ops.Reduce, ops.ReduceWindow, ops.Dot, ops.Convolution, ops.CustomCall)


def hoist_invariants(module: Module) -> Module:
    if not any(isinstance(each.op, ops.While) for one in module.computations for each in one.instructions):
        return module
    simplify = simplifying_rule()

    def rule(build: Builder, instruction: Instruction) -> Instruction | None:
        if isinstance(instruction.op, ops.While):
            return unroll_short_loop(build, instruction) or _hoist(build, instruction, instruction.op)
        return simplify(build, instruction)

    return rewrite(module, rule)


def _hoist(build: Builder, loop: Instruction, op: ops.While) -> Instruction | None:
    if not isinstance(op.body.root.op, ops.Tuple):
        return None
    start, (invariant, _) = build.unpack(loop.operands[0]), _invariant_work(op.body, set(fixed_reads(op.body)))
    op = ops.While(op.condition, arrange_weights(op.body, set(invariant)))
    reads = fixed_reads(op.body)
    fixed = set(reads.values())
    constant = {index for index in fixed if _is_small_constant(start[index])}
    invariant, hoisted = _invariant_work(op.body, set(reads))
    sliced = {index: whole for each, index in reads.items() if (whole := _sliced_argument(start[index], each, op))}
    if not hoisted and not constant and not sliced:
        return None

    outside = {each: start[reads[each]] for each in invariant if each in reads}
    _copy(build, list(invariant), outside)
    carried = [index for index in range(len(start)) if index not in constant]

    def whole_state(inner: Builder, state: Sequence[Instruction]) -> list[Instruction]:
        found = dict(zip(carried, state, strict=False))
        for index, whole in sliced.items():
            found[index] = _rebuilt(inner, start[index], {whole: found[index]})
        return [found.get(index) or _rebuilt(inner, each, {}) for index, each in enumerate(start)]

    def condition(inner: Builder, *state: Instruction) -> Instruction:
        return inner.inline(op.condition, [inner.pack(whole_state(inner, state))])

    def body(inner: Builder, *state: Instruction) -> list[Instruction]:
        copies = dict(zip(hoisted, state[len(carried) :], strict=True))
        copies[op.body.parameters[0]] = inner.pack(whole_state(inner, state))
        _copy(inner, op.body.instructions, copies)
        new = [state[n] if index in fixed else copies[op.body.root.operands[index]] for n, index in enumerate(carried)]
        return [*new, *state[len(carried) :]]

    first = [*(sliced.get(index, start[index]) for index in carried), *map(outside.__getitem__, hoisted)]
    last = dict(zip(carried, build.while_loop(condition, body, first), strict=False))
    return build.pack(start[index] if index in fixed else last[index] for index in range(len(start)))


def _invariant_work(body: Computation, fixed: set[Instruction]) -> tuple[dict[Instruction, bool], list[Instruction]]:
    """What depends only on `fixed`, each with whether it involves work; and the values worth carrying into the loop."""
    invariant: dict[Instruction, bool] = {}
    kept: set[Instruction] = set()
    for each in body.instructions:
        if each in fixed:
            invariant[each] = False
        elif each is not body.parameters[0] and not each.has_effect and all(x in invariant for x in each.operands):
            if isinstance(each.op, ops.While | ops.Conditional | ops.Tuple):
                continue  # it might never end, where the loop around it would not have run at all
            small = each.shape.byte_size <= _SMALL_BYTES
            works = isinstance(each.op, _WORK) or (small and isinstance(each.op, (*ELEMENTWISE_OPS, ops.Gather)))
            works |= isinstance(each.op, ops.Transpose) and each.shape.byte_size <= LARGEST_BYTES
            invariant[each] = works or any(invariant[x] for x in each.operands)
            grows = isinstance(each.op, ops.Broadcast)
            if invariant[each] and not grows and (small or works or isinstance(each.op, ops.GetTupleElement)):
                kept.add(each)
    needed: set[Instruction] = set()
    for each in reversed(body.instructions):
        if each not in invariant or (each in needed and not (each in kept and each.shape.is_array)):
            needed.update(each.operands)
    return invariant, [each for each in invariant if each in needed and each in kept and each.shape.is_array]


def _is_small_constant(instruction: Instruction) -> bool:
    if isinstance(instruction.op, ops.Broadcast):
        instruction = instruction.operands[0]
    return isinstance(instruction.op, ops.Constant) and instruction.shape.size <= SMALL_CONSTANT


def _sliced_argument(start: Instruction, read: Instruction, op: ops.While) -> Instruction | None:
    """The argument that `start` is a large slice of, if the loop's kernels can read that in place and spare a copy."""
    whole, kinds = start, set()
    while isinstance(whole.op, ops.Slice | ops.Reshape):
        kinds.add(type(whole.op))
        whole = whole.operands[0]
    if ops.Slice not in kinds or not isinstance(whole.op, ops.Parameter) or start.shape.byte_size <= LARGEST_BYTES:
        return None
    readers = [each for each in op.body.users[read] if each is not op.body.root]
    return whole if all(isinstance(each.op, _READ_IN_PLACE) for each in readers) else None


def _rebuilt(build: Builder, value: Instruction, known: dict[Instruction, Instruction]) -> Instruction:
    return known.get(value) or build.append(
        value.with_operands(tuple(_rebuilt(build, x, known) for x in value.operands))
    )


def _copy(build: Builder, instructions: Sequence[Instruction], copies: dict[Instruction, Instruction]) -> None:
    """Add a copy of each instruction that `copies` does not have yet."""
    for each in instructions:
        if each not in copies:
            copies[each] = build.append(each.with_operands(tuple(copies[operand] for operand in each.operands)))
