"""Finds the arrays that a loop fills row by row, as a scan does its outputs, so that nobody need clear them first.

ys = broadcast(0); for i < n: ys[i] = ...     =>     ys = custom-call(), custom_call_target="AllocateBuffer"; ...
"""

from __future__ import annotations

from collections.abc import Sequence

from pyxla.analysis.patterns import uniform_value
from pyxla.ir import Builder, Computation, Instruction, Module, ops
from pyxla.ir.ops.control import ALLOCATE_BUFFER
from pyxla.ir.rewrite import rewrite_where
from pyxla.optimize.while_loops.state import counter_of, rises_by_one, state_reads

_SAFE = 2**30  # integers of 32 bits or more that stay within this do not overflow when two are added


def mark_loop_outputs(module: Module) -> Module:
    return rewrite_where(module, ops.While, _mark)


def _mark(build: Builder, loop: Instruction) -> Instruction | None:
    op = loop.op
    if not isinstance(op, ops.While) or not isinstance(loop.operands[0].op, ops.Tuple):
        return None
    if not all(isinstance(x.op, ops.GetTupleElement) for f in op.callees for x in f.users[f.parameters[0]]):
        return None  # what takes the state whole may read any of it
    body, start = op.body, list(loop.operands[0].operands)
    if not (counters := _counters(op, start)):
        return None
    values = _progressions(body, counters)
    reads, tested = state_reads(body), state_reads(op.condition).values()
    for read, index in reads.items():
        new = body.root.operands[index]
        is_unread = body.users[read] == [new] and body.users[new] == [body.root] and index not in tested
        is_alone = list(reads.values()).count(index) == body.root.operands.count(new) == 1
        if is_unread and is_alone and isinstance(start[index].op, ops.Broadcast) and _fills(new, read, values):
            start[index] = build.keep(start[index].with_operands((), ops.CustomCall(ALLOCATE_BUFFER)))
    if tuple(start) == loop.operands[0].operands:
        return None
    return build.keep(loop.with_operands((build.pack(start),)))


def _counters(op: ops.While, start: Sequence[Instruction]) -> dict[Instruction, range]:
    """The body's reads of the integers that count the steps, each with its values; none unless those are known."""
    if not (counter := counter_of(op)):
        return {}
    first, limit = uniform_value(start[counter.index]), uniform_value(counter.limit)
    if first is None or limit is None or not 0 <= first < limit < _SAFE:
        return {}
    steps, counters = int(limit) - int(first), {}
    for read, index in state_reads(op.body).items():
        dtype, begin = read.shape.element_type, uniform_value(start[index])
        if begin is not None and dtype.is_integer and dtype.bits >= 32 and rises_by_one(op.body, read):
            counters[read] = range(int(begin), int(begin) + steps)
    return counters


def _fills(update: Instruction, array: Instruction, values: dict[Instruction, range]) -> bool:
    """Whether `update` writes one whole row of `array`, and every row in the course of the loop."""
    if not isinstance(update.op, ops.DynamicUpdateSlice) or update.operands[0] is not array or not array.shape.rank:
        return False
    row, start = update.operands[1:3]
    rows, *rest = array.shape.dimensions
    is_row = row is not array and row.shape.dimensions == (1, *rest)
    return is_row and values.get(start) in (range(rows), range(rows)[::-1])


def _progressions(body: Computation, counters: dict[Instruction, range]) -> dict[Instruction, range]:
    """The values of each integer that moves with a counter. An interval would not show that none is skipped."""
    values = dict(counters)
    for each in body.instructions:
        found = [values.get(operand) for operand in each.operands]
        constants = [uniform_value(operand) for operand in each.operands] if any(found) else []
        match each.opcode, found, constants:
            case "add" | "subtract", [range() as x, None], [_, shift] if shift is not None and abs(int(shift)) < _SAFE:
                shift = int(shift) if each.opcode == "add" else -int(shift)
                values[each] = range(x.start + shift, x.stop + shift, x.step)
            case "subtract", [None, range() as x], [top, _] if top is not None and abs(int(top)) < _SAFE:
                values[each] = range(int(top) - x.start, int(top) - x.stop, -x.step)
            case "select", [_, _, range() as x], _ if _is_never_negative(each.operands[0], values):
                values[each] = x
        if each in values and max(abs(values[each].start), abs(values[each].stop)) > _SAFE:
            del values[each]
    return values


def _is_never_negative(test: Instruction, values: dict[Instruction, range]) -> bool:
    """Whether this is the test by which an index may count from the end, and always fails."""
    if test.op != ops.Compare("LT") or uniform_value(test.operands[1]) != 0 or test.operands[0] not in values:
        return False
    index = values[test.operands[0]]
    return index[0] >= 0 and index[-1] >= 0
