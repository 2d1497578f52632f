"""What a loop does with the elements of its state."""

from __future__ import annotations

from typing import NamedTuple

from pyxla.analysis.patterns import uniform_value
from pyxla.ir import Computation, Instruction, ops


class Counter(NamedTuple):
    """The loop runs while the element `index` of its state, which each step raises by 1, is below a fixed limit."""

    index: int  # type: ignore[assignment]  # hides tuple.index
    limit: Instruction  # in the condition


def state_reads(computation: Computation) -> dict[Instruction, int]:
    """The instructions of a loop's body or condition that read an element of its state, each with its index."""
    readers = computation.users[computation.parameters[0]]
    return {each: each.op.index for each in readers if isinstance(each.op, ops.GetTupleElement)}


def fixed_reads(body: Computation) -> dict[Instruction, int]:
    """The reads of those elements of the state that a step hands on as they are."""
    reads = state_reads(body)
    return {each: index for each, index in reads.items() if reads.get(body.root.operands[index]) == index}


def counter_of(op: ops.While) -> Counter | None:
    test, tested = op.condition.root, state_reads(op.condition)
    if test.op != ops.Compare("LT") or test.operands[0] not in tested or op.condition.has_effect:
        return None
    counter, limit = test.operands
    if not counter.shape.element_type.is_integer or not isinstance(op.body.root.op, ops.Tuple):
        return None
    index = tested[counter]
    counts = any(rises_by_one(op.body, read) for read, each in state_reads(op.body).items() if each == index)
    has_fixed_limit = uniform_value(limit) is not None or tested.get(limit) in fixed_reads(op.body).values()
    return Counter(index, limit) if counts and has_fixed_limit else None


def rises_by_one(body: Computation, read: Instruction) -> bool:
    """Whether a step hands on this element of the state with 1 added."""
    assert isinstance(read.op, ops.GetTupleElement)
    new = body.root.operands[read.op.index]
    return new.opcode == "add" and new.operands[0] is read and uniform_value(new.operands[1]) == 1
