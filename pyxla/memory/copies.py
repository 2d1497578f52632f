"""Copy insertion: the copies without which working in place would destroy something that is still needed.

A program with a copy at every tie is always right. So, as a register allocator coalesces moves, we start from that
program and drop each copy whose two sides can live in one buffer, the costliest first.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyxla.ir import Computation, Ints, Module, ops
from pyxla.memory.coalescing import Groups
from pyxla.memory.dataflow import Dataflow, Position
from pyxla.memory.donations import pair_donations
from pyxla.memory.liveness import Site, Timeline

Successors = dict[Position, Ints]
"""For arrays of a computation's parameters, the path of the array in its result that takes over their storage."""


def successors(module: Module, flow: Dataflow) -> dict[Computation, Successors]:
    """The storage that computations recycle: the entry its donated arguments, and loop bodies their changing state."""
    found = {module.entry: {each.argument: each.result for each in pair_donations(module) if each.result is not None}}
    for computation in flow.computations:
        for each in computation.instructions:
            if type(each.op) is ops.While:
                (state,) = each.op.body.parameters
                found[each.op.body] = {Position(state, path): path for _, path in flow.made_by(each)}
    return found


def moved_state(flow: Dataflow, recycled: dict[Computation, Successors]) -> Iterator[Site]:
    """Where a computation returns recycled storage in another place than its own, as a swap does.

    One copy at the tie might come too late, when the source has been replaced already. So these get a copy of their
    own first, which the scheduler can move; with luck, that one lands in the right place and the tie needs none.
    """
    for computation, successor in recycled.items():
        for path, origin in flow.origins(computation.root):
            if successor.get(origin, path) != path and origin.shape.byte_size:
                yield Site(computation, 0, path)


def needed_copies(timeline: Timeline) -> list[Site]:
    """The sites of the ties whose two sides cannot share a buffer."""
    if not timeline.ties:
        return []
    groups = Groups(timeline)
    costliest_first = sorted(timeline.ties, key=lambda tie: -tie.weight)
    return [tie.site for tie in costliest_first if not groups.join(tie.source, tie.target)]
