"""The passes that rewrite loops and long reductions. Every case must also keep its results."""

import numpy as np
import pytest
from built_programs import built, checked_pass, opcodes, optimize, repeat

from pyxla.analysis.patterns import term_count
from pyxla.ir import ops
from pyxla.optimize.split_reductions import split_reductions
from pyxla.optimize.while_loops import optimize_loops


def loops_in(computation):
    return [each.op for each in computation.instructions if isinstance(each.op, ops.While)]


def test_work_that_every_step_repeats_leaves_nested_loops():
    def step(inner, i, x, weights):
        return [inner.add(x, inner.dot(weights, weights, ([1], [0]))), weights]

    def program(build, x, weights):
        return repeat(build, 2, lambda inner, i, *state: repeat(inner, 3, step, *state), x, weights)

    module = checked_pass(optimize_loops, built(program, "f32[6,6] f32[6,6]"))
    assert [each for each in module.computations if "dot" in opcodes(each)] == [module.entry]


def test_weights_are_laid_out_in_front_of_a_loop_that_multiplies_a_batch_from_the_left():
    def step(inner, i, x, weights):
        return [inner.apply("tanh", inner.transpose(inner.dot(weights, x, ([1], [1])), [1, 0])), weights]

    module = checked_pass(optimize, built(lambda build, *state: repeat(build, 3, step, *state), "f32[8,16] f32[16,16]"))
    (loop,) = loops_in(module.entry)
    inside = [each for kernel in loop.body.callees for each in kernel.instructions]
    assert [each.op.rhs_contracting for each in inside if each.opcode == "dot"] == [(1,)]
    assert "transpose" in [name for kernel in module.entry.callees for name in opcodes(kernel)]


def test_state_that_only_a_branch_never_taken_reads_is_dropped():
    def step(inner, i, x, log):
        (new,) = inner.conditional(
            inner.constant(True), [lambda b, x, log: [b.abs(x)], lambda b, x, log: [log]], [x, log]
        )
        return [new, inner.apply("sine", log)]

    module = checked_pass(optimize, built(lambda build, *state: repeat(build, 300, step, *state)[0], "f32[9] f32[9]"))
    assert not any("sine" in opcodes(each) for each in module.computations)


def test_state_that_changes_slots_is_not_invariant():
    def step(inner, i, x, y, total):
        return [y, x, inner.add(total, inner.reduce(x, 0.0, [0]))]

    module = checked_pass(
        optimize_loops, built(lambda build, *state: repeat(build, 30, step, *state), "f32[9] f32[9] f32[]")
    )
    assert "reduce" not in opcodes(module.entry)


def test_a_large_broadcast_is_not_carried_through_a_loop():
    def step(inner, i, x, row):
        return [inner.add(x, inner.broadcast(inner.abs(row), x.shape.dimensions, [1])), row]

    module = checked_pass(
        optimize_loops, built(lambda build, *state: repeat(build, 30, step, *state), "f32[90,50] f32[50]")
    )
    assert "abs" in opcodes(module.entry)
    assert "broadcast" not in opcodes(module.entry)


def test_a_constant_in_the_state_moves_into_the_loop():
    def program(build, x):
        return repeat(build, 30, lambda inner, i, x, step: [inner.add(x, step), step], x, build.full_like(x, 2.0))

    (loop,) = loops_in(checked_pass(optimize_loops, built(program, "f32[9]")).entry)
    assert len(loop.body.root.operands) == 2


@pytest.mark.parametrize("count", [-2, 0, 1, 5])
def test_a_short_loop_of_plain_work_is_written_out(count):
    def step(inner, i, x, table):
        return [inner.add(inner.multiply(x, 3), inner.reshape(inner.dynamic_slice(table, [i], [1]), [])), table]

    module = built(lambda build, *state: repeat(build, count, step, *state), "s32[9] s32[4]")
    assert not loops_in(checked_pass(optimize_loops, module).entry)


def test_an_endless_loop_is_not_hoisted_out_of_one_that_never_runs():
    def step(inner, i, x, fixed):
        (never,) = inner.while_loop(lambda b, y: b.compare(y, "EQ", y), lambda b, y: [b.add(y, 1)], [fixed])
        return [inner.add(x, never), fixed]

    module = optimize_loops(built(lambda build, *state: repeat(build, 0, step, *state), "s32[] s32[]"))
    assert len(loops_in(module.entry)) == 1


@pytest.mark.parametrize(
    ("kind", "start", "limit"),
    [("s32", 0, 0), ("s32", 0, 1), ("s32", -2, 3), ("s32", 5, -(2**31)), ("s8", -128, 127), ("u8", 248, 255)],
)
@pytest.mark.parametrize("rotates", [False, True])
def test_an_unrolled_loop_takes_as_many_steps(kind, start, limit, rotates):
    def body(inner, i, limit, x, y):
        new = inner.add(inner.reverse(x, [0]), y)
        return [inner.add(i, 1), limit, *([y, new] if rotates else [new, y])]

    def program(build, *state):
        return build.while_loop(lambda inner, i, limit, *_: inner.compare(i, "LT", limit), body, state)

    module = built(program, f"{kind}[] {kind}[] s32[5000] s32[5000]")
    dtype, values = module.entry.parameters[0].shape.element_type.dtype, np.arange(5000, dtype=np.int32)
    changed = checked_pass(optimize, module, [np.array(start, dtype), np.array(limit, dtype), values, values])
    assert len(loops_in(changed.entry)) == 2


@pytest.mark.parametrize(
    ("shape", "dimensions"),
    [("s32[100003]", [0]), ("s32[3,50021]", [0, 1]), ("s32[9001,5,3]", [0, 2]), ("s32[2,3,40009]", [2])],
)
def test_a_long_reduction_is_split_and_counts_its_initial_value_once(shape, dimensions):
    module = built(lambda build, x: build.reduce(x, 1000, dimensions), shape)
    longest = max(map(term_count, checked_pass(split_reductions, module).entry.instructions))
    assert longest <= term_count(module.entry.root) // 2


def test_a_long_product_with_a_vector_is_split_like_a_sum():
    module = built(lambda build, x, y: build.dot(x, y, ([0], [2]), ([1], [0])), "s32[70001,2] s32[2,3,70001]")
    assert max(map(term_count, checked_pass(split_reductions, module).entry.instructions)) < 35_000
