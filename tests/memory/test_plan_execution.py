"""Plans give the evaluator's results when they are run literally, with no more copies than they need."""

import numpy as np
import pytest
from plan_simulator import Simulator, flatten
from planned_programs import (
    S32,
    S64,
    RandomProgram,
    arguments_for,
    mix,
    mix_reversed,
    module_of,
    pick,
    repeat,
    resize,
    reverse,
    update,
)

from pyxla.interpreter import evaluate
from pyxla.ir import Shape, ops, verify
from pyxla.memory import Space, plan_memory

VECTOR = Shape(S32, (64,))


def checked_plan(module, reschedule=True):
    plan = plan_memory(module, reschedule=reschedule)
    verify(plan.module)
    for seed in range(2):
        arguments = arguments_for(module, seed)
        for found, expected in zip(Simulator(plan)(*arguments), flatten(evaluate(module, *arguments)), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    return plan


def copies(plan, *names):
    """How many vectors are copied in each computation of these names."""
    return [
        sum(each.opcode == "copy" and each.shape.rank > 0 for each in computation.instructions)
        for name in names
        for computation in plan.module.computations
        if computation.name == name
    ]


@pytest.mark.parametrize("reschedule", [False, True])
@pytest.mark.parametrize("seed", range(150))
def test_random_programs_run_right(seed, reschedule):
    checked_plan(RandomProgram(seed).module(), reschedule)


def test_the_same_program_gets_the_same_plan():
    def summary(seed):
        plan = plan_memory(RandomProgram(seed).module(), reschedule=True)
        return [(str(value), plan.location(*value.position)) for value in plan.analysis.values]

    assert [summary(seed) for seed in range(30)] == [summary(seed) for seed in range(30)]


LOOPS = {
    "pointwise": (lambda b, x, y, z: [mix(b, x, z), mix(b, y, z), z], 0),
    "in place": (lambda b, x, y, z: [update(b, update(b, x, y), z), y, z], 0),
    "old value read by a later instruction": (lambda b, x, y, z: [update(b, x, z), mix_reversed(b, y, x), z], 0),
    "replaced after its last reader": (lambda b, x, y, z: [reverse(b, z), mix_reversed(b, y, x), z], 0),
    "replaced, then updated": (lambda b, x, y, z: [update(b, reverse(b, z), z), mix_reversed(b, y, x), z], 0),
    "through a temporary": (lambda b, x, y, z: [reverse(b, reverse(b, x)), y, z], 0),
    "read out of order": (lambda b, x, y, z: [reverse(b, x), y, z], 1),
    "remembered": (lambda b, x, y, z: [mix(b, x, z), x, z], 1),
    "Fibonacci": (lambda b, x, y, z: [mix(b, x, y), x, z], 2),
    "swap": (lambda b, x, y, z: [y, x, z], 3),
    "rotation": (lambda b, x, y, z: [y, z, x], 4),
    "inner loop": (lambda b, x, y, z: repeat(b, 2, lambda b, x, y, z: [update(b, x, z), y, z], [x, y, z]), 0),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_copies_only_what_it_must(name):
    body, expected = LOOPS[name]
    plan = checked_plan(module_of(lambda b, *state: repeat(b, 5, body, state), [VECTOR] * 3, {0: 0, 1: 1, 2: 2}))
    assert sum(copies(plan, "main", "body")) == expected


def test_what_loops_and_branches_only_pass_through_stays_in_its_argument():
    def branches(b, x, table):
        ways = [lambda b, x, table: [mix(b, x, table), table], lambda b, x, table: [x, table]]
        return b.conditional(pick(b, x, 2), ways, [x, table])

    def program(b, x, table):
        return repeat(b, 2, lambda b, *state: repeat(b, 3, branches, state), [x, table])[:1]

    plan = checked_plan(module_of(program, [VECTOR] * 2, {0: 0}))
    assert sum(copies(plan, "main", "body", "branch")) == 0
    assert plan.temp_bytes < VECTOR.byte_size


@pytest.mark.parametrize(("still_needed", "expected"), [(False, 0), (True, 2)])
def test_a_branch_works_in_place_on_an_operand_that_dies_there(still_needed, expected):
    def program(b, x, y):
        x = reverse(b, x)
        (z,) = b.conditional(pick(b, y, 2), [lambda b, x, y: [update(b, x, y)], lambda b, x, y: [x]], [x, y])
        return [mix(b, z, x) if still_needed else z]

    assert sum(copies(checked_plan(module_of(program, [VECTOR] * 2)), "main", "branch")) == expected


def test_an_update_that_reads_its_own_target_through_another_operand_gets_a_copy():
    assert copies(checked_plan(module_of(lambda b, x: [update(b, *[reverse(b, x)] * 2)], [VECTOR])), "main") == [1]


@pytest.mark.parametrize(
    "program",
    [
        lambda b, x, y: [y, x],
        lambda b, x, y: [mix(b, x, x), x],
        lambda b, x, y: [x, x, y, y],
        lambda b, x, y: [reverse(b, y), mix(b, y, x), x, y],
        lambda b, x, y: [b.constant(np.arange(64), S32)] * 2 + [x, b.constant(np.zeros(0), S32)],
    ],
)
@pytest.mark.parametrize("donated", [{}, {0: 0}, {0: 0, 1: 1}, {0: 1, 1: 0}])
def test_every_result_has_storage_of_its_own(program, donated):
    plan = checked_plan(module_of(program, [VECTOR] * 2, donated))
    assert plan.donations == {result: argument for argument, result in donated.items()}


@pytest.mark.parametrize(("temporary", "in_arena"), [(Shape(S32, (32,)), False), (Shape(S64, (16,)), True)])
def test_an_idle_result_holds_temporaries_that_are_no_wider_than_it(temporary, in_arena):
    def program(b, x):
        return [resize(b, resize(b, resize(b, x, temporary), Shape(S32, (1,))), VECTOR)]

    plan = checked_plan(module_of(program, [VECTOR]))
    (made,) = [each for each in plan.module.entry.instructions if each.shape == temporary]
    assert plan.location(made).space is (Space.ARENA if in_arena else Space.RESULT)


def test_rescheduling_consumes_each_large_array_before_it_makes_the_next():
    large = Shape(S32, (10_000,))

    def program(b, x):
        wide = [resize(b, x, large) for _ in range(8)]
        return [resize(b, each, Shape(S32, (1,))) for each in wide]

    module = module_of(program, [VECTOR])
    assert checked_plan(module, reschedule=False).temp_bytes == 8 * large.byte_size
    assert checked_plan(module).temp_bytes == large.byte_size


def test_effects_keep_their_order():
    def program(b, x):
        for name in "abcdef":
            operand = resize(b, x, Shape(S32, (1000 * ord(name) % 7001,)))
            b.emit(ops.CustomCall(name, side_effect=True), operand, shape=Shape.tuple([]))
        return [x]

    plan = plan_memory(module_of(program, [VECTOR]), reschedule=True)
    assert [each.op.target for each in plan.module.entry.instructions if each.has_effect] == list("abcdef")
