"""Loops and branches, whose state is in registers, in local arrays or in the arena, depending on its size."""

import numpy as np
import pytest
from built_programs import built, check_compiled, repeat, together
from random_programs.running import run_on

from pyxla.ir import ElementType

SIZES = [1, 7, 100, 40_000]


def rotate(build, x, y, z):
    return repeat(build, 23, lambda inner, i, x, y, z: [y, z, inner.subtract(x, z)], x, y, z)


def stencil(build, x, count):
    def body(inner, i, count, x):
        return [inner.add(i, 1), count, inner.subtract(inner.pad(x, 0, [(1, -1)]), inner.reverse(x, [0]))]

    start = [build.constant(-9, ElementType.S32), count, x]
    return [x, build.while_loop(lambda inner, i, count, x: inner.compare(i, "LT", count), body, start)[2]]


def same_start(build, x):
    return repeat(build, 21, lambda inner, i, x, y: [inner.add(x, y), x], x, x)


def shift_in_place(build, x):
    def step(inner, i, x):
        half = inner.dynamic_slice(x, [i], [(x.shape.size + 1) // 2])
        return [inner.dynamic_update_slice(x, inner.negate(half), [inner.add(i, 1)])]

    return repeat(build, 4, step, x)


def branching(build, x, y):
    def step(inner, i, x, y):
        branches = [lambda b, x, y: [y, x], lambda b, x, y: [x, x], lambda b, x, y: [b.add(x, y), b.reverse(x, [0])]]
        return inner.conditional(inner.subtract(inner.remainder(i, 4), 1), branches, [x, y])

    return repeat(build, 5, step, x, y)


def nested(build, x, mask):
    def inner_step(inner, i, x, mask):
        return [inner.select(mask, inner.add(x, 1), x), inner.xor(mask, inner.compare(x, "GT", 2))]

    return repeat(
        build, 3, lambda inner, i, x, mask: repeat(inner, 22, inner_step, inner.reverse(x, [0]), mask), x, mask
    )


@pytest.mark.parametrize("size", SIZES)
def test_state_that_moves_between_slots(size):
    cases = [(rotate, "f32[n] " * 3), (stencil, "s32[n] s32[]"), (same_start, "f64[n]"), (shift_in_place, "s16[n]")]
    cases += [(branching, "f32[n] " * 2), (nested, "s8[n] pred[n]")]
    check_compiled(together((function, shapes.replace("[n]", f"[{size}]")) for function, shapes in cases), threads=2)


@pytest.mark.parametrize("size", [7, 40_000])
def test_donated_state(size):
    check_compiled(built(rotate, f"f32[{size}] " * 3, [0, 2]), threads=2)


def test_a_loop_of_more_kernels_than_one_function_takes():
    def step(inner, i, x):
        for _ in range(420):
            x = inner.dynamic_update_slice(x, inner.reshape(i, [1]), [inner.reshape(inner.slice(x, [(0, 1)]), [])])
            i = inner.remainder(inner.add(i, 3), 5)
        return [x]

    check_compiled(built(lambda build, x: repeat(build, 2, step, x), "s32[5]"))


def test_small_products_in_a_loop_whose_rows_end_in_a_shorter_vector():
    def powers(build, x):
        return repeat(build, 9, lambda inner, i, y, x: [inner.remainder(inner.dot(x, y, ([1], [0])), 7), x], x, x)[0]

    check_compiled(together([(powers, each) for each in ("f64[6,6]", "f32[12,12]", "s32[10,10]", "f32[20,20]")]))


def test_a_scan_writes_one_row_a_step():
    def scan(build, rows, carry):
        def step(inner, i, rows, carry):
            carry = inner.add(carry, inner.reshape(inner.dynamic_slice(rows, [i, 0], [1, 5]), [5]))
            return [inner.dynamic_update_slice(rows, inner.reshape(carry, [1, 5]), [i, 0]), carry]

        return repeat(build, 50, step, rows, carry)[0]

    rows = np.arange(250, dtype=np.float32).reshape(50, 5)
    (found,) = run_on("cpu", built(scan, "f32[50,5] f32[5]"), [rows, np.zeros(5, np.float32)])
    np.testing.assert_array_equal(found, rows.cumsum(axis=0))


def test_only_the_rows_that_a_loop_writes_lose_their_first_value():
    def filling(count, place):
        def step(inner, i, rows, row):
            return [
                inner.dynamic_update_slice(rows, inner.reverse(row, [1]), [place(inner, i), 0]),
                inner.add(row, row),
            ]

        return lambda build, row: repeat(build, count, step, build.full(row.shape.with_dimensions((8, 3)), 5), row)

    places = [lambda b, i: i, lambda b, i: b.subtract(7, i), lambda b, i: b.add(i, 1), lambda b, i: b.subtract(i, 1)]
    check_compiled(together((filling(count, place), "s32[1,3]") for count in (7, 8) for place in places))
