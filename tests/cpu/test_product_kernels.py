"""Dots and convolutions that are large enough for tiles. They work on whole numbers, so results are exact."""

import jax
import numpy as np
import pytest
from built_programs import WIDTHS, built, check_compiled, needs_clang, together
from jax import lax
from random_programs.running import assert_same, fenced, run_on

import pyxla
from pyxla.ir import ElementType

OPTIONS = [{"threads": 3}, {"threads": 1, "target": "portable"}, {"threads": 2, "target": "none"}]


def product(rows, terms, columns, kind="f32", flipped=(False, False)):
    left = f"{terms},{rows}" if flipped[0] else f"{rows},{terms}"
    right = f"{columns},{terms}" if flipped[1] else f"{terms},{columns}"
    contracting = [int(not flipped[0])], [int(flipped[1])]
    return lambda build, x, y: build.dot(x, y, contracting), f"{kind}[{left}] {kind}[{right}]"


def ragged_products():
    sizes = [(4, 200, 3), (13, 37, 17), (50, 33, 131), (97, 64, 64)]
    cases = [product(*each, flipped=(n % 2, n // 2)) for n, each in enumerate(sizes)]
    return together([*cases, product(29, 40, 23, "f64", (False, True)), product(20, 30, 40, "s8")])


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_rows_and_columns_that_do_not_fill_their_tiles(options):
    check_compiled(ragged_products(), copy=fenced, **options)


@pytest.mark.parametrize("target", WIDTHS)
def test_an_epilogue_in_a_wider_type_than_the_product(target):
    def program(build, x, y):
        wide = build.convert(build.dot(x, y, ([1], [0])), ElementType.F64)
        return [build.convert(wide, each) for each in (ElementType.S32, ElementType.U8, ElementType.S64)]

    check_compiled(built(program, "f32[20,30] f32[30,70]"), target=target)


@needs_clang
def test_products_under_clang(monkeypatch):
    monkeypatch.setenv("CC", "clang")
    check_compiled(ragged_products(), copy=fenced)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_terms_and_columns_that_come_in_several_blocks(options):
    cases = [product(37, 4099, 70), product(150, 3200, 200, flipped=(True, True)), product(9, 70, 3001)]
    check_compiled(together(cases), copy=fenced, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_left_operand_that_lies_transposed(options):
    sizes = [(64, 30, 200), (73, 257, 197), (97, 601, 450), (301, 300, 200), (35, 270, 100, "f64")]
    check_compiled(together([product(*each, flipped=(True, False)) for each in sizes]), copy=fenced, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_few_rows_times_columns_that_end_inside_a_panel(options):
    cases = [product(rows, terms, columns) for rows, terms in [(5, 40), (14, 9)] for columns in (33, 65, 127, 200)]
    cases += [product(1, 530, 1001), product(6, 300, 1000, "f64"), product(4, 3000, 70)]
    check_compiled(together(cases), copy=fenced, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_large_weights_that_are_streamed_past_a_few_rows(options):
    sizes = [(3, 130, 1024), (16, 333, 387), (31, 700, 130), (130, 300, 500), (50, 129, 2100)]
    check_compiled(together([product(*each) for each in sizes]), copy=fenced, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_columns_that_lie_along_several_short_dimensions(options):
    def resized(build, weights, image):
        y = build.dot(weights, image, ([0], [2]))
        return build.add(y, build.broadcast(build.iota(pyxla.Shape.parse("f32[3]")), y.shape.dimensions, [3]))

    def contracted(build, x, y):
        return build.dot(x, y, ([1, 2], [2, 0]))

    cases = [(resized, "f32[11,140] f32[7,2,11,3]"), (contracted, "f32[410,3,4] f32[4,6,3,5]")]
    check_compiled(together(cases), copy=fenced, **options)


def test_products_with_a_vector_and_batches_of_small_ones():
    def batched(build, x, y):
        return build.dot(x, y, ([2], [1]), ([0], [0]))

    def two_contracted(build, x, y):
        return build.dot(x, y, ([0, 2], [2, 0]))

    cases = [product(1, 300, 77), product(77, 300, 1), product(2, 9001, 3), (two_contracted, "f32[5,21,7] f32[7,19,5]")]
    cases += [(batched, "f32[301,3,3] f32[301,3,3]"), (batched, "f32[3,20,24] f32[3,24,40]")]
    check_compiled(together(cases), copy=fenced, threads=2)


@pytest.mark.parametrize("target", WIDTHS)
def test_one_row_times_a_matrix(target):
    def layer(build, x, weights, bias):
        return build.maximum(build.add(build.dot(x, weights, ([0], [0])), bias), 0.0)

    def batch(build, x, weights):
        return build.dot(x, weights, ([1], [1]), ([0], [0]))

    sizes = [("f32", 48, 256), ("f32", 1001, 250), ("f64", 33, 1100)]
    cases = [(layer, f"{kind}[{k}] {kind}[{k},{n}] {kind}[{n}]") for kind, k, n in sizes]
    check_compiled(together([*cases, (batch, "f32[5,70] f32[5,70,128]")]), copy=fenced, target=target, threads=3)


@pytest.mark.parametrize("size", [32, 101])
def test_a_product_is_added_in_place_exactly_once(size):
    module = built(
        lambda build, x, total: build.add(build.dot(x, x, ([1], [0])), total), f"f32[{size},{size}] " * 2, [1]
    )
    ones = np.ones((size, size), np.float32)
    assert_same(run_on("cpu", module, [ones, ones], threads=4), [ones + size])


@pytest.mark.parametrize("target", WIDTHS)
def test_matmuls_of_any_sizes_share_a_few_microkernels(target):
    sizes = [(rows, terms, columns) for rows in (24, 35) for terms in (33, 64) for columns in (48, 96, 101)]
    module = together([product(*each, kind) for each in sizes for kind in ("f32", "f64")])
    check_compiled(module, copy=fenced, target=target, threads=2)
    if target != "none":
        (text,) = (x for name, x in pyxla.compile(module, target=target).stages().items() if "program.c" in name)
        assert 0 < text.count("ROUTINE void") < len(sizes) * 2


def test_a_thin_matmul_that_is_all_the_work_finishes_in_registers():
    def layer(build, x, weights):
        return build.maximum(build.dot(x, weights, ([1], [0])), 0.0)

    module = built(layer, "f32[1001,8] f32[8,16]")
    check_compiled(module, copy=fenced, target="portable")
    assert "pyxla_multiply" not in "".join(pyxla.compile(module, target="portable").stages().values())


def test_a_small_product_needs_no_scratch():
    module = built(*product(8, 32, 48))
    check_compiled(module, target="portable")
    assert pyxla.compile(module, target="portable").memory_analysis().scratch_size_in_bytes == 0


def test_work_before_and_after_a_product():
    def layer(build, x, weights, bias):
        y = build.dot(x, build.add(weights, weights), ([1], [1]))
        y = build.add(y, build.broadcast(bias, y.shape.dimensions, [1]))
        return [build.maximum(y, 0.0), build.compare(y, "GT", 0.0), build.reduce(y, 0.0, [1])]

    check_compiled(built(layer, "f32[701,40] f32[101,40] f32[101]"), copy=fenced, threads=2)


NHWC = ("NHWC", "HWIO", "NHWC")
CONVOLUTIONS = {
    "same": ((3, 11, 9, 5), (3, 3, 5, 19), (1, 1), "SAME", {"dimension_numbers": NHWC}),
    "strided": ((2, 13, 12, 3), (4, 3, 3, 16), (2, 3), [(1, 2), (0, -1)], {"dimension_numbers": NHWC}),
    "channels first": ((2, 6, 10, 21), (7, 6, 2, 3), (1, 1), "VALID", {"rhs_dilation": (2, 1)}),
    "transposed": ((2, 8, 17), (5, 8, 3), (1,), [(2, 1)], {"lhs_dilation": (2,)}),
    "depthwise": ((2, 9, 9, 20), (3, 3, 1, 20), (1, 1), "SAME", {"dimension_numbers": NHWC, "feature_group_count": 20}),
    "grouped": ((2, 8, 7, 12), (3, 2, 4, 18), (1, 2), "SAME", {"dimension_numbers": NHWC, "feature_group_count": 3}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_and_its_gradients_agree_with_xla(name):
    image, kernel, strides, padding, options = CONVOLUTIONS[name]

    def with_gradients(x, w):
        y, back = jax.vjp(lambda x, w: lax.conv_general_dilated(x, w, strides, padding, **options), x, w)
        return y, *back(y)

    rng = np.random.default_rng(0)
    x, w = (fenced(rng.integers(-3, 4, shape).astype(np.float32)) for shape in (image, kernel))
    assert_same(pyxla.jit(with_gradients, threads=2)(x, w), [*map(np.asarray, jax.jit(with_gradients)(x, w))])


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_layer_stores_its_results_inside_the_padding_of_the_next(options):
    def layers(x, first, second):
        names = "NHWC", "HWIO", "NHWC"
        hidden = jax.nn.relu(lax.conv_general_dilated(x, first, (1, 1), "VALID", dimension_numbers=names) + 1)
        return lax.conv_general_dilated(hidden, second, (2, 2), [(1, 2), (0, 1)], dimension_numbers=names)

    rng = np.random.default_rng(0)
    shapes = (1, 31, 29, 9), (2, 1, 9, 40), (3, 3, 40, 5)
    arguments = [fenced(rng.integers(-3, 4, shape).astype(np.float32)) for shape in shapes]
    run = pyxla.compile(pyxla.jit(layers).lower(*arguments), **options)
    np.testing.assert_array_equal(run(*arguments), jax.jit(layers)(*arguments))
    assert run.memory_analysis().temp_size_in_bytes < 1.5 * 30 * 29 * 40 * 4


@pytest.mark.parametrize("options", OPTIONS[:2], ids=str)
def test_constant_weights_are_packed_beforehand(options):
    def times(shape, contracting, dtype=np.float32):
        values = np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)
        return lambda build, x: build.dot(x, build.constant(values), contracting)

    def twice(build, x):
        w = build.constant(np.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 5)
        return [build.dot(x, w, ([1], [0])), build.dot(x, w, ([1], [1])), w]

    cases = [
        (times((40, 192), ([1], [0])), "f32[13,40]"),
        (times((192, 40), ([1], [1])), "f32[1,40]"),
        (times((3, 6, 64, 5), ([2, 0], [1, 3])), "f32[5,7,6]"),
        (times((9000, 64), ([1], [0])), "f32[9,9000]"),
        (times((70, 2048), ([0], [0])), "f32[70,50]"),
        (times((50, 32), ([1], [0]), np.float64), "f64[7,50]"),
        (twice, "f32[8,64]"),
        (times((300, 1001), ([1], [0])), "f32[1,300]"),
        (times((523, 260), ([1], [1])), "f32[20,260]"),
        (times((5000, 530), ([1], [0])), "f32[7,5000]"),
    ]
    check_compiled(together(cases), copy=fenced, **options)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_matrix_times_a_vector(threads):
    def dequantized(build, x, w, scales):
        rows, groups, size = w.shape.dimensions
        wide = build.subtract(build.convert(w, ElementType.F32), 2)
        matrix = build.multiply(wide, build.broadcast(scales, w.shape.dimensions, [0, 1]))
        return build.dot(x, build.reshape(matrix, (rows, groups * size)), ([1], [1]))

    cases = [product(1, 531, 301, flipped=(False, True)), product(403, 410, 1, "f64")]
    cases += [
        (dequantized, f"f32[1,{groups * size}] s8[{rows},{groups},{size}] f32[{rows},{groups}]")
        for rows, groups, size in [(303, 18, 32), (301, 25, 20), (290, 4, 128), (290, 1, 515)]
    ]
    check_compiled(together(cases), copy=fenced, threads=threads)
