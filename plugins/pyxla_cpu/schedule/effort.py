"""Chooses how much C each kernel is worth. Compile time goes with the length of the code, and run time with its work.

The kernels that do least are written shortest, until what they lose is a small share of the computation that they are
in. The choice depends on the program alone, so it gives the same bits with any number of threads.
"""

from __future__ import annotations

from enum import IntEnum
from functools import cache

from pyxla import Module
from pyxla.plugin import Computation, Instruction, ops
from pyxla.provisional import Nest, control_flow, own_count, volume
from pyxla_cpu.schedule.choice import Schedule, choose_schedule
from pyxla_cpu.schedule.trips import trip_count
from pyxla_cpu.targets import Target

_LOST_SHARE = 0.015  # at each effort
_LARGE_SHARE = 0.1
_LIKELY_STEPS = 8  # of a loop with no trip count; too few only gives more kernels the full effort
_SHORT_SUM, _LONG_SUM = 64, 1024  # terms that one accumulator, and one vector of them, sum accurately

_A_CALL = 64 << 10  # vector instructions that take about as long as a call from Python does
_LONG_KERNEL = 32  # instructions


class Effort(IntEnum):
    SCALAR = 0  # plain loops
    VECTOR = 1  # one vector at a time
    UNROLLED = 2  # but long chains of operations are not interleaved
    FULL = 3
    TAILORED = 4  # and a matmul of few terms gets a microkernel of its own


def choose_efforts(module: Module, target: Target) -> dict[Instruction, Effort]:
    """For each fusion. Those that look alike get the same, since equal ones can then be one function."""

    @cache
    def work(instruction: Instruction) -> float:
        match instruction.op:
            case ops.Fusion(function=function):
                moved = (own_count(each, target.vector_bytes, True) for each in (*function.parameters, function.root))
                return total(function) + min(sum(moved), 4 * own_count(function.root, target.vector_bytes, True))
            case ops.While(body=body):
                return min((trip_count(instruction) or _LIKELY_STEPS) * total(body), 1e100)
            case ops.Conditional(branches):
                return min(map(total, branches))
        return own_count(instruction, target.vector_bytes) * target.cost(instruction.opcode)

    @cache
    def total(computation: Computation) -> float:
        return sum(map(work, computation.instructions))

    efforts: dict[Instruction, Effort] = {}
    for computation in control_flow(module.entry):
        fusions = sorted((each for each in computation.instructions if isinstance(each.op, ops.Fusion)), key=work)
        is_entry, share = computation is module.entry, _LOST_SHARE * total(computation)
        rooms = [share, share, 3 * share + _A_CALL * is_entry]
        for fusion in fusions:
            body = fusion.callees[0].instructions
            has_matmul = any(isinstance(x.op, ops.Contraction) for each in body for x in _with_inner(each))
            reduces = has_matmul or any(isinstance(each.op, ops.Reduce) for each in body)
            narrowest = min(leaf.element_type.byte_width for _, leaf in fusion.shape.leaves())
            lanes = max(target.vector_bytes // narrowest, 1)
            losses = [lanes * (1.5 + 2 * reduces), 1 + 3 * has_matmul, 1]
            possible = (Effort(n) for n in range(2 + (len(body) >= _LONG_KERNEL)))
            efforts[fusion] = effort = next((x for x in possible if losses[x] * work(fusion) <= rooms[x]), Effort.FULL)
            if effort < Effort.FULL:
                rooms[effort] -= losses[effort] * work(fusion)
            elif has_matmul and work(fusion) >= _LARGE_SHARE * total(computation):
                efforts[fusion] = Effort.TAILORED
    most: dict[object, Effort] = {}
    for fusion, effort in efforts.items():
        most[_likeness(fusion)] = max(effort, most.get(_likeness(fusion), effort))
    return {fusion: most[_likeness(fusion)] for fusion in efforts}


def schedule_for(nest: Nest, effort: Effort, target: Target) -> Schedule:
    terms = volume(nest.reduced)
    if effort is Effort.SCALAR and terms <= _SHORT_SUM:
        return Schedule(cost=volume(nest.variables) * (terms * len(nest.inner) + len(nest.outer)))
    schedule = choose_schedule(nest, target)
    is_chains = schedule.interleaved and [*schedule.unroll_factors] == [schedule.vector]
    if (effort is Effort.UNROLLED and is_chains) or (effort <= Effort.VECTOR and terms <= _LONG_SUM):
        return schedule._replace(unroll_factors={}, interleaved=False, spread=None)
    return schedule


def _likeness(fusion: Instruction) -> object:
    return fusion.shape, *(each.opcode for each in fusion.callees[0].instructions)


def _with_inner(instruction: Instruction) -> list[Instruction]:
    return [instruction, *(each for callee in instruction.callees for each in callee.instructions)]
