"""Where transposes end up. Every case must also keep its results."""

import pytest
from built_programs import built, checked_pass, opcodes

from pyxla.optimize.dot_operands import swap_transposed_dots
from pyxla.optimize.transposes import hoist_transposes


def padded_between(build, x, row):
    padded = build.pad(build.transpose(x, [1, 2, 0]), 1.0, [(0, 0), (1, 0, 1), (0, 3)])
    scaled = build.multiply(padded, build.broadcast(row, padded.shape.dimensions, [0]))
    return [build.transpose(each, [2, 0, 1]) for each in (scaled, build.maximum(scaled, padded))]


def after_a_dot(build, x, y):
    product = build.dot(x, y, ([1], [1]))
    return [build.transpose(each, [1, 0]) for each in (product, build.abs(product), build.negate(product))]


def also_read_as_it_is(build, x):
    sizes = build.abs(build.transpose(x, [1, 0]))
    return [sizes, build.transpose(build.negate(sizes), [1, 0])]


def read_in_two_orders(build, x):
    sizes = build.abs(build.transpose(x, [1, 2, 0]))
    return [build.transpose(sizes, order) for order in ([2, 0, 1], [1, 0, 2])]


@pytest.mark.parametrize(
    ("program", "shapes", "remaining"),
    [
        (padded_between, "f32[2,3,4] f32[3]", 0),
        (after_a_dot, "f32[9,5] f32[4,5]", 0),
        (also_read_as_it_is, "f32[3,5]", 2),
        (read_in_two_orders, "f32[2,3,4]", 3),
        (lambda build, x, y: build.transpose(build.add(x, y), [1, 0]), "f32[3,5] f32[3,5]", 1),
    ],
)
def test_a_transpose_moves_up_only_to_where_it_vanishes(program, shapes, remaining):
    module = checked_pass(lambda each: swap_transposed_dots(hoist_transposes(each)), built(program, shapes))
    assert opcodes(module.entry).count("transpose") == remaining
