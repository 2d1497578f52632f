"""Algebra, constant folding and common subexpressions. Every case must also keep its results."""

import numpy as np
import pytest
from built_programs import built, checked_pass, opcodes
from random_programs.running import run_on

from pyxla.ir import ElementType, Shape, ops
from pyxla.optimize.simplify import simplify

T = ElementType


def scatter_at(build, x, update, start, function="add"):
    op = ops.Scatter(build.reducer(function, T.F32), (0,), (), (0,), 0)
    return build.emit(op, x, build.constant([start], T.S32), update)


def pick_branch(build, x, selector):
    return build.conditional(selector, [lambda b, x: [b.negate(x)], lambda b, x: [b.abs(x)]], [x])


# Each with the parameters, and the opcodes that are to remain.
CASES = {
    "reshapes": (lambda b, x: b.reshape(b.reshape(x, [6, 2]), [12]), "f32[3,4]", ["reshape"]),
    "transposes": (lambda b, x: b.transpose(b.transpose(x, [1, 2, 0]), [1, 2, 0]), "f32[2,3,4]", ["transpose"]),
    "transpose of ones": (lambda b, x: b.transpose(x, [1, 0, 2]), "f32[1,3,4]", ["reshape"]),
    "broadcasts": (lambda b, x: b.broadcast(b.broadcast(x, [2, 3], [1]), [2, 4, 3], [0, 2]), "f32[3]", ["broadcast"]),
    "transposed broadcast": (lambda b, x: b.transpose(b.broadcast(x, [2, 3], [1]), [1, 0]), "f32[3]", ["broadcast"]),
    "slice of one part": (lambda b, x, y: b.slice(b.concatenate([x, y], 0), [(3, 7)]), "f32[3] f32[4]", []),
    "empty padding": (lambda b, x: b.pad(x, 1.0, [(0, 0)]), "f32[3]", []),
    "window that overhangs": (lambda b, x: b.dynamic_slice(x, [9], [2]), "f32[5]", ["slice"]),
    "whole update": (lambda b, x, y, i: b.dynamic_update_slice(x, y, [i]), "f32[5] f32[5] s32[]", []),
    "stray scatter": (lambda b, x, y: scatter_at(b, x, y, 8), "f32[9] f32[2]", []),
    "known scatter": (
        lambda b, x, y: scatter_at(b, x, y, 7),
        "f32[9] f32[2]",
        ["slice", "add", "dynamic-update-slice"],
    ),
    "work on a broadcast": (lambda b, x: b.negate(b.broadcast(x, [4, 3], [1])), "f32[3]", ["negate", "broadcast"]),
    "neutral operands": (lambda b, x: b.subtract(b.add(b.multiply(1.0, x), -0.0), 0.0), "f32[3]", []),
    "neutral integers": (lambda b, x: b.divide(b.add(0, x), 1), "s32[3]", []),
    "known choice": (lambda b, x, y: b.select(b.constant(False), x, y), "f32[3] f32[3]", []),
    "choices made twice": (
        lambda b, c, x, y, z: b.select(c, b.select(c, x, z), b.select(c, z, y)),
        "pred[30] f32[30] f32[30] f32[30]",
        ["select"],
    ),
    "bitcasts": (lambda b, x: b.bitcast_convert(b.bitcast_convert(x, T.S32), T.F32), "f32[3]", []),
    "sum of one term": (lambda b, x: b.reduce(x, 2.0, [0]), "f32[1]", ["reshape", "add"]),
    "true branch": (lambda b, x: pick_branch(b, x, b.constant(True)), "f32[3]", ["negate"]),
    "branch out of range": (lambda b, x: pick_branch(b, x, b.constant(-1, T.S32)), "f32[3]", ["abs"]),
    "constants": (lambda b, x: b.add(x, b.multiply(b.iota(x.shape), b.add(b.iota(x.shape), 1))), "s32[5]", ["add"]),
    "equal work": (lambda b, x: [b.reduce(b.abs(x), 0.0, [0]) for _ in range(2)], "f32[9]", ["abs", "reduce"]),
    "other reducers": (lambda b, x: [b.reduce(x, 0, [0], each) for each in ("add", "or")], "s32[9]", ["reduce"] * 2),
}


@pytest.mark.parametrize("name", CASES)
def test_what_remains(name):
    function, shapes, expected = CASES[name]
    assert opcodes(checked_pass(simplify, built(function, shapes)).entry) == expected


