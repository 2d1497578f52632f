"""Code that is chosen only for speed gives the interpreter's results, also at the edges of where it applies."""

import itertools

import numpy as np
import pytest
from built_programs import built, check_compiled, optimize, repeat, together
from random_programs.running import fenced, run_on

import pyxla
from pyxla.ir import ElementType, ops

each_target = pytest.mark.parametrize("options", [{"threads": 3}, {"threads": 1, "target": "portable"}], ids=str)


@each_target
def test_a_dynamic_slice_crosses_the_edges_of_pads_and_concatenations_anywhere(options):
    def rolled(build, x, start):
        return build.dynamic_slice(build.concatenate([x, x], 1), [0, start], x.shape.dimensions)

    def shifted(build, x, start):
        return build.dynamic_slice(build.pad(x, 1, [(0, 0), (40, 40)]), [0, start], x.shape.dimensions)

    dtypes = {"f32": np.float32, "u8": np.uint8, "f64": np.float64, "pred": np.bool_}
    module = together((function, f"{dtype}[3,53] s32[]") for function in (rolled, shifted) for dtype in dtypes)
    arrays = [(np.arange(159).reshape(3, 53) * 7 % (2 if x is np.bool_ else 251)).astype(x) for x in dtypes.values()]
    for start in (-1, 0, 1, 7, 8, 16, 25, 33, 39, 40, 41, 52, 53, 80, 99):
        check_compiled(module, [each for x in arrays * 2 for each in (x, np.int32(start))], copy=fenced, **options)


@each_target
def test_transposes_of_narrow_elements(options):
    shapes = ["u8[48,64]", "u8[37,83]", "s16[41,27]", "pred[33,50]", "u8[70,5]", "f32[19,21]", "f64[13,11]"]
    shapes += ["f32[1025,37]", "f64[512,19]"]  # the rows of their results would evict each other
    module = together((lambda build, x: build.transpose(x, (1, 0)), shape) for shape in shapes)
    rng, shapes = np.random.default_rng(0), [each.shape for each in module.entry.parameters]
    arguments = [
        rng.integers(0, 2 if "pred" in str(x) else 256, x.dimensions).astype(x.element_type.dtype) for x in shapes
    ]
    check_compiled(module, arguments, copy=fenced, **options)


@each_target
@pytest.mark.parametrize("width", [2, 3, 8])
def test_many_short_rows_are_gathered_to_the_last(width, options):
    op = ops.Gather(
        offset_dims=(1,), collapsed_slice_dims=(0,), start_index_map=(0,), index_vector_dim=1, slice_sizes=(1, width)
    )
    module = built(lambda build, table, at: build.emit(op, table, at), f"f32[50,{width}] s32[20003]")
    table, at = np.arange(50 * width, dtype=np.float32).reshape(50, width), np.arange(20003, dtype=np.int32) % 59 - 4
    check_compiled(module, [table, at], copy=fenced, **options)


@each_target
def test_an_image_is_padded_in_a_row_fusion_whose_tasks_cut_across_the_border(options):
    module = pyxla.parse("""
        ge { x = f32[] parameter(0) \n y = f32[] parameter(1) \n ROOT z = compare(x, y), direction=GE }
        sum { x = f32[] parameter(0) \n y = f32[] parameter(1) \n ROOT z = add(x, y) }
        ENTRY pool_gradient {
          image = f32[103,23,20] parameter(0)
          gradient = f32[51,12,20] parameter(1)
          zero = f32[] constant(0)
          ROOT spread = f32[103,23,20] select-and-scatter(image, gradient, zero), select=ge, scatter=sum,
            window={size=3x3x1 stride=2x2x1 pad=0_0x0_2x0_0}
        }""")
    check_compiled(module, copy=fenced, **options)


@pytest.mark.parametrize("rows", [27887, 27903, 30011])
def test_the_tail_of_a_shared_loop_has_the_bits_that_one_thread_gives(rows):
    module = built(lambda build, x, y: build.dot(x, y, ([1], [0]), ([0], [1])), f"f32[{rows},7] f32[7,{rows}]")
    x, y = np.random.default_rng(0).normal(size=(2, rows, 7)).astype(np.float32)
    alone, shared = (pyxla.compile(module, threads=count)(x, y.T) for count in (1, 5))
    np.testing.assert_array_equal(alone, shared)
    np.testing.assert_allclose(alone, (x * y).sum(1), atol=1e-5)


def test_sharing_an_inner_loop_hoists_no_multiply_that_one_thread_fuses():
    def program(build, x, scale):
        return build.dot(build.broadcast(scale, (2, 37), []), x, ([1], [1]))

    module, x = built(program, "f32[7680,37] f32[]"), np.random.default_rng(0).normal(size=(7680, 37)).astype("f4")
    alone, shared = (pyxla.compile(module, threads=count)(x, np.float32(0.3)) for count in (1, 5))
    np.testing.assert_array_equal(alone, shared)
    np.testing.assert_allclose(alone, [0.3 * x.sum(1)] * 2, atol=1e-5)


