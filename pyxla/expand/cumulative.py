"""Cumulative sums and their kin, which arrive as a reduce-window as long as the array, and so take quadratic time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pyxla.analysis.patterns import plain_function
from pyxla.interpreter import evaluate
from pyxla.ir import Builder, Computation, ElementType, Instruction, Module, Shape, ops
from pyxla.routines.scan import FUNCTIONS, SCAN

_SHORT = 8  # up to this length the window is cheap, and fuses with its neighbours
_WIDE = 16  # from this many columns on, vectors across them beat a scan of each
_ROUNDING_ADDS_UP = 256  # from this length on, a running f32 sum is kept in f64


def expand_cumulative(build: Builder, instruction: Instruction) -> Instruction | None:
    """The rule, for a window that moves along one dimension, is as long as that, and is padded on one side."""
    op = instruction.op
    assert isinstance(op, ops.ReduceWindow)
    count = len(instruction.operands) // 2
    arrays, initials = instruction.operands[:count], instruction.operands[count:]
    moving = [d for d, window in enumerate(op.window) if window != ops.WindowDimension()]
    if len(moving) != 1 or not arrays[0].shape.size:
        return None
    (dimension,) = moving
    window, length = op.window[dimension], arrays[0].shape.dimensions[dimension]
    padding, backwards = window.padding_low or window.padding_high, not window.padding_low
    expected = ops.WindowDimension(length, 1, *((0, padding) if backwards else (padding, 0)))
    if length <= _SHORT or window != expected or padding < length - 1 or not _absorbs_itself(op.reducer, initials):
        return None

    function = _scanned_function(op.reducer)
    if function:
        scans = [_scan(build, arrays[0], function, dimension, backwards)]
    else:
        scans = _scan_by_doubling(build, arrays, initials, op.reducer, dimension, backwards)
    if padding >= length:  # one more element of padding makes the scan exclusive
        edge = (0, padding - length + 1) if backwards else (padding - length + 1, 0)
        edges = [edge if d == dimension else (0, 0) for d in range(len(op.window))]
        scans = [build.pad(scan, initial, edges) for scan, initial in zip(scans, initials, strict=True)]
    starts = [build.full_like(scan, initial) for scan, initial in zip(scans, initials, strict=True)]
    results = _combine(build, op.reducer, starts, scans)
    return build.pack(results) if count > 1 else results[0]


def _absorbs_itself(reducer: Computation, initials: Sequence[Instruction]) -> bool:
    """Whether it is all the same how many copies of the initial value the padding brings into a window."""
    function = _scanned_function(reducer)
    if function in ("maximum", "minimum"):
        return True
    literals = [each.op.literal if isinstance(each.op, ops.Constant) else None for each in initials]
    values = [each.view() for each in literals if each is not None]
    if len(values) < len(initials) or reducer.has_effect:
        return False
    if function:
        return bool(values[0] == (0 if function == "add" else 1))
    twice = evaluate(Module(reducer.name, reducer), *values, *values)
    return all(map(np.array_equal, twice if isinstance(twice, tuple) else [twice], values))


def _scanned_function(reducer: Computation) -> str | None:
    """The function that `_scan` knows, if the reducer only applies it to its two parameters."""
    function, dtype = plain_function(reducer), reducer.root.shape.element_type
    if dtype is ElementType.PRED:
        return {"or": "maximum", "and": "minimum"}.get(function or "")
    known = ("add",) if dtype.is_complex else ("add", "multiply", "maximum", "minimum")
    return function if function in known else None


def _scan(build: Builder, x: Instruction, function: str, dimension: int, backwards: bool) -> Instruction:
    dtype, rank = x.shape.element_type, x.shape.rank
    if dtype.is_complex:
        parts = (_scan(build, build.apply(part, x), function, dimension, backwards) for part in ("real", "imag"))
        return build.apply("complex", *parts)
    if dtype.bits < 32:
        x = build.convert(x, ElementType.F32 if dtype.is_float else ElementType.S32)
    if math.prod(x.shape.dimensions[dimension + 1 :]) >= _WIDE:
        return build.convert(_scan_by_slices(build, x, function, dimension, backwards), dtype)
    rows = build.transpose(x, (*range(dimension), *range(dimension + 1, rank), dimension))
    wide = rows.shape.element_type
    if wide.is_signed and function in ("add", "multiply"):
        rows = build.bitcast_convert(rows, ElementType.integer(wide.bits, signed=False))
    (rows,) = SCAN(build, rows, function=FUNCTIONS.index(function), backwards=backwards)
    rows = build.bitcast_convert(rows, wide)
    return build.convert(build.transpose(rows, (*range(dimension), rank - 1, *range(dimension, rank - 1))), dtype)


def _scan_by_slices(build: Builder, x: Instruction, function: str, dimension: int, backwards: bool) -> Instruction:
    """A loop that takes in one slice across `dimension` at a time, and overwrites it with the total so far."""
    dtype, length = x.shape.element_type, x.shape.dimensions[dimension]
    wide = ElementType.F64 if dtype.is_float and function == "add" and length >= _ROUNDING_ADDS_UP else dtype
    first = length - 1 if backwards else 0

    def take_in(build: Builder, step: Instruction, total: Instruction, x: Instruction) -> list[Instruction]:
        position = build.subtract(first, step) if backwards else step
        starts = [position if d == dimension else 0 for d in range(x.shape.rank)]
        piece = build.convert(build.dynamic_slice(x, starts, total.shape.dimensions), wide)
        total = build.apply(function, total, piece)
        return [build.add(step, 1), total, build.dynamic_update_slice(x, build.convert(total, dtype), starts)]

    total = build.convert(build.slice_along(x, dimension, first, first + 1), wide)
    start = [build.full(Shape(ElementType.S32), 1), total, x]
    return build.while_loop(lambda b, step, *_: b.compare(step, "LT", length), take_in, start)[2]


def _scan_by_doubling(
    build: Builder,
    arrays: Sequence[Instruction],
    initials: Sequence[Instruction],
    reducer: Computation,
    dimension: int,
    backwards: bool,
) -> list[Instruction]:
    """For any associative reducer: each round doubles the number of elements that every total covers."""
    shape = arrays[0].shape
    length = shape.dimensions[dimension]

    def double(build: Builder, reach: Instruction, *totals: Instruction) -> list[Instruction]:
        edge = (0, length) if backwards else (length, 0)
        edges = [edge if d == dimension else (0, 0) for d in range(shape.rank)]
        start = reach if backwards else build.subtract(length, reach)
        starts = [start if d == dimension else 0 for d in range(shape.rank)]
        padded = [build.pad(total, build.emit(each.op), edges) for total, each in zip(totals, initials, strict=True)]
        shifted = [build.dynamic_slice(each, starts, shape.dimensions) for each in padded]
        earlier, later = (totals, shifted) if backwards else (shifted, totals)
        return [build.add(reach, reach), *_combine(build, reducer, earlier, later)]

    start = [build.full(Shape(ElementType.S64), 1), *arrays]
    return build.while_loop(lambda b, reach, *_: b.compare(reach, "LT", length), double, start)[1:]


def _combine(
    build: Builder, reducer: Computation, earlier: Sequence[Instruction], later: Sequence[Instruction]
) -> list[Instruction]:
    """The reducer, applied at each index."""
    scalars = [each.shape for each in reducer.parameters]
    outputs = [
        build.computation("combine", scalars, lambda b, *x, i=i: b.unpack(b.inline(reducer, x))[i])
        for i in range(len(earlier))
    ]
    return [build.emit(ops.Map(each), *earlier, *later) for each in outputs]
