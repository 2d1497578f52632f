"""Arrays without elements. After this rule nothing computes on one, so no kernel has an empty loop."""

from __future__ import annotations

from dataclasses import replace

from pyxla.expand.flatten_tuples import nest
from pyxla.ir import Builder, Instruction, Literal, Shape, ops

_STRUCTURE = (ops.Parameter, ops.Constant, ops.Tuple, ops.While, ops.Conditional, ops.CustomCall)


def expand_empty(build: Builder, instruction: Instruction) -> Instruction | None:
    """The rule, for an instruction whose result or one of whose operands has no elements."""
    op, operands, shape = instruction.op, instruction.operands, instruction.shape
    if isinstance(op, _STRUCTURE) or instruction.has_effect:
        return None
    results = [leaf for _, leaf in shape.leaves()]
    if not any(each.size for each in results):
        return nest(build, [build.constant(Literal(each)) for each in results], shape)
    match op:
        case ops.Concatenate(dimension):
            return build.concatenate([each for each in operands if each.shape.size], dimension)
        case ops.Pad():
            return build.full(shape, operands[1])
        case ops.SelectAndScatter():
            return build.full(shape, operands[2])
        case ops.DynamicUpdateSlice():
            return operands[0]
        case ops.Reduce() | ops.ReduceWindow():
            return _of_initial_values(build, instruction, results)
        case ops.Gather() if operands[0].shape.size:
            return _gather_from_origin(build, op, *operands)
        case ops.Gather() | ops.Dot() | ops.Convolution() | ops.Fft():
            return build.full(shape, 0)
        case ops.Scatter():
            arrays = operands[: len(results)]
            return _scatter_at_origin(build, op, instruction) if operands[-1].shape.size else nest(build, arrays, shape)
    return None


def _of_initial_values(build: Builder, instruction: Instruction, results: list[Shape]) -> Instruction:
    op, initial = instruction.op, instruction.operands[len(results) :]
    values = list(initial)
    if isinstance(op, ops.ReduceWindow) and all(each.size for each in op.window):
        # Every window lies wholly in the padding, so one of them stands for all.
        sizes = [each.size for each in op.window]
        window = [build.broadcast(each, sizes) for each in initial]
        values = build.unpack(build.emit(ops.Reduce(tuple(range(len(sizes))), op.reducer), *window, *initial))
    return nest(build, map(build.full, results, values), instruction.shape)


# Index vectors without entries start every window at the origin. They get one entry, 0, along a new dimension.


def _zero_indices(build: Builder, indices: Instruction) -> Instruction:
    return build.full(indices.shape.with_dimensions(size or 1 for size in indices.shape.dimensions), 0)


def _with_unit_dimension(build: Builder, x: Instruction) -> Instruction:
    return build.reshape(x, (*x.shape.dimensions, 1))


def _gather_from_origin(build: Builder, op: ops.Gather, x: Instruction, indices: Instruction) -> Instruction:
    new = (x.shape.rank,)
    op = replace(
        op, collapsed_slice_dims=op.collapsed_slice_dims + new, start_index_map=new, slice_sizes=(*op.slice_sizes, 1)
    )
    return build.emit(op, _with_unit_dimension(build, x), _zero_indices(build, indices))


def _scatter_at_origin(build: Builder, op: ops.Scatter, instruction: Instruction) -> Instruction:
    count = len(instruction.operands) // 2
    arrays, (indices, *updates) = instruction.operands[:count], instruction.operands[count:]
    new = (arrays[0].shape.rank,)
    op = replace(op, inserted_window_dims=op.inserted_window_dims + new, start_index_map=new)
    results = build.emit(op, *[_with_unit_dimension(build, x) for x in arrays], _zero_indices(build, indices), *updates)
    reshaped = [build.reshape(each, arrays[0].shape.dimensions) for each in build.unpack(results)]
    return nest(build, reshaped, instruction.shape)
