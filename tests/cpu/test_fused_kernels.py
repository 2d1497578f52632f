"""Reductions, rows, moved elements and scatters, at sizes that need vector tails, tasks and threads."""

import math

import numpy as np
import pytest
from built_programs import WIDTHS, built, check_compiled, together
from random_programs.running import assert_same, fenced, random_arguments, run_on, with_fractions

import pyxla
from pyxla.ir import ElementType, ops

OPTIONS = [{"threads": 3}, {"threads": 1, "target": "portable"}]


def reduction(shape, dimensions, function="add", initial=0):
    return lambda build, x: build.reduce(x, initial, dimensions, function), shape


def centred(build, x):
    """Shaped like a softmax."""
    sizes = x.shape.dimensions
    shifted = build.subtract(x, build.broadcast(build.reduce(x, -math.inf, [1], "maximum"), sizes, [0]))
    square = build.multiply(shifted, shifted)
    return build.subtract(square, build.broadcast(build.reduce(square, 0.0, [1]), sizes, [0]))


def scatter(build, x, indices, updates, function="add"):
    """Of whole rows."""
    op = ops.Scatter(build.reducer(function, x.shape.element_type), tuple(range(1, x.shape.rank)), (0,), (0,), 1)
    return build.emit(op, x, indices, updates)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_reductions_over_any_dimensions(options):
    cases = [reduction("f32[67,45,23]", dimensions) for dimensions in ([0], [1], [2], [0, 2], [0, 1, 2])]
    cases += [reduction("s32[100003]", [0], initial=5), reduction("f64[20011,7]", [0], "minimum", 3.0)]
    cases += [reduction("pred[333,5]", [1], "and", True), reduction("u8[19,70]", [1], "xor")]
    check_compiled(together(cases), copy=fenced, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_elements_that_are_transposed_strided_padded_or_joined(options):
    cases = [
        (lambda build, x: build.transpose(x, [1, 0]), shape) for shape in ("f32[131,70]", "f64[33,41]", "u8[40,67]")
    ]
    cases += [
        (lambda build, x: build.transpose(x, [2, 0, 1]), "s32[9,21,3]"),
        (lambda build, x: build.slice(x, [(1, 200, 2)]), "f32[200]"),
        (lambda build, x: build.reverse(x, [1]), "s16[5,77]"),
        (lambda build, x: build.pad(x, 9.0, [(2, -1), (-3, 4, 1)]), "f32[20,41]"),
        (lambda build, x, y: build.concatenate([x, y, x], 1), "f32[7,19] f32[7,2]"),
        (lambda build, x, y: build.concatenate([x, y] * 40, 0), "s32[3] s32[18]"),
    ]
    check_compiled(together(cases), copy=fenced, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("donated", [[], [0]])
def test_rows_go_through_several_nests(donated, options):
    check_compiled(built(centred, "f32[420,333]", donated), copy=fenced, **options)


@pytest.mark.parametrize("target", WIDTHS)
@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_sums_and_extremes_of_long_rows_keep_nan_and_signed_zero(kind, target):
    def spread(build, x):
        pairs = (-0.0, "add"), (-math.inf, "maximum"), (math.inf, "minimum")
        totals = [build.reduce(x, initial, [1], function) for initial, function in pairs]
        return [*totals, *(build.multiply(x, build.broadcast(each, x.shape.dimensions, [0])) for each in totals)]

    module = built(spread, f"{kind}[96,299]")
    (x,) = random_arguments(module, seed=0)
    x[:4] = [[0.0], [-0.0], [0.0], [-0.0]]
    x[2, 298], x[3, 290], x[4, 0], x[5, 298], x[6, 295], x[7, 297] = -0.0, 0.0, np.nan, np.nan, np.inf, -99
    found, expected = run_on("cpu", module, [x], copy=fenced, target=target), run_on("interpreter", module, [x])
    assert_same(found, expected)
    np.testing.assert_array_equal(np.signbit(found[1][:4]), [False, True, False, False])
    np.testing.assert_array_equal(np.signbit(found[2][:4]), [False, True, True, True])


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_border_around_images(options):
    def padded(build, x):
        image = build.pad(build.add(x, x), 3, [(0, 0), (2, 1), (0, 3), (0, 0)])
        return [image, build.reduce(image, 0, [1, 2])]

    shapes = "f32[1,41,37,3]", "f64[12,9,11,19]", "s8[2,20,20,8]"
    check_compiled(together([(padded, each) for each in shapes]), copy=fenced, **options)


def test_rows_need_no_array_between_their_nests():
    assert pyxla.compile(built(centred, "f32[512,512]")).memory_analysis().temp_size_in_bytes < 512 * 512


def test_a_donated_array_is_not_overwritten_while_other_rows_need_it():
    def program(build, x):
        return build.add(centred(build, x), build.reverse(x, [0]))

    check_compiled(built(program, "f32[256,100]", [0]), threads=2)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_scatters_with_repeated_and_stray_indices(options):
    cases = [(scatter, "f32[6] s32[20001] f32[20001]"), (scatter, "f32[5,300] s64[403] f32[403,300]")]
    cases += [(lambda *given: scatter(*given, "maximum"), "s32[7,3] s8[100] s32[100,3]")]
    cases += [(scatter, f"{kind}[6,{row}] s32[3001] {kind}[3001,{row}]") for kind, row in [("f32", 45), ("u8", 200)]]
    check_compiled(together(cases), copy=fenced, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_long_chains_that_take_turns_before_and_after_a_fold(options):
    def chain(build, x):
        for step in range(15):
            x = build.xor(build.multiply(x, 2 * step + 3), step)
        return x

    def program(build, x):
        terms = chain(build, x)
        return [terms, *(chain(build, build.reduce(chain(build, build.add(x, d)), 0, [d])) for d in (0, 1))]

    cases = [(program, f"s32[{rows},{columns}]") for rows, columns in [(3, 67), (131, 43), (9, 1001)]]
    check_compiled(together(cases), copy=fenced, **options)


@pytest.mark.parametrize(("dtype", "with_values"), [(np.float32, False), (np.float32, True), (np.float16, False)])
def test_argmax_finds_the_first_of_equal_values_and_of_nans(dtype, with_values):
    rng = np.random.default_rng(0)
    ties = [rng.integers(5, size=shape).astype(dtype) for shape in [(70, 20), (100_003,)]]
    arrays = [*ties, *(np.where(x == 2, np.nan, x) for x in ties), np.full(50, -np.inf, dtype)]

    def extremes(arrays):
        finders = [(x, find) for x in arrays for find in (x.argmax, x.argmin, *[x.max, x.min] * with_values)]
        return [find(axis=int(np.argmax(x.shape))) for x, find in finders]

    for found, expected in zip(pyxla.jit(extremes)(arrays), extremes(arrays), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_long_sum_is_accurate():
    count = 3_000_017
    cases = [reduction(f"f32[{count}]", [0]), reduction("f32[1000003,3]", [0])]
    cases += [(lambda build, x: build.dot(x, x, ([0], [0])), shape) for shape in (f"f32[{count}]", "f32[400000,8]")]
    module = together(cases)
    tenths = [np.full(each.shape.dimensions, 0.1, np.float32) for each in module.entry.parameters]
    for found, exact in zip(pyxla.compile(module)(*tenths), [count / 10, 100000.3, count / 100, 4000], strict=True):
        np.testing.assert_allclose(found, exact, rtol=2e-4)  # what a run of a few thousand terms can lose


def test_the_thread_count_changes_no_bit():
    def layer(build, x, y):
        return centred(build, build.apply("tanh", build.multiply(build.dot(x, y, ([1], [0])), 1e-3)))

    cases = [(layer, "f32[130,3500] f32[3500,70]"), (scatter, "f32[9] s32[30000] f32[30000]")]
    module = together(cases + [reduction("f32[301,777]", dimensions) for dimensions in ([0], [1], [0, 1])])
    arguments = with_fractions(random_arguments(module, seed=0), seed=0)
    alone = run_on("cpu", module, arguments, threads=1)
    for threads in 2, 7:
        assert_same(run_on("cpu", module, arguments, threads=threads), alone)


def test_a_chain_is_longer_than_python_can_recurse():
    def chain(build, x):
        total = x
        for _ in range(1500):
            total = build.add(total, x)
        return total

    (found,) = run_on("cpu", built(chain, "f32[100]"), [np.arange(100, dtype=np.float32)])
    np.testing.assert_array_equal(found, 1501 * np.arange(100))


def test_offsets_beyond_32_bits():
    def program(build, start):
        numbers = build.iota(pyxla.Shape(ElementType.S64, (3 << 31,)))
        return build.dynamic_slice(build.reshape(numbers, (3, 1 << 31)), [start, start], (1, 20))

    (found,) = run_on("cpu", built(program, "s64[]"), [np.array(2**31)])
    np.testing.assert_array_equal(found[0], (3 << 31) - 20 + np.arange(20))
