"""Finds an argmax from the maximum, where a program computes both, as dynamic programming does. Likewise argmin.

    m = max(x); i = argmax(x)     =>     m = max(x); i = min(select(x < m, nowhere, iota))

That takes one comparison a term, and none of them waits for another.
"""

from __future__ import annotations

import numpy as np

from pyxla.analysis.patterns import is_reduction, monoid_of, uniform_value
from pyxla.ir import (
    Builder,
    Computation,
    Copier,
    ElementType,
    Instruction,
    Module,
    map_computations,
    ops,
    replace_instructions,
)


def reuse_min_max(module: Module) -> Module:
    return map_computations(module, _reuse)


def _reuse(computation: Computation) -> Computation:
    extrema = {each: found for each in computation.instructions if (found := _extremum_for(each, computation))}
    positions = {user for search in extrema for user in computation.users[search]}

    def replacement(copier: Copier, position: Instruction) -> Instruction:
        (search,) = position.operands
        return _first_place(copier.build, copier.copy(search), copier.copy(extrema[search]))

    return replace_instructions(computation, positions, replacement)


def _extremum_for(search: Instruction, computation: Computation) -> Instruction | None:
    """The plain reduction that gives the value whose position alone is asked of `search`."""
    op = search.op
    if not isinstance(op, ops.Reduce) or not op.selects or search is computation.root or not is_reduction(search):
        return None
    values, initial = search.operands[0], uniform_value(search.operands[len(search.operands) // 2])
    if any(x.op != ops.GetTupleElement(1) for x in computation.users[search]):
        return None
    function = "maximum" if op.selects == "GT" else "minimum"
    for each in computation.users[values]:
        if isinstance(each.op, ops.Reduce) and each.op.dimensions == op.dimensions and each.shape.is_array:
            monoid = monoid_of(each.op.reducer)
            if monoid and monoid.function == function and monoid.identity == initial == uniform_value(each.operands[1]):
                return each
    return None


def _first_place(build: Builder, search: Instruction, extremum: Instruction) -> Instruction:
    """The least position whose value does not fall short of the extremum."""
    assert isinstance(search.op, ops.Reduce)
    build.metadata, build.line = search.metadata, search.line
    values, places = search.operands[:2]
    axes, is_maximum = search.op.dimensions, search.op.selects == "GT"
    kept = [d for d in range(values.shape.rank) if d not in axes]
    bound, test = extremum, "NE"
    if values.shape.element_type.is_float:
        bound, test = _next_short_of(build, extremum, is_maximum), "LE" if is_maximum else "GE"
    bound = build.broadcast(bound, values.shape.dimensions, kept)
    # With every bit set for "nowhere", the selection is one `or` with the comparison's mask.
    unsigned = ElementType.integer(places.shape.element_type.bits, signed=False)
    nowhere, falls_short = 2**unsigned.bits - 1, build.compare(values, test, bound)
    candidates = build.select(falls_short, nowhere, build.convert(places, unsigned))
    return build.convert(build.reduce(candidates, nowhere, axes, "minimum"), places.shape.element_type)


def _next_short_of(build: Builder, extremum: Instruction, is_maximum: bool) -> Instruction:
    """The float next below a maximum, or above a minimum. For an extremum that is NaN it is infinity.

    A comparison with NaN fails, so with this bound the one test "falls short" fails for just the terms that are wanted.
    """
    dtype, sign = extremum.shape.element_type, 1 if is_maximum else -1
    bits = build.bitcast_convert(extremum, ElementType.integer(dtype.bits, signed=True))
    towards_zero = build.compare(extremum, "GT" if is_maximum else "LT", 0)
    short = build.bitcast_convert(build.select(towards_zero, build.subtract(bits, 1), build.add(bits, 1)), dtype)
    least_normal = float(np.finfo(dtype.dtype).tiny)  # what lies closer to zero is flushed
    short = build.select(build.compare(extremum, "EQ", 0), -sign * least_normal, short)
    return build.select(build.compare(extremum, "NE", extremum), sign * np.inf, short)
