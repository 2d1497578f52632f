"""Operations that take a function of scalars: map, reduce, reduce-window and scatter.

Kernels can hold such a function if it is elementwise. One that is not, because it branches, loops or uses arrays,
is run one element at a time by a loop here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pyxla.expand.flatten_tuples import nest
from pyxla.ir import Builder, Computation, ElementType, Instruction, Shape, ops

_INDEX = ElementType.S64
_ELEMENTWISE = (ops.Parameter, ops.Constant, ops.Pointwise)

Arrays = Sequence[Instruction]


def is_elementwise(function: Computation) -> bool:
    """Whether it holds only elementwise instructions on scalars, and perhaps a tuple of its results."""
    return all(
        (isinstance(each.op, _ELEMENTWISE) and each.shape.is_array and not each.shape.dimensions)
        or (each is function.root and isinstance(each.op, ops.Tuple))
        for each in function.instructions
    )


def map_elements(build: Builder, function: Computation, arrays: Arrays) -> list[Instruction]:
    """The results of a function of scalars at each index of arrays with the same dimensions."""
    dimensions = arrays[0].shape.dimensions
    if not dimensions:
        return build.unpack(build.inline(function, arrays))
    if not is_elementwise(function):
        return _map_in_a_loop(build, function, arrays)
    values = dict(zip(function.parameters, arrays, strict=True))
    for each in function.instructions:
        if isinstance(each.op, ops.Constant):
            values[each] = build.broadcast(build.emit(each.op, shape=each.shape), dimensions)
        elif each.operands:
            operands = [values[operand] for operand in each.operands]
            values[each] = build.emit(each.op, *operands, shape=each.shape.with_dimensions(dimensions))
    return build.unpack(values[function.root])


def expand_scalar_functions(build: Builder, instruction: Instruction) -> Instruction | None:
    """The rule."""
    operands, count = instruction.operands, len(instruction.operands) // 2
    match instruction.op:
        case ops.Map(function):
            results = map_elements(build, function, operands)
        case ops.Reduce(_, reducer) as op if not is_elementwise(reducer):
            results = _reduce(build, op, operands[:count], operands[count:])
        case ops.ReduceWindow(reducer) as op if not is_elementwise(reducer):
            results = _reduce_window(build, op, operands[:count], operands[count:])
        case ops.Scatter(combiner) as op if not is_elementwise(combiner):
            results = _scatter(build, op, operands[:count], operands[count], operands[count + 1 :])
        case _:
            return None
    return nest(build, results, instruction.shape)


def flat_positions(build: Builder, dimensions: Sequence[int]) -> Instruction:
    """An array whose elements count up from 0 in row-major order."""
    size = math.prod(dimensions)
    return build.reshape(build.iota(Shape(ElementType.S32 if size < 2**31 else _INDEX, (size,))), dimensions)


def _repeat(
    build: Builder,
    count: int,
    step: Callable[[Builder, Instruction, Arrays, Arrays], Arrays],
    state: Arrays,
    fixed: Arrays,
) -> list[Instruction]:
    """The state after `step(builder, i, state, fixed)` for each i below `count`."""
    split = len(state)

    def body(inner: Builder, i: Instruction, *values: Instruction) -> Arrays:
        return [inner.add(i, 1), *step(inner, i, values[:split], values[split:]), *values[split:]]

    start = [build.constant(0, _INDEX), *state, *fixed]
    return build.while_loop(lambda inner, i, *_: inner.compare(i, "LT", count), body, start)[1 : 1 + split]


def _flat(build: Builder, arrays: Arrays) -> list[Instruction]:
    return [build.reshape(each, (each.shape.size,)) for each in arrays]


def _read(build: Builder, vectors: Arrays, i: Instruction) -> list[Instruction]:
    return [build.reshape(build.dynamic_slice(each, [i], (1,)), ()) for each in vectors]


def _write(build: Builder, vectors: Arrays, i: Instruction, scalars: Arrays) -> list[Instruction]:
    pairs = zip(vectors, scalars, strict=True)
    return [build.dynamic_update_slice(vector, build.reshape(scalar, (1,)), [i]) for vector, scalar in pairs]


def _map_in_a_loop(build: Builder, function: Computation, arrays: Arrays) -> list[Instruction]:
    def step(inner: Builder, i: Instruction, results: Arrays, inputs: Arrays) -> Arrays:
        return _write(inner, results, i, map_elements(inner, function, _read(inner, inputs, i)))

    like = arrays[0].shape
    blank = [build.full(each.with_dimensions((like.size,)), 0) for _, each in function.root.shape.leaves()]
    results = _repeat(build, like.size, step, blank, _flat(build, arrays))
    return [build.reshape(each, like.dimensions) for each in results]


def _reduce(build: Builder, op: ops.Reduce, arrays: Arrays, initial: Arrays) -> list[Instruction]:
    """Neighbours are combined in pairs until one is left, which keeps long sums accurate."""
    dimensions = arrays[0].shape.dimensions
    kept = [d for d in range(len(dimensions)) if d not in op.dimensions]
    result = [dimensions[d] for d in kept]
    width = math.prod(result)
    rows = []
    for array, first in zip(arrays, initial, strict=True):
        matrix = build.reshape(
            build.transpose(array, [*sorted(op.dimensions), *kept]), (array.shape.size // width, width)
        )
        rows.append(build.pad(matrix, first, [(1, 0), (0, 0)]))
    while (count := rows[0].shape.dimensions[0]) > 1:
        paired = count - count % 2
        halves = [build.slice_along(each, 0, start, paired, 2) for start in (0, 1) for each in rows]
        pairs = zip(map_elements(build, op.reducer, halves), rows, strict=True)
        rows = [build.concatenate([new, build.slice_along(old, 0, paired, count)], 0) for new, old in pairs]
    return [build.reshape(each, result) for each in rows]


def _reduce_window(build: Builder, op: ops.ReduceWindow, arrays: Arrays, initial: Arrays) -> list[Instruction]:
    """Step i of a loop takes in element i of every window."""
    window = op.window
    counts = [each.positions(extent) for each, extent in zip(window, arrays[0].shape.dimensions, strict=True)]
    spans = [(count - 1) * each.stride + 1 for count, each in zip(counts, window, strict=True)]
    strided = [(0, span, each.stride) for span, each in zip(spans, window, strict=True)]

    def step(inner: Builder, i: Instruction, totals: Arrays, padded: Arrays) -> Arrays:
        starts: list[Instruction] = []
        for each in reversed(window):
            starts.insert(0, inner.multiply(inner.remainder(i, each.size), each.window_dilation))
            i = inner.divide(i, each.size)
        elements = [inner.slice(inner.dynamic_slice(each, starts, spans), strided) for each in padded]
        return map_elements(inner, op.reducer, [*totals, *elements])

    padding = [(each.padding_low, each.padding_high, each.base_dilation - 1) for each in window]
    padded = [build.pad(array, value, padding) for array, value in zip(arrays, initial, strict=True)]
    totals = [build.broadcast(each, counts) for each in initial]
    size = math.prod(each.size for each in window)
    return _repeat(build, size, step, totals, padded) if size else totals


def _scatter(
    build: Builder, op: ops.Scatter, arrays: Arrays, indices: Instruction, updates: Arrays
) -> list[Instruction]:
    def step(inner: Builder, i: Instruction, results: Arrays, fixed: Arrays) -> Arrays:
        def combine(branch: Builder, *values: Instruction) -> Arrays:
            return map_elements(branch, op.combiner, values)

        target, is_inside, *news = _read(inner, fixed, i)
        olds = _read(inner, results, target)
        combined = inner.conditional(is_inside, [combine, lambda _, *values: values[: len(olds)]], [*olds, *news])
        return _write(inner, results, target, combined)

    like = arrays[0].shape
    fixed = _flat(build, [*_scatter_targets(build, op, like, indices, updates[0].shape), *updates])
    results = _repeat(build, updates[0].shape.size, step, _flat(build, arrays), fixed)
    return [build.reshape(each, like.dimensions) for each in results]


def _scatter_targets(build: Builder, op: ops.Scatter, array: Shape, indices: Instruction, updates: Shape) -> Arrays:
    """For each update: its flat position in the array, and whether its whole window lies inside."""
    sizes = [1] * array.rank
    for d, window_dimension in zip(op.windows.operand_window_dims(array.rank), op.update_window_dims, strict=True):
        sizes[d] = updates.dimensions[window_dimension]
    vector, batching = op.index_vector_dim, (op.operand_batching_dims, op.indices_batching_dims)
    gather = ops.Gather(
        op.update_window_dims, op.inserted_window_dims, op.start_index_map, vector, tuple(sizes), *batching
    )
    targets = build.emit(gather, flat_positions(build, array.dimensions), indices)

    # As unsigned numbers, negative starts are too large.
    starts = build.convert(build.convert(indices, _INDEX), ElementType.U64)
    if vector == indices.shape.rank:
        starts = build.reshape(starts, (*indices.shape.dimensions, 1))
    last = build.constant([array.dimensions[d] - sizes[d] for d in op.start_index_map], ElementType.U64)
    fits = build.compare(starts, "LE", build.broadcast(last, starts.shape.dimensions, [vector]))
    placement = [d for d in range(updates.rank) if d not in op.update_window_dims]
    return targets, build.broadcast(build.reduce(fits, True, [vector], "and"), updates.dimensions, placement)
