"""The compound operations, written out in simpler ones. Both backends run them in this form."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace

from pyxla.errors import UnsupportedError
from pyxla.ir import Builder, ElementType, Instruction, Shape, ops

COMPOUND_OPS = (ops.Scan, ops.TupleSelect, ops.RaggedDot, ops.ScaledDot)


def write_out(build: Builder, instruction: Instruction) -> Instruction:
    """The rule for the operations in `COMPOUND_OPS`."""
    op, operands, shape = instruction.op, instruction.operands, instruction.shape.without_layout()
    if isinstance(op, ops.Scan):
        results = _scan(build, op, operands, [leaf for _, leaf in shape.leaves()])
        return build.pack(results) if shape.is_tuple else results[0]
    if isinstance(op, ops.TupleSelect):
        return _select_leaves(build, *operands)
    if isinstance(op, ops.RaggedDot):
        return _ragged_dot(build, op, shape, *operands)
    assert isinstance(op, ops.ScaledDot)
    factors = [_scaled(build, instruction, x, scales) for x, scales in zip(operands[:2], operands[2:], strict=True)]
    return build.emit(op.dot, *factors, shape=shape)


def _scan(build: Builder, op: ops.Scan, operands: Sequence[Instruction], results: list[Shape]) -> list[Instruction]:
    """A loop whose state is (step, inputs..., outputs..., carries...)."""
    axis, inputs = op.dimension, operands[: len(operands) - op.carry_count]
    outputs = [build.full(each, 0) for each in results[: len(results) - op.carry_count]]
    carries, length = operands[len(inputs) :], inputs[0].shape.dimensions[axis]
    if not length:
        return [*outputs, *carries]

    def step(inner: Builder, count: Instruction, *state: Instruction) -> list[Instruction]:
        sources, rest = state[: len(inputs)], state[len(inputs) :]
        targets, carried = rest[: len(outputs)], rest[len(outputs) :]
        index = inner.subtract(length - 1, count) if op.is_reverse else count
        new = inner.unpack(inner.inline(op.body, [*(_row(inner, x, axis, index) for x in sources), *carried]))
        written = [_with_row(inner, x, axis, index, row) for x, row in zip(targets, new, strict=False)]
        return [inner.add(count, 1), *sources, *written, *new[len(outputs) :]]

    start = [build.constant(0, ElementType.S64), *inputs, *outputs, *carries]
    _, *last = build.while_loop(lambda inner, count, *_: inner.compare(count, "LT", length), step, start)
    return last[len(inputs) :]


def _row_window(x: Instruction, axis: int, index: Instruction) -> tuple[list[Instruction | int], list[int]]:
    starts: list[Instruction | int] = [0] * x.shape.rank
    sizes = list(x.shape.dimensions)
    starts[axis], sizes[axis] = index, 1
    return starts, sizes


def _row(build: Builder, x: Instruction, axis: int, index: Instruction) -> Instruction:
    starts, sizes = _row_window(x, axis, index)
    return build.reshape(build.dynamic_slice(x, starts, sizes), sizes[:axis] + sizes[axis + 1 :])


def _with_row(build: Builder, x: Instruction, axis: int, index: Instruction, row: Instruction) -> Instruction:
    starts, sizes = _row_window(x, axis, index)
    return build.dynamic_update_slice(x, build.reshape(row, sizes), starts)


def _select_leaves(build: Builder, condition: Instruction, x: Instruction, y: Instruction) -> Instruction:
    if not x.shape.is_tuple:
        return build.select(condition, x, y)
    pairs = zip(build.unpack(x), build.unpack(y), strict=True)
    return build.pack([_select_leaves(build, condition, *pair) for pair in pairs])


def _ragged_dot(
    build: Builder, op: ops.RaggedDot, shape: Shape, lhs: Instruction, rhs: Instruction, sizes: Instruction
) -> Instruction:
    """A dot whose left operand has a new last dimension, with one copy for each group, zero outside that group."""
    dot, (axis,), rank = op.dot, op.lhs_ragged, lhs.shape.rank
    if axis in dot.lhs_batch:
        return build.emit(dot, lhs, rhs, shape=shape)
    sizes = build.convert(sizes, ElementType.S64)
    copies = Shape(ElementType.S64, (*lhs.shape.dimensions, sizes.shape.dimensions[-1]))
    placement = (*op.leading(rank), rank) if sizes.shape.rank > 1 else (rank,)
    order = sorted(range(len(placement)), key=placement.__getitem__)
    ends = _running_sums(build, sizes)
    start, end = (
        build.broadcast(build.transpose(each, order), copies.dimensions, sorted(placement))
        for each in (build.subtract(ends, sizes), ends)
    )
    position = build.iota(copies, axis)
    inside = build.and_(build.compare(start, "LE", position), build.compare(position, "LT", end))
    groups = build.select(inside, build.broadcast(lhs, copies.dimensions, range(rank)), 0)
    if op.rhs_group:  # each copy meets its own slice of the right operand, and they are summed
        left, right = (*dot.lhs_contracting, rank), dot.rhs_contracting + op.rhs_group
        return build.emit(replace(dot, lhs_contracting=left, rhs_contracting=right), groups, rhs, shape=shape)
    product = build.emit(dot, groups, rhs, shape=shape)
    first = rank - len(dot.lhs_contracting)  # where the product has the groups
    return build.transpose(product, [first, *(d for d in range(product.shape.rank) if d != first)])


def _running_sums(build: Builder, x: Instruction) -> Instruction:
    if not x.shape.size:
        return x
    dtype, length = x.shape.element_type, x.shape.dimensions[-1]
    behind = (*[ops.WindowDimension()] * (x.shape.rank - 1), ops.WindowDimension(length, padding_low=length - 1))
    return build.emit(ops.ReduceWindow(build.reducer("add", dtype), behind), x, build.constant(0, dtype))


def _scaled(build: Builder, dot: Instruction, x: Instruction, scales: Instruction) -> Instruction:
    """Each block of `x` times its scale. Layouts of scales that suit one accelerator are refused."""
    dimensions, counts = x.shape.dimensions, scales.shape.dimensions or (1,) * x.shape.rank
    sizes = [whole // max(count, 1) for whole, count in zip(dimensions, counts, strict=False)]
    if len(counts) != len(dimensions) or tuple(map(operator.mul, counts, sizes)) != dimensions:
        raise UnsupportedError(f"{dot.place}: the scales {scales.shape} do not cut {x.shape} into equal blocks")
    dtype = ElementType.F64 if x.shape.element_type is ElementType.F64 else ElementType.F32
    blocks = [each for pair in zip(counts, sizes, strict=True) for each in pair]  # which block, and where in it
    spread = build.broadcast(build.reshape(build.convert(scales, dtype), counts), blocks, range(0, len(blocks), 2))
    return build.multiply(build.convert(x, dtype), build.reshape(spread, dimensions))
