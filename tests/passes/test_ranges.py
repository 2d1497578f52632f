"""What is decided from the ranges of integers holds for every value, also where the arithmetic wraps."""

import random

import numpy as np
import pytest
from built_programs import built, checked_pass, opcodes

from pyxla.ir import ElementType
from pyxla.optimize.simplify import simplify

FUNCTIONS = ["add", "subtract", "multiply", "maximum", "minimum", "and", "remainder", "divide", "shift-right-logical"]
DIRECTIONS = ["EQ", "NE", "LT", "LE", "GT", "GE"]


def random_arithmetic(rng, build, x):
    def operand():
        return rng.choice([rng.choice(values), rng.randint(-3, 9), rng.randint(-128, 255)])

    values, results = [x, build.iota(x.shape, 0)], []
    for _ in range(40):
        value = build.apply(rng.choice(FUNCTIONS), rng.choice(values), operand())
        results.append(build.compare(value, rng.choice(DIRECTIONS), operand()))
        through = build.convert(value, rng.choice([ElementType.S8, ElementType.U8, ElementType.S16]))
        moved = build.pad(build.slice_along(value, 0, 1, 256), rng.randint(-3, 9), [(0, 1)])
        chosen = build.select(results[-1], value, operand())
        values.append(rng.choice([value, value, build.convert(through, x.shape.element_type), moved, chosen]))
    return results + values


@pytest.mark.parametrize("kind", [ElementType.S8, ElementType.U8, ElementType.S32])
def test_random_arithmetic_keeps_its_results_for_every_byte(kind):
    every = np.random.default_rng(0).permutation(256).astype(np.int8).astype(kind.dtype)
    comparisons = 0
    for seed in range(40):
        module = built(lambda build, x, seed=seed: random_arithmetic(random.Random(seed), build, x), f"{kind}[256]")
        comparisons += opcodes(checked_pass(simplify, module, [every]).entry).count("compare")
    assert comparisons < 0.9 * 40 * 40


@pytest.mark.parametrize("stride", [300, 2**31 + 7])
def test_the_halves_of_a_counter_are_narrow_where_that_is_exact(stride):
    def halves(build, x):
        counter = build.apply("add", build.apply("multiply", build.iota(x.shape, 0), stride), build.iota(x.shape, 1))
        return [
            build.convert(each, ElementType.U32) for each in (counter, build.apply("shift-right-logical", counter, 32))
        ]

    entry = checked_pass(simplify, built(halves, "u64[200,300]"), [np.zeros((200, 300), np.uint64)]).entry
    assert opcodes(entry).count("convert") == (stride > 300)
