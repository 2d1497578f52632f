"""The work of compiling grows in step with the program. It is counted in function calls and in C, not in time."""

import cProfile

import pytest
from built_programs import built, repeat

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
