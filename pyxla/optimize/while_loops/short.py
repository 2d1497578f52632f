"""Writes out loops of a few known steps of plain array work, such as the rounds of a random number generator.

    for i < 3: x = f(x, keys[i])     =>     x = f(f(f(x, keys[0]), keys[1]), keys[2])

The steps then fuse into one pass over the data, and what they look up by the counter becomes constant.
"""

from __future__ import annotations

from pyxla.analysis.patterns import uniform_value
from pyxla.ir import Builder, Instruction, ops
from pyxla.optimize.while_loops.state import counter_of

_MOST_STEPS = 20
_MOST_OPERATIONS = 240
_FREE = (ops.Storage, ops.Reshape, ops.Broadcast, ops.Slice)
_PLAIN = (ops.Pointwise, ops.DynamicSlice, ops.Gather)


def unroll_short_loop(build: Builder, loop: Instruction) -> Instruction | None:
    op, (state,) = loop.op, loop.operands
    assert isinstance(op, ops.While)
    work = [each for each in op.body.instructions if not isinstance(each.op, _FREE)]
    if not all(isinstance(each.op, _PLAIN) for each in work) or not (counter := counter_of(op)):
        return None
    first, limit = uniform_value(build.element(state, counter.index)), uniform_value(counter.limit)
    if first is None or limit is None:
        return None
    steps = max(int(limit) - int(first), 0)
    if steps > _MOST_STEPS or steps * len(work) > _MOST_OPERATIONS:
        return None
    for _ in range(steps):
        state = build.inline(op.body, [state])
    return state
