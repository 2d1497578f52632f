"""Select-and-scatter, the gradient of pooling: each window picks a winner, which receives the window's source element.

For windows of ordinary size both halves are elementwise, and so fuse with their neighbours. The winners are found by
comparing strided slices, one for each place in a window. Then, rather than each window writing to its winner, each
element asks the few windows that cover it whether it has won.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from pyxla.expand.scalar_functions import flat_positions, is_elementwise, map_elements
from pyxla.ir import Builder, ElementType, Instruction, Shape, ops

_MOST_UNROLLED = 64
_PLACE = ElementType.S8
_NO_WINNER, _NO_PLACE = -1, -2  # for a window that lies in the padding, and an element that is not in a window


def expand_select_and_scatter(build: Builder, instruction: Instruction) -> Instruction:
    """The rule."""
    op, (x, source, initial) = instruction.op, instruction.operands
    assert isinstance(op, ops.SelectAndScatter)
    is_small = 0 < math.prod(_span(each) for each in op.window) <= _MOST_UNROLLED
    is_dilated = any(each.base_dilation > 1 for each in op.window)
    if is_small and not is_dilated and is_elementwise(op.select) and is_elementwise(op.scatter):
        return _hand_to_winners(build, op, _winning_places(build, op, x, source.shape), source, initial, x.shape)
    scatter = ops.Scatter(op.scatter, (), (0,), (0,), source.shape.rank)
    blank = build.broadcast(initial, (x.shape.size,))
    return build.reshape(build.emit(scatter, blank, _winning_positions(build, op, x), source), x.shape.dimensions)


def _span(window: ops.WindowDimension) -> int:
    return window.size and (window.size - 1) * window.window_dilation + 1


def _offsets(window: ops.Window) -> list[tuple[int, ...]]:
    """Where each place of a window lies, counted from the window's corner."""
    return list(itertools.product(*(range(0, _span(each), each.window_dilation) for each in window)))


def _pad(build: Builder, x: Instruction, value: Instruction | int, padding: list[tuple[int, int]]) -> Instruction:
    return build.pad(x, value, padding) if any(map(any, padding)) else x


def _winning_places(build: Builder, op: ops.SelectAndScatter, x: Instruction, windows: Shape) -> Instruction:
    """For each window, the number of its place that wins."""

    def at(padded: Instruction, offset: tuple[int, ...]) -> Instruction:
        axes = zip(offset, windows.dimensions, op.window, strict=True)
        return build.slice(padded, [(i, i + (count - 1) * each.stride + 1, each.stride) for i, count, each in axes])

    padding = [(each.padding_low, each.padding_high) for each in op.window]
    is_padded = any(max(edges) > 0 for edges in padding)
    padded = _pad(build, x, 0, padding)
    is_real = _pad(build, build.full(x.shape.with_type(ElementType.PRED), True), False, padding)
    corner, *others = _offsets(op.window)
    best, winner = at(padded, corner), build.full(windows.with_type(_PLACE), 0)
    if is_padded:
        winner = build.select(at(is_real, corner), winner, _NO_WINNER)
    for place, offset in enumerate(others, 1):
        candidate = at(padded, offset)
        (stays,) = map_elements(build, op.select, [best, candidate])
        if is_padded:
            stays = build.and_(stays, build.compare(winner, "NE", _NO_WINNER))
            stays = build.or_(stays, build.not_(at(is_real, offset)))
        best, winner = build.select(stays, best, candidate), build.select(stays, winner, place)
    return winner


def _hand_to_winners(
    build: Builder, op: ops.SelectAndScatter, winners: Instruction, source: Instruction, initial: Instruction, x: Shape
) -> Instruction:
    """Each dimension is cut into cells of one stride. Window i starts at cell i, and may reach into the next few."""
    window, counts = op.window, source.shape.dimensions
    widths = [each.stride if count > 1 else _span(each) for each, count in zip(window, counts, strict=True)]
    reaches = [-(-_span(each) // width) for each, width in zip(window, widths, strict=True)]
    cells = [count + reach - 1 for count, reach in zip(counts, reaches, strict=True)]
    split = [size for pair in zip(cells, widths, strict=True) for size in pair]
    across_cells, within_cell = range(0, len(split), 2), range(1, len(split), 2)
    places = np.full(np.multiply(reaches, widths).astype(int), _NO_PLACE, _PLACE.dtype)
    for place, offset in enumerate(_offsets(window)):
        places[offset] = place

    result = build.broadcast(initial, split)
    # The farthest window comes first, so that source elements are combined in their own order.
    for distance in itertools.product(*(range(reach - 1, -1, -1) for reach in reaches)):
        shift = [(d, reach - 1 - d) for d, reach in zip(distance, reaches, strict=True)]
        own_place = places[tuple(slice(d * width, (d + 1) * width) for d, width in zip(distance, widths, strict=True))]
        winner = build.broadcast(_pad(build, winners, _NO_WINNER, shift), split, across_cells)
        has_won = build.compare(winner, "EQ", build.broadcast(build.constant(own_place), split, within_cell))
        prize = build.broadcast(_pad(build, source, 0, shift), split, across_cells)
        result = build.select(has_won, map_elements(build, op.scatter, [result, prize])[0], result)

    covered = [count * width for count, width in zip(cells, widths, strict=True)]
    axes = zip(window, x.dimensions, covered, strict=True)
    edges = [(-each.padding_low, extent + each.padding_low - size) for each, extent, size in axes]
    return _pad(build, build.reshape(result, covered), initial, edges)


def _winning_positions(build: Builder, op: ops.SelectAndScatter, x: Instruction) -> Instruction:
    """For each window, the flat position in `x` of its winner."""

    def contest(inner: Builder, a: Instruction, i: Instruction, b: Instruction, j: Instruction) -> Instruction:
        # A reduction may take its elements in any order, but `select` is shown the earlier one first.
        in_order = inner.compare(i, "LT", j)
        earlier, later = inner.select(in_order, a, b), inner.select(in_order, b, a)
        first, last = inner.minimum(i, j), inner.maximum(i, j)
        stays = inner.and_(inner.inline(op.select, [earlier, later]), inner.compare(first, "NE", _NO_WINNER))
        return inner.pack([inner.select(stays, earlier, later), inner.select(stays, first, last)])

    positions = flat_positions(build, x.shape.dimensions)
    initial = build.constant(0, x.shape.element_type), build.constant(_NO_WINNER, positions.shape.element_type)
    reducer = build.computation("contest", [each.shape for each in initial] * 2, contest)
    return build.element(build.emit(ops.ReduceWindow(reducer, op.window), x, positions, *initial), 1)
