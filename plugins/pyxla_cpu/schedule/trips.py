"""How many steps a loop takes, where the program tells."""

from __future__ import annotations

from pyxla.plugin import Instruction, ops
from pyxla.provisional import results_of, uniform_value


def trip_count(loop: Instruction) -> int | None:
    """Of a loop that counts by 1 from one constant to another. Unlike `counter_of`, this looks through fusions."""
    assert isinstance(loop.op, ops.While)
    condition, body = loop.op.condition, loop.op.body
    test, counter, limit = _parts(condition.root)
    if test.op != ops.Compare("LT") or not isinstance(counter.op, ops.GetTupleElement):
        return None
    index, (state,) = counter.op.index, loop.operands
    if counter.operands[0] is not condition.parameters[0] or not state.op == body.root.op == ops.Tuple():
        return None
    step, old, amount = _parts(body.root.operands[index])
    start, stop = uniform_value(_parts(state.operands[index])[0]), uniform_value(limit)
    if start is None or stop is None or not counter.shape.element_type.is_integer:
        return None
    counts = step.opcode == "add" and old.op == counter.op and uniform_value(amount) == 1
    return max(int(stop) - int(start), 1) if counts else None


def _parts(value: Instruction) -> tuple[Instruction, Instruction, Instruction]:
    """The instruction that computes a value, in a fusion or not, and its first and last operands, from outside it."""
    value = _uncopied(value)
    maker, number = (value.operands[0], value.op.index) if isinstance(value.op, ops.GetTupleElement) else (value, 0)
    outside: dict[Instruction, Instruction] = {}
    if isinstance(maker.op, ops.Fusion):
        value = results_of(maker.op.function)[number]
        outside = dict(zip(maker.op.function.parameters, maker.operands, strict=True))
    operands = [_uncopied(outside.get(each, each)) for each in value.operands] or [value]
    return value, operands[0], operands[-1]


def _uncopied(value: Instruction) -> Instruction:
    return _uncopied(value.operands[0]) if isinstance(value.op, ops.Copy) else value
