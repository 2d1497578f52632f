"""The product that `jax.experimental.sparse` leaves to a library on the CPU, as a gather and a scatter."""

from __future__ import annotations

from pyxla.errors import VerifyError
from pyxla.ir import Builder, Instruction, Shape, ops


def csr_times_dense(build: Builder, instruction: Instruction) -> Instruction:
    """For (values, where each row starts among them, their columns, a dense vector or matrix)."""
    shapes = [each.shape for each in instruction.operands]
    ranks = [each.rank for each in shapes]
    if ranks not in ([1, 1, 1, 1], [1, 1, 1, 2]) or not shapes[1].size or not instruction.shape.is_array:
        raise VerifyError("it takes the three arrays of a CSR matrix, and a vector or a matrix")
    values, starts, columns, dense = instruction.operands
    count, rest, dtype = values.shape.size, dense.shape.dimensions[1:], instruction.shape.element_type
    total, window = build.full(Shape(dtype, (starts.shape.size - 1, *rest)), 0), (1,) * len(rest)
    if not count or not dense.shape.size:
        return total

    def add_at(array: Instruction, places: Instruction, terms: Instruction, window: tuple[int, ...]) -> Instruction:
        add = build.reducer("add", array.shape.element_type)
        return build.emit(ops.Scatter(add, window, (0,), (0,), 1), array, places, terms)

    # A value's row is the number of rows that end before it. Padding lands past the last row, and so is dropped.
    ends = build.slice_along(starts, 0, 1, starts.shape.size)
    endings = add_at(build.full(ends.shape.with_dimensions((count,)), 0), ends, build.full_like(ends, 1), ())
    running_sum = ops.ReduceWindow(
        build.reducer("add", ends.shape.element_type), (ops.WindowDimension(count, 1, count - 1),)
    )
    rows = build.emit(running_sum, endings, build.constant(0, ends.shape.element_type))
    picked = build.emit(ops.Gather(window, (0,), (0,), 1, (1, *rest)), build.convert(dense, dtype), columns)
    terms = build.multiply(build.broadcast(build.convert(values, dtype), picked.shape.dimensions, [0]), picked)
    return add_at(total, rows, terms, window)
