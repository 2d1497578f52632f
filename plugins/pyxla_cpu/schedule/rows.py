"""The nests that one task of a row fusion runs. What only they read lives in scratch."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyxla import Shape
from pyxla.plugin import Computation, Instruction, ops
from pyxla.provisional import Array, Nest, Share, Var, nests, read_pointwise, results_of, storage_type
from pyxla_cpu.schedule.scratch import Scratch

_MOST_FIELDS = 15
_FEWEST_ROWS = 16


def task_nests(
    function: Computation, operands: Sequence[Array], results: Sequence[Array], scratch: Scratch, task: Var
) -> list[Nest]:
    arrays = dict(zip(map(_origin, [*function.parameters, *results_of(function)]), [*operands, *results], strict=True))
    fusions = {each: each.op for each in function.instructions if isinstance(each.op, ops.Fusion)}
    last_reader = {_origin(operand): fusion for fusion in fusions for operand in fusion.operands}
    free: list[Array] = []
    found: list[Nest] = []
    for fusion, op in fusions.items():
        sources = list(map(_origin, fusion.operands))
        ending = [arrays[each] for each in dict.fromkeys(sources) if last_reader[each] is fusion and arrays[each].task]
        # What the nest reads for the last time is free for its own results only if it reads that point by point.
        overwritable = {arrays[sources[number]] for number in read_pointwise(fusion)}
        free += [each for each in ending if each in overwritable]
        for number, (_, leaf) in enumerate(fusion.shape.leaves()):
            if (fusion, number) not in arrays:
                fields = 1 if op.kind == "kOutput" else _fields(leaf, task.extent)
                rows = Array(
                    "rows", storage_type(leaf.element_type), leaf.size // task.extent, task=task, fields=fields
                )
                arrays[fusion, number] = scratch.take(rows, instead_of=_pop_alike(free, rows))
        free += [each for each in ending if each not in overwritable]
        writes = [arrays[fusion, number] for number in range(len(fusion.shape.leaves()))]
        found += nests(op.function, [arrays[each] for each in sources], writes, Share(task))
    return found


def _pop_alike(free: list[Array], like: Array) -> Array | None:
    """Remove and give the last array that is laid out the same way, if there is one."""
    for old in reversed(free):
        if (old.size, old.fields, old.type.bits) == (like.size, like.fields, like.type.bits):
            free.remove(old)
            return old
    return None


def _fields(shape: Shape, tasks: int) -> int:
    """The length of the array's rows, if they are too short to fill vectors; else 1."""
    lengths = (math.prod(shape.dimensions[d:]) for d in range(shape.rank + 1))
    length = next(each for each in lengths if each <= _MOST_FIELDS)
    run = shape.size // tasks
    return length if run % length == 0 and run >= _FEWEST_ROWS * length else 1


def _origin(instruction: Instruction) -> tuple[Instruction, int]:
    """The instruction that makes an array, and which of its results that is."""
    if isinstance(instruction.op, ops.GetTupleElement):
        return instruction.operands[0], instruction.op.index
    return instruction, 0
