"""Chooses which kernels are written into the function that runs them.

Inlining spares a kernel a call and a trip through memory, which matters only if it does little. It costs the C compiler
time that grows faster than the function, where kernels that are called are short, and equal ones are compiled once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from pyxla.plugin import Instruction, ops
from pyxla.provisional import instruction_count, own_count, structure
from pyxla_cpu.schedule.effort import Effort
from pyxla_cpu.targets import Target

INLINED_UNROLLING = 240  # statements; only arrays that are read at known offsets stay in registers
_REGION = 6  # statements around even the least kernel
_A_FUNCTION = 40  # statements that take as long to compile as a function and its call
_INLINED_WORK = 4096  # instructions on scalars
_LARGEST_LOOP = 4000  # statements, of a loop that is one function with all that is inside it
_LARGEST_PIECE = 1500  # the same for an inner loop of a larger one
_LONG = 25  # instructions for each array

_TINY_KERNEL = 12  # instructions


def inlined_into(
    loop: Instruction, target: Target, is_piece: bool, efforts: Mapping[Instruction, Effort]
) -> set[Instruction]:
    """All the small kernels and the inner loops, if they fit. Else only kernels of its own, the smallest first."""
    inside = list(_inside(loop, inner_loops=True))
    sizes = {each: _size(each, target) for each in inside if _is_small(each) and not _is_long(each)}
    sizes = {each: size for each, size in sizes.items() if size <= _A_FUNCTION or efforts[each] > Effort.UNROLLED}
    if sum(sizes.values()) <= (_LARGEST_PIECE if is_piece else _LARGEST_LOOP):
        return {*sizes, *(each for each in inside if isinstance(each.op, ops.While))}
    own = sorted(filter(sizes.__contains__, _inside(loop, inner_loops=False)), key=sizes.__getitem__)
    # The more a step does, the less any one call matters.
    room = min(_LARGEST_PIECE * _LARGEST_LOOP / (sum(map(sizes.__getitem__, own)) or 1), _LARGEST_LOOP)
    return {each for each in own if (room := room - sizes[each]) >= 0}


def tiny_kernels(instructions: Iterable[Instruction]) -> set[Instruction]:
    """Those that take the C compiler less time than an empty function does, unless several would share one."""
    alike: dict[object, list[Instruction]] = {}
    for each in filter(_is_small, instructions):
        function = each.callees[0]
        if len(function.instructions) <= _TINY_KERNEL and instruction_count(function) <= _TINY_KERNEL:
            alike.setdefault(structure(function), []).append(each)
    return {each for group in alike.values() if len(group) <= 2 for each in group}


def _inside(control: Instruction, inner_loops: bool) -> Iterator[Instruction]:
    for computation in control.callees:
        for each in computation.instructions:
            yield each
            if isinstance(each.op, ops.Conditional) or (inner_loops and isinstance(each.op, ops.While)):
                yield from _inside(each, inner_loops)


def _is_small(kernel: Instruction) -> bool:
    op = kernel.op
    return isinstance(op, ops.Fusion) and op.kind != "kCustom" and instruction_count(op.function) <= _INLINED_WORK


def _is_long(kernel: Instruction) -> bool:
    """It does so much with each array that a call costs it nothing, as where it draws random numbers."""
    return len(kernel.callees[0].instructions) >= _LONG * (len(kernel.operands) + len(kernel.shape.leaves()))


def _size(kernel: Instruction, target: Target) -> float:
    """About how many statements it is unrolled to. A product brings loads and shuffles with it."""
    instructions = kernel.callees[0].instructions
    work = sum(own_count(each, target.vector_bytes, stores=each is instructions[-1]) for each in instructions)
    products = sum(own_count(x, target.vector_bytes) for x in instructions if isinstance(x.op, ops.Contraction))
    return _REGION + max(len(instructions), min(2 * work + 6 * products, INLINED_UNROLLING))
