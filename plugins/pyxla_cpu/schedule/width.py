"""Chooses the width of vectors for a whole program.

The widest can have a price, such as a lower clock. A program that spends its time on scalars and short rows then loses
more than its few long arrays gain.
"""

from __future__ import annotations

from dataclasses import replace

from pyxla import Module
from pyxla.plugin import Computation, ops
from pyxla.provisional import own_count
from pyxla_cpu.schedule.trips import trip_count
from pyxla_cpu.targets import Target

_WIDE, _NARROW = 64, 32  # bytes
_USUAL_STEPS = 50  # of a loop whose count is not known


def suited_target(module: Module, target: Target) -> Target:
    if not target.wide_vector_gain:
        return target
    if _instructions(module, _NARROW) >= target.wide_vector_gain * _instructions(module, _WIDE):
        return target
    return narrowed(target)


def widths(target: Target) -> list[Target]:
    """All that `suited_target` may choose from."""
    return [target, narrowed(target)] if target.wide_vector_gain else [target]


def narrowed(target: Target) -> Target:
    flags = tuple(each.replace("width=512", "width=256") for each in target.flags)
    return replace(target, vector_bytes=_NARROW, flags=flags)


def _instructions(module: Module, vector_bytes: int) -> float:
    """A rough count for one call."""
    counts: dict[Computation, float] = {}
    for computation in module.computations:
        counts[computation] = 0
        for each in computation.instructions:
            inside = sum(counts[callee] for callee in each.callees)
            if isinstance(each.op, ops.While):
                inside *= trip_count(each) or _USUAL_STEPS
            total = counts[computation] + inside + own_count(each, vector_bytes)
            counts[computation] = min(total, 1e100)  # so that deeply nested loops stay finite
    return counts[module.entry]
