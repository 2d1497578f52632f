"""Fuses a stretch of work on small arrays into one sparse kernel, if dropping its structural zeros repays that.

    t = multiply(identity, broadcast(y)); u = dot(a, t)     =>     u = fusion(a, y), kind=kCustom

Instructions that cannot be written out, such as loops and factorizations, cut a computation into phases. Whatever is
connected within one phase is a candidate.
"""

from __future__ import annotations

import math
from functools import partial

from pyxla.analysis.patterns import term_count
from pyxla.fusion.clusters import map_sequences
from pyxla.fusion.outline import Outliner
from pyxla.ir import Builder, Computation, Copier, Instruction, Module, ops
from pyxla.ir.graphs import components
from pyxla.loops.scalar import Array
from pyxla.loops.sparse import SPARSE_FUSION, can_unroll, sparse_kernel
from pyxla.machine import CORE_TYPES, Machine

_LARGEST_ARRAY = 1 << 17  # elements, times the terms of each
_LONGEST_SUM = 1024  # terms, which are looked at one by one
_MOST_ELEMENTS = 1 << 24  # in all the arrays of a candidate; more would take many seconds to look at
_MOST_INSTRUCTIONS = 20_000  # of a kernel; gcc's time grows faster than a function's length
_LEAST_COST = 100
_GAIN = 0.8  # of the dense kernels' instructions, whose loops are easier on the instruction cache


def fuse_sparse(module: Module, machine: Machine) -> Module:
    return map_sequences(module, partial(_fuse, machine=machine))


def _fuse(computation: Computation, machine: Machine) -> Computation:
    known, members, phases = _classify(computation)
    edges = [(x, each) for each in members for x in each.operands if x in members and phases[x] == phases[each]]
    chosen = [each for each in components(members, edges) if _repays(computation, known, each, machine)]
    if not chosen:
        return computation
    outliner, inside = Outliner(computation, known), {each for candidate in chosen for each in candidate}
    steps = [[each] for each in computation.instructions if each not in inside] + chosen
    order = {each: number for number, each in enumerate(computation.instructions)}
    for step in sorted(steps, key=lambda each: (phases[each[0]], each[0] in members, order[each[0]])):
        if step[0] in inside:
            outliner.fuse(step, _results(computation, step), partial(ops.Fusion, SPARSE_FUSION))
        else:
            outliner.keep(step[0])
    return outliner.finish()


def _classify(computation: Computation) -> tuple[set[Instruction], dict[Instruction, None], dict[Instruction, int]]:
    """What depends on no argument, what else can be written out, and the phase of each instruction."""
    known, members, phases = set[Instruction](), dict[Instruction, None](), dict[Instruction, int]()
    latest_effect = 0
    for each in computation.instructions:
        are_known = [operand in known for operand in each.operands]
        is_literal = isinstance(each.op, ops.Constant) and each.op.literal and each.shape.element_type in CORE_TYPES
        if (is_literal or can_unroll(each, are_known)) and all(map(_is_small, [each, *each.operands])):
            known.add(each) if all(are_known) else members.setdefault(each)
        phase = max((phases[x] + (x in members and each not in members) for x in each.operands), default=0)
        if each.has_effect:
            phase = latest_effect = max(phase, latest_effect)
        phases[each] = phase
    return known, members, phases


def _is_small(instruction: Instruction) -> bool:
    return 0 < _elements(instruction) <= _LARGEST_ARRAY and term_count(instruction) <= _LONGEST_SUM


def _elements(instruction: Instruction) -> int:
    return instruction.shape.size * term_count(instruction)


def _results(computation: Computation, candidate: list[Instruction]) -> list[Instruction]:
    inside = set(candidate)
    return [x for x in candidate if x is computation.root or not inside.issuperset(computation.users[x])]


def _repays(computation: Computation, known: set[Instruction], candidate: list[Instruction], machine: Machine) -> bool:
    dense = sum(_dense_cost(each, machine) for each in candidate)
    if dense < _LEAST_COST or sum(map(_elements, candidate)) > _MOST_ELEMENTS:
        return False
    function = _outlined(computation, known, candidate)
    operands = [Array("", each.shape.element_type, each.shape.size) for each in function.parameters]
    results = [Array("", each.element_type, each.size) for _, each in function.root.shape.leaves()]
    kernel = sparse_kernel(function, operands, results, machine)
    return kernel is not None and kernel.size <= _MOST_INSTRUCTIONS and kernel.cost < _GAIN * dense


def _outlined(computation: Computation, known: set[Instruction], candidate: list[Instruction]) -> Computation:
    inside, build = set(candidate), Builder()
    outer = dict.fromkeys(x for each in candidate for x in each.operands if x not in inside and x not in known)
    copier = Copier(build, {each: build.parameter(each.shape) for each in outer})
    return build.finish(build.pack([copier.copy(each) for each in _results(computation, candidate)]))


def _dense_cost(instruction: Instruction, machine: Machine) -> float:
    """About how many instructions it takes in a loop nest."""
    if isinstance(instruction.op, ops.View):
        return 0
    shape = instruction.shape
    vectors = math.ceil(shape.size / machine.lanes(shape.element_type.byte_width))
    return vectors * term_count(instruction) * machine.cost(instruction.opcode)
