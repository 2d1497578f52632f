"""Splits a long reduction into partial ones and a last one over those.

    f32[] sum(f32[65536] x)     =>     f32[] sum(f32[16] sum(reshape(x, [16, 4096])))

That keeps long sums accurate, lets threads share a reduction with few results, and lets one over leading dimensions
fuse with work that goes row by row. The split depends on shapes alone, so results do not depend on the thread count.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from pyxla.analysis.patterns import monoid_of, term_count
from pyxla.ir import Builder, Instruction, Module, ops
from pyxla.ir.rewrite import rewrite_where
from pyxla.machine import PORTABLE, Machine
from pyxla.optimize.widening import widened

_LONGEST_RUN = 4096  # terms that one accumulator may take
_LANES = 4  # a vector holds at least this many accumulators
_FEWEST_PARTS = 4
_FEWEST_SHARED_PARTS = 16  # of a large reduction over its first dimension, which threads could not share otherwise
_SHORTEST_PART = 16  # terms
_THIN = 4  # a product with fewer rows or columns is as good as one with a vector


def split_reductions(module: Module, machine: Machine = PORTABLE) -> Module:
    return rewrite_where(module, ops.Reducing, partial(_split, machine=machine))


def _split(build: Builder, instruction: Instruction, machine: Machine) -> Instruction | None:
    match instruction.op:
        case ops.Reduce() as op if (parts := _part_count(instruction, op, machine)) > 1:
            return _in_parts(build, instruction, op, parts)
        case ops.Dot() as op if term_count(instruction) > _LONGEST_RUN:
            return _thin_dot_as_reduce(build, instruction, op)
    return None


def _part_count(reduce: Instruction, op: ops.Reduce, machine: Machine) -> int:
    source, terms = reduce.operands[0].shape, term_count(reduce)
    if terms < _FEWEST_PARTS * _SHORTEST_PART:
        return 1
    long = [d for d, size in enumerate(source.dimensions) if size > 1]
    accumulators = _LANES if long[-1] in op.dimensions else 1
    parts = -(-terms // (_LONGEST_RUN * accumulators))
    worth_sharing_bytes = (2 if terms == source.size else 8) * machine.part_bytes
    if long[0] in op.dimensions and source.byte_size >= worth_sharing_bytes:
        parts = max(parts, _FEWEST_SHARED_PARTS, source.byte_size // machine.part_bytes)
    return 1 if parts == 1 else min(max(parts, _FEWEST_PARTS), terms // _SHORTEST_PART)


def _even_count(size: int, wanted: int) -> int:
    """The divisor of `size` nearest to `wanted`, within a factor of 2; failing that, `wanted`."""
    divisors = (each for each in range(max(wanted // 2, 2), 2 * wanted + 1) if size % each == 0)
    return min(divisors, key=lambda each: abs(math.log(each / wanted)), default=wanted)


def _in_parts(build: Builder, reduce: Instruction, op: ops.Reduce, parts: int) -> Instruction:
    count = len(reduce.operands) // 2
    arrays, initials = reduce.operands[:count], reduce.operands[count:]
    sizes, reduced = arrays[0].shape.dimensions, sorted(op.dimensions)
    monoid = monoid_of(op.reducer)
    neutral = [build.constant(monoid.identity, initials[0].shape.element_type)] if monoid else initials

    # The first reduced dimensions are left whole for the last step, until one has to be cut.
    whole: list[int] = []
    while parts >= 2 * sizes[reduced[0]]:
        whole.append(reduced.pop(0))
        parts //= sizes[whole[-1]]
    axis, size = reduced[0], sizes[reduced[0]]
    parts = _even_count(size, min(parts, size))

    def reduced_in(start: int, limit: int, pieces: int) -> Sequence[Instruction]:
        cut = (*sizes[:axis], pieces, (limit - start) // pieces, *sizes[axis + 1 :])
        sliced = arrays if limit - start == size else [build.slice_along(each, axis, start, limit) for each in arrays]
        inner = ops.Reduce(tuple(d + 1 for d in reduced), op.reducer, op.selects)
        return build.unpack(build.emit(inner, *(build.reshape(each, cut) for each in sliced), *neutral))

    border = size - size % parts
    totals = reduced_in(0, border, parts)
    if border < size:
        totals = [build.concatenate(pair, axis) for pair in zip(totals, reduced_in(border, size, 1), strict=True)]
    return build.emit(ops.Reduce((*whole, axis), op.reducer), *totals, *initials)


def _thin_dot_as_reduce(build: Builder, dot: Instruction, op: ops.Dot) -> Instruction | None:
    """A matrix product works through its terms in blocks; a product with a vector has to be split like any sum."""
    lhs, rhs = dot.operands
    batch, left, right = len(op.lhs_batch), op.lhs_free(lhs.shape.rank), op.rhs_free(rhs.shape.rank)
    kept = dot.shape.dimensions
    if min(math.prod(kept[batch : batch + len(left)]), math.prod(kept[batch + len(left) :])) >= _THIN:
        return None
    full = (*kept, *(lhs.shape.dimensions[d] for d in op.lhs_contracting))
    summed = range(len(kept), len(full))

    def spread(operand: Instruction, axes: Sequence[int], first_free: int, free: int) -> Instruction:
        placed = dict(zip(axes, [*range(batch), *range(first_free, first_free + free), *summed], strict=True))
        return build.broadcast(widened(build, operand, dot.shape.element_type), full, [placed[d] for d in sorted(axes)])

    product = build.multiply(
        spread(lhs, op.lhs_batch + left + op.lhs_contracting, batch, len(left)),
        spread(rhs, op.rhs_batch + right + op.rhs_contracting, batch + len(left), len(right)),
    )
    return build.reduce(product, 0, summed)
