"""Operations that combine or order elements with a computation of the program's own.

Each calls that computation on whole arrays, a logarithmic number of times where it can.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pyxla.interpreter.combiner import Combiner
from pyxla.interpreter.evaluation import Evaluator, Value, rule
from pyxla.interpreter.movement import pad
from pyxla.interpreter.numbers import Array, total_order, widen
from pyxla.ir import Instruction, ops

_IN_TURN = 8
"""So few terms are folded from the left, as XLA does: that matters to a reducer that is not associative."""


def _take(arrays: Sequence[Array], index: int | slice | Array, axis: int = -1) -> list[Array]:
    before = (...,) if axis < 0 else (slice(None),) * axis
    return [each[(*before, index)] for each in arrays]


@rule(ops.Reduce, copies=4)
def _reduce(evaluator: Evaluator, op: ops.Reduce, instruction: Instruction, *operands: Array) -> Value:
    combine, count, extents = Combiner(evaluator, op.reducer), len(operands) // 2, operands[0].shape
    kept = [d for d in range(len(extents)) if d not in op.dimensions]
    dimensions, length = [extents[d] for d in kept], math.prod(extents[d] for d in op.dimensions)
    rows = [each.transpose(*kept, *sorted(op.dimensions)).reshape(*dimensions, length) for each in operands[:count]]
    rows, total = combine.enter(rows), combine.enter(operands[count:])
    if combine.ufunc:
        terms = np.ascontiguousarray(rows[0])  # NumPy sums in pairs only along a contiguous axis
        return combine.leave([combine.ufunc.reduce(terms, axis=-1, dtype=terms.dtype, initial=total[0][()])])
    while (length := rows[0].shape[-1]) > _IN_TURN:
        pairs = combine(_take(rows, slice(0, length - 1, 2)), _take(rows, slice(1, length, 2)))
        odd = _take(rows, slice(length - length % 2, length))
        rows = [np.concatenate(parts, -1) for parts in zip(pairs, odd, strict=True)]
    for column in range(length):
        total = combine(total, _take(rows, column))
    return combine.leave([np.broadcast_to(each, dimensions) for each in total])


def window_padding(window: ops.Window) -> list[tuple[int, int, int]]:
    """How the array that a window slides over is padded."""
    return [(each.padding_low, each.padding_high, each.base_dilation - 1) for each in window]


def window_slice(window: ops.WindowDimension, offset: int, positions: int) -> slice:
    """Where the element at `offset` in a window lies in the padded array, for each of the window's positions."""
    start = offset * window.window_dilation
    return slice(start, start + positions * window.stride, window.stride)


@rule(ops.ReduceWindow, copies=12)
def _reduce_window(evaluator: Evaluator, op: ops.ReduceWindow, instruction: Instruction, *operands: Array) -> Value:
    combine, count = Combiner(evaluator, op.reducer), len(operands) // 2
    arrays, initial = combine.enter(operands[:count]), combine.enter(operands[count:])
    dimensions = instruction.shape.leaves()[0][1].dimensions
    if 0 in dimensions or any(each.size == 0 for each in op.window):
        return combine.leave([np.broadcast_to(each, dimensions) for each in initial])
    arrays = [pad(x, value, window_padding(op.window)) for x, value in zip(arrays, initial, strict=True)]
    for axis in reversed(range(len(dimensions))):
        arrays = _slide(combine, arrays, op.window[axis], axis, dimensions[axis])
    return combine.leave(combine(initial, arrays))


def _slide(combine: Combiner, runs: list[Array], window: ops.WindowDimension, axis: int, positions: int) -> list[Array]:
    """Reduce each window along one axis, from runs of 1, 2, 4, ... elements: one for each bit of its size.

    A window of 5 is a run of 1 and then a run of 4. Each length of run is made from two of the length before.
    """
    total: list[Array] = []
    covered, length = 0, 1
    while True:
        if window.size & length:
            part = _take(runs, window_slice(window, covered, positions), axis)
            total = combine(total, part) if total else part
            covered += length
        if covered == window.size:
            return total
        reach = length * window.window_dilation
        runs = combine(_take(runs, slice(-reach), axis), _take(runs, slice(reach, None), axis))
        length *= 2


@rule(ops.SelectAndScatter, copies=12)
def _select_and_scatter(
    evaluator: Evaluator, op: ops.SelectAndScatter, instruction: Instruction, x: Array, source: Array, initial: Array
) -> Value:
    if not x.size:
        return np.broadcast_to(initial, x.shape)
    # The elements go by their row-major numbers. The padding, and a window that has chosen none yet, hold -1.
    numbered = pad(np.arange(x.size).reshape(x.shape), -1, window_padding(op.window))
    flat, chosen = x.reshape(-1), np.full(source.shape, -1)
    for offsets in np.ndindex(*(each.size for each in op.window)):
        candidate = numbered[tuple(map(window_slice, op.window, offsets, source.shape))]
        (stays,) = evaluator.map(op.select, [flat[chosen], flat[candidate]])
        chosen = np.where((candidate < 0) | (stays & (chosen >= 0)), chosen, candidate)
    found = chosen >= 0
    return Combiner(evaluator, op.scatter).scatter([np.broadcast_to(initial, x.shape)], chosen[found], [source[found]])


@rule(ops.Sort, copies=12)
def _sort(evaluator: Evaluator, op: ops.Sort, instruction: Instruction, *operands: Array) -> Value:
    rows = [np.moveaxis(each, op.dimension, -1) for each in operands]

    def out_of_order(first: Array, second: Array) -> Array:
        """Of two arrays of positions. Ties go by position, so every sort is stable."""
        pairs = [(np.take_along_axis(row, first, -1), np.take_along_axis(row, second, -1)) for row in rows]
        (before,) = evaluator.map(op.less, [each for pair in pairs for each in pair])
        (after,) = evaluator.map(op.less, [each for pair in pairs for each in pair[::-1]])
        return np.where(before == after, first > second, after)

    # Most comparators ask for the first operand in rising order: try that, and let the comparator judge it.
    order = np.argsort(widen(rows[0]), axis=-1, kind="stable")
    if out_of_order(order[..., :-1], order[..., 1:]).any():
        for low, high in _sorting_network(order.shape[-1]):
            first, second = order[..., low], order[..., high]
            swap = out_of_order(first, second)
            order[..., low], order[..., high] = np.where(swap, second, first), np.where(swap, first, second)
    results = tuple(np.moveaxis(np.take_along_axis(row, order, -1), -1, op.dimension) for row in rows)
    return results if len(results) > 1 else results[0]


def _sorting_network(length: int) -> Iterator[tuple[Array, Array]]:
    """The rounds of Batcher's merge exchange: in each, the positions to compare, which do not overlap."""
    powers = [1 << bit for bit in reversed(range((length - 1).bit_length()))]
    for p in powers:
        for distance, wanted in [(p, 0), *((q - p, p) for q in powers if q > p)]:
            low = np.flatnonzero((np.arange(length - distance) & p) == wanted)
            yield low, low + distance


@rule(ops.TopK, copies=8)
def _top_k(evaluator: Evaluator, op: ops.TopK, instruction: Instruction, x: Array) -> Value:
    key = total_order(x)
    order = np.argsort(~key if op.largest else key, axis=-1, kind="stable")[..., : op.k]
    return np.take_along_axis(x, order, -1), order.astype(np.int32)
