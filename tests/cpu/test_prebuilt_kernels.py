"""Tiny programs run on prebuilt kernels, and give the interpreter's results."""

import itertools
from dataclasses import replace

import jax
import numpy as np
import pytest
from random_programs.generator import generate
from random_programs.running import assert_same, fenced, random_arguments, run_on

import pyxla
from pyxla_cpu.prebuilt import from_prebuilt_kernels
from pyxla_cpu.runtime.numpy_call import NumpyProgram

INTEGERS = [np.uint8, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float32, np.float64]
SHIFTS = ["shift-left", "shift-right-logical", "shift-right-arithmetic"]


def edges(dtype):
    if dtype in FLOATS:
        return np.array([np.nan, -np.inf, -3e9, -2.5, -0.0, 0, 0.5, 1.5, 2**31, 2**63, 1e30, np.inf], dtype)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([least, most, *(n for n in (-7, -1, 0, 1, 3, 8, 31, 32, 64) if n >= least)], dtype)


def check(module, arguments):
    artifact = from_prebuilt_kernels(module)
    assert artifact and not artifact.library
    found, expected = NumpyProgram(module, artifact)(*map(fenced, arguments)), run_on("interpreter", module, arguments)
    assert_same(found, expected)
    return found, expected


def test_random_programs():
    modules = (replace(generate(seed, most_elements=60, steps=1 + seed % 4), aliases=()) for seed in range(700))
    taken = [(each, random_arguments(each, 0)) for each in modules if from_prebuilt_kernels(each)]
    for module, arguments in taken:
        check(module, arguments)
    seen = {each.opcode for module, _ in taken for each in module.entry.instructions}
    assert seen >= {"dot", "reduce", "gather", "pad", "reverse", "dynamic-slice", "dynamic-update-slice", "concatenate"}


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_each_function_at_the_ends_of_its_range(dtype):
    x, y = (np.array(each, dtype) for each in zip(*itertools.product(edges(dtype), repeat=2), strict=True))
    binary = ["add", "subtract", "multiply", "divide", "maximum", "minimum"]
    binary += [] if dtype in FLOATS else ["remainder", "and", "or", "xor", *SHIFTS]
    unary = ["abs", "sqrt", "floor", "ceil", "round-nearest-even", "sign", "is-finite"] if dtype in FLOATS else ["not"]
    targets = map(pyxla.ElementType.of, [np.bool_, np.int32, np.int64, *FLOATS])
    cases = [lambda b, x, y, f=f: b.apply(f, x, y) for f in binary]
    cases += [lambda b, x, y, f=f: b.apply(f, x) for f in [*unary, "negate"]]
    cases += [lambda b, x, y, d=d: b.compare(x, d, y) for d in ["EQ", "NE", "LT", "LE", "GT", "GE"]]
    cases += [lambda b, x, y, t=t: b.convert(x, t) for t in targets]
    for case in cases:
        build, shape = pyxla.Builder(), pyxla.Shape(pyxla.ElementType.of(dtype), x.shape)
        (found,), (expected,) = check(build.module(case(build, build.parameter(shape), build.parameter(shape))), [x, y])
        if found.dtype.kind == "f":
            np.testing.assert_array_equal(*(np.signbit(each[expected == 0]) for each in (found, expected)))


def test_a_short_loop_is_written_out():
    key = np.uint32([1, 2])
    check(pyxla.jit(lambda key: jax.random.split(key, 3)).lower(key), [key])


def test_a_long_sum_stays_accurate():
    x = np.float32([2**24, *[1] * 2000])
    module = pyxla.jit(jax.numpy.sum).lower(x)
    assert NumpyProgram(module, from_prebuilt_kernels(module))(x) == [2**24 + 2000]


@pytest.mark.parametrize(
    "function",
    [lambda x: x[:, None] * x, lambda x: jax.lax.fori_loop(0, 10**6, lambda _, y: y + 1, x[0]), jax.numpy.exp],
    ids=["large", "long", "not exact"],
)
def test_other_programs_are_left_to_the_compiler(function):
    assert from_prebuilt_kernels(pyxla.jit(function).lower(np.ones(1000, np.float32))) is None
