"""Operations that make or move elements without computing on them. Where NumPy can, they give views."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyxla import native
from pyxla.errors import UnsupportedError
from pyxla.interpreter.evaluation import Evaluator, Value, rule
from pyxla.interpreter.numbers import Array, convert, reinterpret
from pyxla.ir import Instruction, Literal, ops
from pyxla.ir.op import span


def _value_of(literal: Literal) -> Value:
    return tuple(map(_value_of, literal.elements)) if literal.shape.is_tuple else literal.view()


@rule(ops.Constant, copies=0)
def _constant(evaluator: Evaluator, op: ops.Constant, instruction: Instruction) -> Value:
    if op.literal is None:
        raise UnsupportedError(f"{instruction.place}: the constant's value was left out as {{...}}")
    return _value_of(op.literal)


@rule(ops.Iota, copies=0)
def _iota(evaluator: Evaluator, op: ops.Iota, instruction: Instruction) -> Array:
    shape = instruction.shape
    count = shape.dimensions[op.dimension] if shape.size else 0
    native.require_memory(16 * count, f"interpreting {instruction.place}")
    line = convert(np.arange(count), shape.element_type)
    return _spread(line, (op.dimension,), shape.dimensions) if shape.size else line.reshape(shape.dimensions)


@rule(ops.Broadcast, copies=0)
def _broadcast(evaluator: Evaluator, op: ops.Broadcast, instruction: Instruction, x: Array) -> Array:
    return _spread(x, op.dimensions, instruction.shape.dimensions)


def _spread(x: Array, placement: tuple[int, ...], dimensions: tuple[int, ...]) -> Array:
    if placement:
        in_order = x.transpose(sorted(range(x.ndim), key=placement.__getitem__))
        x = in_order[tuple(slice(None) if d in placement else None for d in range(len(dimensions)))]
    return np.broadcast_to(x, dimensions)


@rule(ops.Bitcast, copies=3)
def _bitcast(evaluator: Evaluator, op: ops.Bitcast, instruction: Instruction, x: Array) -> Array:
    source, target = instruction.operands[0].shape, instruction.shape
    if source.is_row_major and target.is_row_major:
        return reinterpret(x, target.element_type, target.dimensions)
    return Literal.from_bytes(target, Literal.of(x, source.element_type).to_bytes(source.layout)).view()


@rule(ops.Reshape)
def _reshape(evaluator: Evaluator, op: ops.Reshape, instruction: Instruction, x: Array) -> Array:
    return x.reshape(instruction.shape.dimensions)


@rule(ops.Transpose, copies=0)
def _transpose(evaluator: Evaluator, op: ops.Transpose, instruction: Instruction, x: Array) -> Array:
    return x.transpose(op.permutation)


@rule(ops.Reverse, copies=0)
def _reverse(evaluator: Evaluator, op: ops.Reverse, instruction: Instruction, x: Array) -> Array:
    return np.flip(x, op.dimensions)


@rule(ops.Slice, copies=0)
def _slice(evaluator: Evaluator, op: ops.Slice, instruction: Instruction, x: Array) -> Array:
    return x[tuple([slice(*each) for each in op.ranges])]


@rule(ops.Concatenate)
def _concatenate(evaluator: Evaluator, op: ops.Concatenate, instruction: Instruction, *parts: Array) -> Array:
    return np.concatenate(parts, op.dimension)


@rule(ops.Pad)
def _pad(evaluator: Evaluator, op: ops.Pad, instruction: Instruction, x: Array, value: Array) -> Array:
    return pad(x, value, op.padding)


def pad(x: Array, value: Array | int, padding: Sequence[tuple[int, int, int]]) -> Array:
    """`x` with `value` before, after and between its elements. A negative edge cuts."""
    if not any(map(any, padding)):
        return x
    dimensions, sources, targets = [], [], []
    for (low, high, interior), size in zip(padding, x.shape, strict=True):
        step = interior + 1
        extent = max(low + span(size, step) + high, 0)
        first = max(-(low // step), 0)  # of the elements that a negative edge spares
        count = min(len(range(low + first * step, extent, step)), max(size - first, 0))
        dimensions.append(extent)
        sources.append(slice(first, first + count))
        targets.append(slice(low + first * step, low + (first + count) * step, step))
    native.require_memory(x.itemsize * np.prod(dimensions, dtype=object), "padding an array")
    result = np.full(dimensions, value, x.dtype)
    result[tuple(targets)] = x[tuple(sources)]
    return result


def _window(whole: Array, sizes: Sequence[int], starts: Sequence[Array]) -> tuple[slice, ...]:
    origin = [
        max(min(int(start), extent - size), 0) for start, extent, size in zip(starts, whole.shape, sizes, strict=True)
    ]
    return tuple([slice(start, start + size) for start, size in zip(origin, sizes, strict=True)])


@rule(ops.DynamicSlice, copies=0)
def _dynamic_slice(
    evaluator: Evaluator, op: ops.DynamicSlice, instruction: Instruction, x: Array, *starts: Array
) -> Array:
    return x[_window(x, op.sizes, starts)]


@rule(ops.DynamicUpdateSlice)
def _dynamic_update_slice(
    evaluator: Evaluator, op: ops.DynamicUpdateSlice, instruction: Instruction, x: Array, update: Array, *starts: Array
) -> Array:
    result = x.copy()
    result[_window(x, update.shape, starts)] = update
    return result


@rule(ops.GetDimensionSize, copies=0)
def _get_dimension_size(evaluator: Evaluator, op: ops.GetDimensionSize, instruction: Instruction, x: Array) -> Array:
    return np.asarray(x.shape[op.dimension]).astype(np.int32)