def test_nan_and_the_sign_of_zero_survive():
    def program(build, x):
        return [
            build.add(x, 0.0),
            build.add(x, -0.0),
            build.subtract(x, -0.0),
            build.multiply(x, 0.0),
            build.subtract(x, x),
        ]

    found = run_on("interpreter", simplify(built(program, "f32[2]")), [np.array([-0.0, np.inf], np.float32)])
    assert [str(each.tolist()) for each in found] == [
        "[0.0, inf]",
        "[-0.0, inf]",
        "[0.0, inf]",
        "[-0.0, nan]",
        "[0.0, nan]",
    ]


def test_folding_makes_no_large_constant():
    module = simplify(built(lambda build: build.add(build.iota(Shape(T.F32, (1000, 1000))), 1.0), ""))
    assert all(each.shape.size == 1 for each in module.entry.instructions if each.opcode == "constant")


def test_a_constant_of_equal_elements_becomes_a_broadcast():
    def program(build):
        return [build.constant(np.array(each * 50, np.float32)) for each in ([7, 7], [0.0, -0.0])]

    assert [each.opcode for each in simplify(built(program, "")).entry.root.operands] == ["broadcast", "constant"]


def test_a_concatenation_of_very_many_parts_is_grouped():
    module = checked_pass(simplify, built(lambda build, x, y: build.concatenate([x, y] * 2500, 0), "s32[1] s32[2]"))
    assert max(len(each.operands) for each in module.entry.instructions) <= 100


@pytest.mark.parametrize("count", [20_000, 20_003])
def test_a_histogram_keeps_its_counts(count):
    def histogram(build, bins, indices, weights):
        return build.emit(ops.Scatter(build.reducer("add", T.S32), (), (0,), (0,), 1), bins, indices, weights)

    module = checked_pass(simplify, built(histogram, f"s32[6] s32[{count}] s32[{count}]"))
    assert any(each.op.operand_batching_dims for each in module.entry.instructions if each.opcode == "scatter")


def test_a_histogram_drops_what_falls_just_outside_it():
    def histogram(build, bins, indices, weights):
        return build.emit(ops.Scatter(build.reducer("add", T.S32), (1,), (0,), (0,), 1), bins, indices, weights)

    indices = np.arange(20_000, dtype=np.int32) % 100 - 30
    arguments = [np.zeros((5, 3), np.int32), indices, np.ones((20_000, 3), np.int32)]
    checked_pass(simplify, built(histogram, "s32[5,3] s32[20000] s32[20000,3]"), arguments)


def test_a_histogram_leaves_a_negative_zero_that_no_update_reaches():
    def histogram(build, bins, indices, weights):
        return build.emit(ops.Scatter(build.reducer("add", T.F32), (), (0,), (0,), 1), bins, indices, weights)

    bins, indices, weights = np.float32([-0.0, -0.0, 0.0]), np.zeros(20_000, np.int32), np.ones(20_000, np.float32)
    (found,) = run_on(
        "interpreter", simplify(built(histogram, "f32[3] s32[20000] f32[20000]")), [bins, indices, weights]
    )
    np.add.at(bins, indices, weights)
    assert found.tobytes() == bins.tobytes()


def test_a_slice_is_found_in_an_array_that_was_appended_to_many_times():
    def program(build, x, y):
        for _ in range(1500):
            x = build.concatenate([x, y], 0)
        return build.slice(x, [(1, 3)])

    assert opcodes(checked_pass(simplify, built(program, "f32[3] f32[1]")).entry) == ["slice"]


def test_one_update_a_row_into_zeros_is_a_choice():
    def one_hot(build, indices, values):
        op = ops.Scatter(build.reducer("add", T.F32), (), (1,), (1,), 1, (0,), (0,))
        return build.emit(op, build.full(Shape(T.F32, (30, 5)), 0.0), indices, values)

    assert "scatter" not in opcodes(checked_pass(simplify, built(one_hot, "s32[30] f32[30]")).entry)


@pytest.mark.parametrize(("axis", "is_in_place"), [(1, True), (0, False)])
@pytest.mark.parametrize("way", [1, -1])
def test_a_scatter_that_some_of_a_batch_discard_is_done_in_place(axis, is_in_place, way):
    def program(build, x, indices, updates, mask):
        op = ops.Scatter(build.reducer("add", T.F32), (1,), (0,), (0,), 1, (1,), (0,))
        choices = [build.emit(op, x, indices, updates), x][::way]
        return build.select(build.broadcast(mask, x.shape.dimensions, [axis]), *choices)

    module = built(program, "f32[6,6,5] s32[6,1] f32[6,5] pred[6]")
    values = np.arange(180, dtype=np.float32).reshape(6, 6, 5)
    arguments = [values, np.int32([[0], [5], [2], [9], [-1], [2]]), values[1], np.array([1, 0, 0, 1, 1, 1], bool)]
    assert (checked_pass(simplify, module, arguments).entry.root.opcode == "scatter") == is_in_place
