"""Elimination on tiny real matrices, written out entry by entry as elementwise HLO over the batch.

A backend keeps such code in registers and vectorises it across the batch, where a call would cost more than the work.
Each function gives what the routine of its name gives.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyxla.ir import Builder, ElementType, Instruction, Shape

Rows = list[list[Instruction]]


def suits(a: Instruction, largest_side: int) -> bool:
    """Whether `a` holds real square matrices that are small enough."""
    shape = a.shape
    is_square = shape.rank >= 2 and shape.dimensions[-1] == shape.dimensions[-2]
    return is_square and shape.element_type.is_float and shape.size > 0 and shape.dimensions[-1] <= largest_side


def lu(build: Builder, a: Instruction) -> list[Instruction]:
    n = a.shape.dimensions[-1]
    rows = [[_entry(build, a, i, j) for j in range(n)] for i in range(n)]
    zero, numbers = build.full_like(rows[0][0], 0), _row_numbers(build, a)
    pivots, singular = [], []
    for j in range(n):
        pivots.append(_swap_in_pivot(build, rows, j, numbers))
        singular.append(build.compare(rows[j][j], "EQ", zero))
        divisor = build.select(singular[j], 1, rows[j][j]) if j < n - 1 else rows[j][j]
        for row in rows[j + 1 :]:
            row[j] = build.divide(row[j], divisor)
            for k in range(j + 1, n):
                row[k] = build.subtract(row[k], build.multiply(row[j], rows[j][k]))
    return [_stack(build, rows), _vector(build, pivots), _first(build, singular, numbers)]


def _swap_in_pivot(build: Builder, rows: Rows, j: int, numbers: Sequence[Instruction]) -> Instruction:
    """Exchange row j with the first that is largest in column j, and give that row's number."""
    largest, number, original = build.abs(rows[j][j]), numbers[j], rows[j]
    for i in range(j + 1, len(rows)):
        size = build.abs(rows[i][j])
        better = build.compare(size, "GT", largest)
        largest, number = build.select(better, size, largest), build.select(better, numbers[i], number)
        rows[j] = [build.select(better, new, old) for new, old in zip(rows[i], rows[j], strict=True)]
    for i in range(j + 1, len(rows)):
        chosen = build.compare(number, "EQ", numbers[i])
        rows[i] = [build.select(chosen, new, old) for new, old in zip(original, rows[i], strict=True)]
    return number


def cholesky(build: Builder, a: Instruction) -> list[Instruction]:
    n = a.shape.dimensions[-1]
    rows = [[_entry(build, a, i, j) for j in range(i + 1)] for i in range(n)]
    zero, failed = build.full_like(rows[0][0], 0), []
    for i, row in enumerate(rows):
        for j in range(i + 1):
            for k in range(j):
                row[j] = build.subtract(row[j], build.multiply(row[k], rows[j][k]))
            row[j] = build.divide(row[j], rows[j][j]) if j < i else row[j]
        failed.append(build.compare(row[i], "LE", zero))
        row[i] = build.sqrt(row[i])
    return [
        _stack(build, [row + [zero] * (n - len(row)) for row in rows]),
        _first(build, failed, _row_numbers(build, a)),
    ]


def triangular_solve(build: Builder, a: Instruction, b: Instruction, lower: bool, unit: bool) -> list[Instruction]:
    *batch, m, n = b.shape.dimensions

    def coefficient(i: int, j: int) -> Instruction:
        entry = _entry(build, a, i, j)
        return entry if n == 1 else build.broadcast(build.reshape(entry, batch), (*batch, 1, n), range(len(batch)))

    solved: dict[int, Instruction] = {}
    for i in range(m) if lower else reversed(range(m)):
        row = build.slice_along(b, len(batch), i, i + 1)
        for j, known in solved.items():
            row = build.subtract(row, build.multiply(coefficient(i, j), known))
        # As in the C, and in OpenBLAS: the reciprocal need not wait for the rows before.
        solved[i] = row if unit else build.multiply(row, build.divide(1, coefficient(i, i)))
    return [build.concatenate([solved[i] for i in range(m)], len(batch))]


def _entry(build: Builder, a: Instruction, i: int, j: int) -> Instruction:
    """One entry of each matrix, as a 1 x 1 matrix."""
    return build.slice(a, [*((0, size) for size in a.shape.dimensions[:-2]), (i, i + 1), (j, j + 1)])


def _row_numbers(build: Builder, a: Instruction) -> list[Instruction]:
    *batch, n, _ = a.shape.dimensions
    return [build.full(Shape(ElementType.S32, (*batch, 1, 1)), i + 1) for i in range(n)]


def _stack(build: Builder, rows: Rows) -> Instruction:
    rank = rows[0][0].shape.rank
    return build.concatenate([build.concatenate(row, rank - 1) for row in rows], rank - 2)


def _vector(build: Builder, entries: list[Instruction]) -> Instruction:
    return build.reshape(_stack(build, [entries]), (*entries[0].shape.dimensions[:-2], len(entries)))


def _first(build: Builder, conditions: Sequence[Instruction], numbers: Sequence[Instruction]) -> Instruction:
    """The number of the first condition that holds, or 0."""
    found = build.full_like(numbers[0], 0)
    for condition, number in zip(conditions[::-1], numbers[::-1], strict=True):
        found = build.select(condition, number, found)
    return build.reshape(found, found.shape.dimensions[:-2])
