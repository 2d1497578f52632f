"""The product that `jax.experimental.sparse` leaves to a library on the CPU: a CSR matrix times a dense one."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.ir import Builder, ElementType, Instruction, Shape
from pyxla.routines.routine import INEXACT, VECTOR_BYTES, Job, Routine

_TASK_ROWS = 64
_HIGHEST_INDEX = 2**31 - 1


def _plan(dtype: ElementType, e: int, s: int, k: int, n: int) -> Job:
    if max(e, k) > _HIGHEST_INDEX:
        raise UnsupportedError("a CSR matrix may have up to 2^31 - 1 entries and columns")
    if s < 2:
        raise VerifyError("a CSR matrix needs a row")
    rows, tasks = s - 1, -(-(s - 1) // _TASK_ROWS)
    cost = (e + rows) * (4 + 4 * n * dtype.byte_width // VECTOR_BYTES) // tasks
    return Job([Shape(dtype, (rows, n))], (e, rows, k, n, _TASK_ROWS), cost, tasks=tasks)


def _multiply(values: np.ndarray, starts: np.ndarray, columns: np.ndarray, dense: np.ndarray) -> tuple[Any, ...]:
    """Row i has the entries from `starts[i]` to `starts[i + 1]`. Those after the last row are padding."""
    edges = np.minimum(starts.astype(np.uint32), len(values))
    terms = values[:, None] * dense[np.minimum(columns.astype(np.uint32), len(dense) - 1)]
    return ([terms[first:last].sum(0, dense.dtype) for first, last in pairwise(edges)],)


CSR_TIMES_DENSE = Routine(
    "csr_times_dense", "e #s #e kn", _plan, _multiply, dtypes=(*INEXACT, ElementType.U32, ElementType.U64)
)


def csr_times_dense(build: Builder, instruction: Instruction) -> Instruction:
    """For (values, where each row starts among them, their columns, a dense vector or matrix)."""
    shapes = [each.shape for each in instruction.operands]
    ranks = [each.rank for each in shapes]
    if ranks not in ([1, 1, 1, 1], [1, 1, 1, 2]) or not shapes[1].size or not instruction.shape.is_array:
        raise VerifyError("it takes the three arrays of a CSR matrix, and a vector or a matrix")
    values, starts, columns, dense = instruction.operands
    if not all(each.shape.element_type.is_integer for each in (starts, columns)):
        raise VerifyError("the indices of a CSR matrix must be integers")
    dtype, (k, *rest) = instruction.shape.element_type, dense.shape.dimensions
    result = Shape(dtype, (starts.shape.size - 1, *rest))
    if not values.shape.size or not dense.shape.size or not result.size:
        return build.full(result, 0)

    def indices(x: Instruction) -> Instruction:
        if np.iinfo(x.shape.element_type.dtype).max > _HIGHEST_INDEX:
            x = build.clamp(0, x, _HIGHEST_INDEX)
        return build.convert(x, ElementType.S32)

    wide = dtype if dtype in INEXACT else ElementType.F32
    if dtype.is_integer:  # unsigned, so that they wrap
        wide = ElementType.integer(max(dtype.bits, 32), signed=False)
    values, dense = (build.convert(build.convert(each, dtype), wide) for each in (values, dense))
    matrix = build.reshape(dense, (k, dense.shape.size // k))
    (product,) = CSR_TIMES_DENSE(build, values, indices(starts), indices(columns), matrix)
    return build.convert(build.reshape(product, result.dimensions), dtype)