@pytest.mark.parametrize("dtype", ["s64", "u64"])
def test_division_of_64_bits_is_exact_on_both_sides_of_what_a_float_holds(dtype):
    rng = np.random.default_rng(0)
    sizes = [0, 1, 2, 3, 7, 2**26 + 1, 2**50 + 1, 2**51 - 1, 2**51, 2**53 + 1, 2**63 - 1]
    edges = np.array(list(itertools.product([*sizes, *(-each for each in sizes), -(2**63)], repeat=2))).repeat(8, 0)
    divisors = rng.integers(1, 2 ** rng.integers(1, 51, 4000))
    multiples = rng.integers(0, 2**51 // divisors) * divisors + rng.integers(-1, 2, 4000)
    pairs = np.concatenate([edges, np.stack([multiples, divisors], 1), rng.integers(-999, 999, (1001, 2))])
    x, y = pairs.T.astype(ElementType[dtype.upper()].dtype, order="C")
    module = built(lambda b, x, y: [b.divide(x, y), b.apply("remainder", x, y)], f"{dtype}[{len(x)}] " * 2)
    check_compiled(module, [x, y])


def scatter(build, x, indices, updates, combiner):
    return build.emit(ops.Scatter(combiner, tuple(range(1, x.shape.rank)), (0,), (0,), 1), x, indices, updates)


def scatter_sum(build, x, indices, updates):
    return scatter(build, x, indices, updates, build.reducer("add", x.shape.element_type))


@each_target
def test_long_scatters_take_each_update_once_and_overwrite_in_order(options):
    def overwrite(build, x, indices, updates):
        scalars = [x.shape.with_dimensions(())] * 2
        return scatter(build, x, indices, updates, build.computation("last", scalars, lambda _, old, new: new))

    rng, cases, arguments = np.random.default_rng(0), [], []
    for function, count, row in itertools.product((scatter_sum, overwrite), (2048, 2503), ((), (19,))):
        more = "".join(f",{each}" for each in row)
        cases.append((function, f"s32[300{more}] s32[{count},1] s32[{count}{more}]"))
        indices = rng.integers(-9, 310, (count, 1), np.int32)
        arguments += [np.ones((300, *row), np.int32), indices, rng.integers(0, 999, (count, *row), np.int32)]
    check_compiled(together(cases), arguments, copy=fenced, **options)


def test_the_bits_of_a_scattered_sum_do_not_depend_on_the_threads():
    rng, module = np.random.default_rng(0), built(scatter_sum, "f32[2000,96] s32[5003,1] f32[5003,96]")
    indices = np.sort(rng.integers(0, 50, (5003, 1), np.int32), axis=0)
    arguments = [np.zeros((2000, 96), np.float32), indices, rng.standard_normal((5003, 96), np.float32)]
    np.testing.assert_array_equal(*(run_on("cpu", module, arguments, threads=count) for count in (1, 3)))


def test_the_indices_of_a_sparse_matrix_are_wrapped_in_front_of_its_loop():
    def function(build, x, indices, values):
        def step(inner, _, x, indices, values):
            wrapped = inner.select(inner.compare(indices, "LT", 0), inner.add(indices, 50), indices)
            return [scatter_sum(inner, x, inner.reshape(wrapped, (3000, 1)), values), indices, values]

        return repeat(build, 20, step, x, indices, values)[0]

    module = built(function, "s32[50] s32[3000] s32[3000]")
    check_compiled(module)
    (loop,) = (each for each in optimize(module).entry.instructions if isinstance(each.op, ops.While))
    assert "select" not in {each.opcode for each in loop.op.body.instructions}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_of_roots(dtype):
    def function(build, x):
        roots = [build.apply(root, x) for root in ("sqrt", "rsqrt")]
        return [build.power(root, exponent) for root in roots for exponent in (-1 / 3, 0.2, 0.25, 1.9, 3.7, -1.5, 3)]

    limits = np.finfo(dtype)
    edges = [0, -0.0, np.inf, -np.inf, np.nan, -2, 1, limits.max, limits.tiny]
    x = np.array([*edges, *np.geomspace(1e-9, 1e8, 50)], dtype)
    module = built(function, f"f{limits.bits}[{len(x)}]")
    for found, wanted in zip(*(run_on(backend, module, [x]) for backend in ("cpu", "interpreter")), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=6 * limits.eps, atol=limits.tiny)


@each_target
def test_narrow_operands_are_widened_beside_64_bits(options):
    def added(build, narrow, wide):
        return build.add(build.convert(narrow, wide.shape.element_type), wide)

    pairs = list(itertools.product(["pred", "s8", "u8", "s32", "f32"], ["s64", "u64", "f64"]))
    values = np.random.default_rng(0).integers(-128, 128, 103)
    arguments = [values.astype(ElementType[each.upper()].dtype) for pair in pairs for each in pair]
    check_compiled(together((added, f"{x}[103] {y}[103]") for x, y in pairs), arguments, copy=fenced, **options)
