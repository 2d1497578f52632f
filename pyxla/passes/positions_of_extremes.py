"""Finds an argmax from the maximum, where a program computes both, as dynamic programming does. Likewise argmin.

That takes one comparison a term, and none of them waits for another.
"""

from __future__ import annotations

import numpy as np

from pyxla.ir import Builder, Computation, ElementType, Instruction, Module, map_computations, ops
from pyxla.ir.extremes import first_extreme
from pyxla.ir.patterns import is_fold, monoid_of, uniform_value


def reuse_extremes(module: Module) -> Module:
    return map_computations(module, _reuse)


def _reuse(computation: Computation) -> Computation:
    extremes = {each: found for each in computation.instructions if (found := _extreme_for(each, computation))}
    if not extremes:
        return computation
    build, copies = Builder(computation.name), dict[Instruction, Instruction]()

    def copy(each: Instruction) -> Instruction:
        """An extreme may be needed before its turn, and so may its initial value."""
        if each not in copies:
            copies[each] = build.keep(each.with_operands(tuple(map(copy, each.operands))))
        return copies[each]

    for each in computation.instructions:
        if isinstance(each.op, ops.GetTupleElement) and (search := each.operands[0]) in extremes:
            build.metadata, build.line = search.metadata, search.line
            copies[each] = _first_place(build, copy(search), copy(extremes[search]))
        copy(each)
    return build.finish(copies[computation.root])


def _extreme_for(search: Instruction, computation: Computation) -> Instruction | None:
    """The plain reduction that gives the value whose position alone is asked of `search`."""
    op = search.op
    if not isinstance(op, ops.Reduce) or not search.shape.is_tuple or search is computation.root or not is_fold(search):
        return None
    values, initial = search.operands[0], uniform_value(search.operands[len(search.operands) // 2])
    if not values.shape.element_type.is_float or any(x.op != ops.GetTupleElement(1) for x in computation.users[search]):
        return None
    function = {"GT": "maximum", "LT": "minimum", None: None}[first_extreme(search)]
    for each in computation.users[values]:
        if isinstance(each.op, ops.Reduce) and each.op.dimensions == op.dimensions and each.shape.is_array:
            monoid = monoid_of(each.op.reducer)
            if monoid and monoid.function == function and monoid.identity == initial == uniform_value(each.operands[1]):
                return each
    return None


def _first_place(build: Builder, search: Instruction, extreme: Instruction) -> Instruction:
    assert isinstance(search.op, ops.Reduce)
    (values, places, *_), axes, kind = search.operands, search.op.dimensions, extreme.shape.element_type
    sign = 1 if first_extreme(search) == "GT" else -1
    # The next number short of the extreme. Only the extreme is beyond it, or a NaN; and only a NaN is beyond infinity.
    bits, least = build.bitcast_convert(extreme, ElementType.integer(kind.bits, True)), np.finfo(kind.dtype).tiny
    inwards = build.compare(extreme, "GT" if sign > 0 else "LT", 0)
    short = build.bitcast_convert(build.select(inwards, build.subtract(bits, 1), build.add(bits, 1)), kind)
    short = build.select(build.compare(extreme, "EQ", 0), -sign * float(least), short)
    short = build.select(build.compare(extreme, "NE", extreme), sign * np.inf, short)
    bound = build.broadcast(short, values.shape.dimensions, [d for d in range(values.shape.rank) if d not in axes])
    nowhere = int(np.iinfo(places.shape.element_type.dtype).max)
    candidates = build.select(build.compare(values, "LE" if sign > 0 else "GE", bound), nowhere, places)
    return build.reduce(candidates, nowhere, axes, "minimum")
