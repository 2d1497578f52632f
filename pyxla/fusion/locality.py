"""How local a dependency is, as one number.

A locality of R says: cut result and operand each into R equal runs of elements, in row-major order, and run i of the
result reads only run i of the operand. That then holds for every divisor of R too, so the locality of a path, or of
several paths together, is the greatest common divisor. `POINTWISE` is 0, which every number divides.

A sum over the last dimension of [6, 8] has the locality 6, and a sum over the first has 1.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from pyxla.analysis.patterns import dimensions_of
from pyxla.ir import Instruction, ops

POINTWISE = 0

Reads = dict[Instruction, int]
"""The stored values that something reads, each with the locality."""


def locality(instruction: Instruction, number: int) -> int:
    """The locality of an instruction's dependency on one operand."""
    if isinstance(instruction.op, (ops.Pointwise, ops.Reshape, ops.GetTupleElement)):
        return POINTWISE
    if not instruction.operands[number].shape.dimensions:
        return 1
    ours, theirs = dimensions_of(instruction), instruction.operands[number].shape.dimensions
    aligned, rows = _aligned_dimensions(instruction, number), 1
    long = ([d for d, size in enumerate(sizes) if size != 1] for sizes in (ours, theirs))
    for our_axis, their_axis in zip(*long, strict=False):
        if aligned.get(our_axis) != their_axis or ours[our_axis] != theirs[their_axis]:
            break
        rows *= ours[our_axis]
    return rows


def reads_through(instruction: Instruction, inlined: Mapping[Instruction, Reads]) -> Reads:
    """What an instruction reads, given what each operand that is computed inside it reads."""
    reads: Reads = {}
    for number, operand in enumerate(instruction.operands):
        if below := inlined.get(operand, {operand: POINTWISE}):
            step = locality(instruction, number)
            if step == POINTWISE and not reads:
                reads.update(below)
                continue
            for source, rows in below.items():
                reads[source] = math.gcd(reads.get(source, POINTWISE), rows, step)
    return reads


def _aligned_dimensions(instruction: Instruction, number: int) -> Mapping[int, int]:
    """For dimensions of the result, the operand's dimension that has the same index, provided it has the same size."""
    rank = instruction.operands[number].shape.rank
    match instruction.op:
        case ops.Broadcast(placement):
            return {ours: theirs for theirs, ours in enumerate(placement)}
        case ops.Transpose(order):
            return dict(enumerate(order))
        case ops.Reduce(dimensions=reduced):
            return dict(enumerate(d for d in range(rank) if d not in reduced))
        case ops.Slice() | ops.DynamicSlice() | ops.Concatenate():
            return {d: d for d in range(rank)}
        case ops.Reverse(reversed_axes):
            return {d: d for d in range(rank) if d not in reversed_axes}
        case ops.Pad(padding):
            return {d: d for d in range(rank) if not any(padding[d])}
        case ops.ReduceWindow(window=window):
            return {d: d for d in range(rank) if window[d] == ops.WindowDimension()}
        case ops.Dot() as dot:
            return dict(enumerate(dot.rhs_batch if number else dot.lhs_batch + dot.lhs_free(rank)))
        case ops.Convolution(dimensions=labels, batch_group_count=1) if number == 0:
            return {labels.output_batch: labels.input_batch}
        case ops.Gather() as gather:
            picks = [d for d in range(instruction.shape.rank) if d not in gather.offset_dims]
            axes = [d for d in range(instruction.operands[1].shape.rank) if d != gather.index_vector_dim]
            if number == 1:
                return dict(zip(picks, axes, strict=True))
            pairs = zip(gather.indices_batching_dims, gather.operand_batching_dims, strict=True)
            return {picks[axes.index(theirs)]: axis for theirs, axis in pairs}
    return {}
