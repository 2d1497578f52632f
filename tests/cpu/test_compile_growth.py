"""The work of compiling grows in step with the program. It is counted in function calls and in C, not in time."""

import cProfile

import numpy as np
import pytest
from built_programs import built, repeat
from random_programs.running import run_on

from pyxla.ir import ElementType, Shape, ops
from pyxla_cpu.backend import Compilation
from pyxla_cpu.targets import TARGETS


def chain(step, shape):
    def program(count):
        def function(build, x):
            for number in range(count):
                x = step(build, x, number)
            return x

        return built(function, shape)

    return program


def diamond(build, x, number):
    return build.add(build.reverse(x, [0]), build.pad(x, 0.0, [(1, -1)]))


def shuffle(build, x, number):
    return build.transpose(build.reshape(x, [(2, 3, 5, 7), (5, 7, 3, 2)][number % 2]), [3, 2, 0, 1])


def normalise(build, x, number):
    return build.divide(x, build.broadcast(build.reduce(x, 0.0, [1]), x.shape.dimensions, [0]))


def update(build, x, number):
    return build.dynamic_update_slice(x, build.negate(build.slice(x, [(number + 1, number + 2)])), [number])


def look_up(build, x, number):
    return build.emit(ops.Gather((), (0,), (0,), 1, (1,)), x, x)


def wide(count):
    return built(lambda build, *xs: [build.add(each, xs[0]) for each in xs], "f32[2000] " * count)


def wide_loop(count):
    def step(inner, i, *xs):
        return [inner.add(x, y) for x, y in zip(xs, xs[1:] + xs[:1], strict=True)]

    return built(lambda build, *xs: repeat(build, 100, step, *xs), "f32[5] " * count)


def nested(trips):
    def loop(build, x, depth):
        if not depth:
            return [build.add(x, build.iota(Shape(ElementType.F32, (5,))))]
        return repeat(build, trips, lambda inner, i, x: loop(inner, x, depth - 1), x)

    return lambda count: built(lambda build, x: loop(build, x, count), "f32[5]")


# Each with a size, which is then tripled.
PROGRAMS = {
    "elementwise": (chain(lambda build, x, number: build.multiply(build.abs(x), x), "f32[100]"), 300),
    "diamonds": (chain(diamond, "f32[100]"), 20),
    "shuffles": (chain(shuffle, "f32[210]"), 12),
    "rows": (chain(normalise, "f32[64,256]"), 20),
    "updates": (chain(update, "f32[1000]"), 40),
    "gathers": (chain(look_up, "s32[50]"), 8),
    "wide": (wide, 60),
    "wide loop": (wide_loop, 30),
    "nested loops": (nested(100), 8),
    "nested short loops": (nested(2), 8),
}


def work(module):
    with cProfile.Profile() as profile:
        program = Compilation(module, TARGETS["avx2"], 2).generate()
    return sum(each.callcount for each in profile.getstats()), sum(len(each.text) for each in program.functions)


@pytest.mark.parametrize("name", PROGRAMS)
def test_three_times_the_program_is_about_three_times_the_work(name):
    program, size = PROGRAMS[name]
    for small, large in zip(work(program(size)), work(program(3 * size)), strict=True):
        assert large < 5.5 * small


def functions_of(module):
    return Compilation(module, TARGETS["avx2"], 1).generate().functions


def products(count):
    """Three loops, one inside the other, whose steps each multiply small matrices and keep a copy of an old one."""

    def loop(build, depth, *state):
        def step(inner, i, x, w, old):
            y = loop(inner, depth - 1, x, w, old)[0] if depth else x
            for _ in range(count):
                y = inner.add(inner.dot(y, w, ([1], [0])), old)
            return [y, w, x]

        return repeat(build, 3, step, *state)

    return lambda side: built(lambda build, *state: loop(build, 2, *state), f"s32[{side},{side}] " * 3)


@pytest.mark.parametrize("side", [4, 8, 15, 16, 17])
def test_no_size_of_matrix_makes_a_huge_function(side):
    assert max(len(each.lines) for each in functions_of(products(60)(side))) < 5000


@pytest.mark.parametrize("side", [3, 8])
def test_a_loop_that_is_cut_into_functions_hands_its_state_between_them(side, monkeypatch):
    monkeypatch.setattr("pyxla_cpu.codegen.inlining._LARGEST_LOOP", 20)
    module = products(2)(side)
    assert sum(each.name.startswith("pyxla_loop") for each in functions_of(module)) > 1
    arguments = list(np.random.default_rng(0).integers(-9, 9, (3, side, side), np.int32))
    np.testing.assert_equal(run_on("cpu", module, arguments), run_on("interpreter", module, arguments))


def test_an_array_that_a_loop_only_copies_is_not_spelled_element_by_element():
    def lines(size):
        def function(build, *state):
            return repeat(build, 101, lambda inner, i, v, w, x, y, z: [w, x, y, z, v], *state)

        return sum(len(each.lines) for each in functions_of(built(function, f"f32[{size}] " * 5)))

    assert lines(200) < 2 * lines(20)


def test_a_long_kernel_is_unrolled_only_where_it_does_much_work():
    def lines(size):
        module = chain(lambda build, x, number: build.multiply(build.add(x, number + 1.0), 1.5), f"f32[{size}]")(18)
        return sum(len(each.lines) for each in functions_of(module))

    assert 2 * lines(1024) < lines(1 << 20)


def test_a_long_chain_of_tiny_updates_needs_no_function_for_each():
    module = chain(update, "f32[1000]")(250)
    assert len(functions_of(module)) < 20
    arguments = [np.arange(1000, dtype=np.float32)]
    np.testing.assert_equal(run_on("cpu", module, arguments), run_on("interpreter", module, arguments))
