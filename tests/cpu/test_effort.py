"""Kernels that do little of the work are written shorter, and compute the same."""

import numpy as np
import pytest
from built_programs import built, repeat
from random_programs.generator import generate
from random_programs.running import assert_same, fenced, random_arguments, random_options, run_on

import pyxla
from pyxla.ir import ops
from pyxla.lower import lower
from pyxla_cpu.schedule.effort import Effort, choose_efforts
from pyxla_cpu.schedule.trips import trip_count
from pyxla_cpu.targets import TARGETS


@pytest.fixture(params=[Effort.SCALAR, Effort.VECTOR])
def least_effort(request, monkeypatch, tmp_path):
    def choose(module, target):
        return dict.fromkeys(choose_efforts(module, target), request.param)

    monkeypatch.setenv("PYXLA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("pyxla_cpu.codegen.program.choose_efforts", choose)


@pytest.mark.parametrize("seed", range(200, 206))
def test_random_programs_agree_with_the_interpreter(seed, least_effort):
    module = generate(seed)
    arguments = random_arguments(module, seed=0)
    expected = run_on("interpreter", module, arguments)
    assert_same(run_on("cpu", module, arguments, fenced, **random_options(seed)), expected)


def test_a_long_sum_stays_accurate(least_effort):
    module = built(lambda build, x: build.reduce(x, 0.0, [0]), "f32[16000]")
    np.testing.assert_allclose(run_on("cpu", module, [np.full(16000, 0.1, np.float32)]), 1600, rtol=1e-5)


@pytest.mark.parametrize(("steps", "expected"), [(30, Effort.FULL), (200, Effort.VECTOR), (20_000, Effort.SCALAR)])
def test_work_before_a_loop_gets_less_effort_the_longer_the_loop_is(steps, expected):
    def function(build, x):
        return repeat(build, steps, lambda inner, i, y: [inner.multiply(y, y)], build.add(x, x))

    module = lower(built(function, "f32[40000]"), TARGETS["avx2"]).module
    efforts, entry = choose_efforts(module, TARGETS["avx2"]), module.entry.instructions
    assert [trip_count(each) for each in entry if isinstance(each.op, ops.While)] == [steps]
    assert [efforts[each] for each in entry if each in efforts and each.shape.size > 1] == [expected]


@pytest.mark.parametrize(("start", "step", "expected"), [(0, "add", 1000), (900, "add", 100), (1, "shift-left", None)])
def test_a_trip_count_needs_the_start_and_the_step(start, step, expected):
    module = pyxla.parse(f"""
        test {{ s = (s32[], f32[99]) parameter(0)  i = get-tuple-element(s), index=0  n = s32[] constant(1000)
                ROOT more = compare(i, n), direction=LT }}
        body {{ s = (s32[], f32[99]) parameter(0)  i = get-tuple-element(s), index=0  x = get-tuple-element(s), index=1
                one = s32[] constant(1)  j = {step}(i, one)  y = sine(x)  ROOT t = tuple(j, y) }}
        ENTRY e {{ x = f32[99] parameter(0)  i = s32[] constant({start})  s = tuple(i, x)
                   ROOT w = while(s), condition=test, body=body }}""")
    entry = lower(module, TARGETS["avx2"]).module.entry
    assert [trip_count(each) for each in entry.instructions if isinstance(each.op, ops.While)] == [expected]
