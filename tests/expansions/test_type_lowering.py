"""A module must mean the same once its complex and narrow types, and its composed functions, are expanded."""

import itertools

import jax
import ml_dtypes
import numpy as np
import pytest

from pyxla.expand import expand
from pyxla.expand.complex import lower_complex
from pyxla.expand.complex_functions import FUNCTIONS
from pyxla.expand.narrow import lower_narrow_types
from pyxla.interpreter import evaluate
from pyxla.interpreter.evaluation import leaves
from pyxla.ir import Builder, ElementType, Shape, ops, verify

T = ElementType
NARROW_FLOATS = [each for each in T if each.is_float and each.bits < 32]
NARROW_INTEGERS = [T.S2, T.S4, T.U2, T.U4]
INTEGERS = [T.S8, T.U8, T.S16, T.U16, T.S32, T.U32, T.S64, T.U64]


def module_of(body, *arrays):
    build = Builder()
    parameters = [build.parameter(Shape(T.of(each.dtype), each.shape)) for each in arrays]
    result = body(build, *parameters)
    return build.module(build.pack(result) if isinstance(result, list) else result)


def before_and_after(body, *arrays):
    module = module_of(body, *arrays)
    return zip(leaves(evaluate(verify(expand(module)), *arrays)), leaves(evaluate(module, *arrays)), strict=True)


def check_exact(body, *arrays):
    for actual, expected in before_and_after(body, *arrays):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if T.of(expected.dtype).is_float:
            with np.errstate(invalid="ignore"):
                actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))
        np.testing.assert_array_equal(actual, expected)


def every_value(kind):
    return np.arange(2**kind.bits).astype(f"u{kind.byte_width}").view(kind.dtype)


def samples(kind):
    """Every value of a small type; for a large one, the edges and some more."""
    if kind is T.PRED:
        return np.array([False, True])
    if kind.bits <= 8:
        return every_value(kind)
    random = np.random.default_rng(0).integers(0, 256, 40 * kind.byte_width, np.uint8).view(kind.dtype)
    if kind.is_integer:
        info = np.iinfo(kind.dtype)
        return np.concatenate([random, np.arange(-3, 9).astype(kind.dtype), np.array([info.min, info.max], kind.dtype)])
    edges = np.array([0, 0.5, np.nextafter(np.float32(0.5), 0), 1, 1.5, 2.5, 3, 100.75, np.inf, np.nan])
    return np.concatenate([random, edges.astype(kind.dtype), (-edges).astype(kind.dtype)])


def pairs(values):
    return [each.reshape(-1) for each in np.meshgrid(values, values)]


def around_ties(kind, wide):
    """Each value of `kind` and each midpoint between two, with their neighbours in `wide`."""
    with np.errstate(all="ignore"):
        values = np.unique(every_value(kind).astype(np.float64))
        values = values[np.isfinite(values)]
        beyond = values[-1] + (values[-1] - values[-2]) * np.array([0.5, 1, 8])
        points = np.concatenate([values, (values[1:] + values[:-1]) / 2, beyond, -beyond, [0, np.inf, -np.inf]])
        points = points.astype(wide)
        return np.concatenate([points, np.nextafter(points, wide(np.inf)), np.nextafter(points, wide(-np.inf))])


@pytest.mark.parametrize("kind", NARROW_FLOATS + NARROW_INTEGERS, ids=str)
def test_every_narrow_value_converts_to_every_type(kind):
    targets = [T.PRED, T.F32, T.F64, T.C64, T.S8, T.U32, T.S64, T.S4, T.U2, T.F16, T.BF16, T.F8E4M3FN]
    check_exact(lambda build, x: [build.convert(x, each) for each in targets], every_value(kind))


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("kind", NARROW_FLOATS, ids=str)
def test_floats_round_to_narrow_floats(kind, wide):
    check_exact(lambda build, x: build.convert(x, kind), np.append(around_ties(kind, wide), wide(np.nan)))


@pytest.mark.parametrize("kind", [x for x in NARROW_FLOATS if x.bits <= 8 and x is not T.F8E8M0FNU], ids=str)
def test_f64_is_rounded_only_once_to_the_smallest_floats(kind):
    values = every_value(kind)[: 2 ** (kind.bits - 1)]
    values = values[np.isfinite(values.astype(np.float32))].astype(np.float64)
    middle = (values[1:] + values[:-1]) / 2
    for x, nearest in (np.nextafter(middle, 0), values[:-1]), (np.nextafter(middle, np.inf), values[1:]):
        for results in before_and_after(lambda build, x: build.convert(x, kind), x):
            np.testing.assert_array_equal(np.array(results).astype(np.float64), [nearest, nearest])


@pytest.mark.parametrize(
    ("dtype", "kind", "low"),
    [
        *((dtype, T.BF16, 2**30) for dtype in (np.int32, np.uint32, np.int64, np.uint64, np.float64)),
        *((np.float64, kind, 4) for kind in (T.F16, T.F8E5M2, T.F8E4M3FN)),
    ],
)
def test_a_number_just_beside_a_tie_rounds_as_in_xla(dtype, kind, low):
    tie = low * (1 + float(ml_dtypes.finfo(kind.dtype).eps) / 2)
    x = (tie + low * 2.0**-30 * np.array([-1, 0, 1])).astype(dtype)
    # Where the processor has an instruction from f64 to f16, XLA may use it.
    expected = x.astype(np.float32).astype(kind.dtype) if kind is T.F16 else in_xla(x, kind.dtype)
    for results in before_and_after(lambda build, x: build.convert(x, kind), x):
        assert [result.tobytes() for result in results] == [expected.tobytes()] * 2


def in_xla(x, dtype):
    with jax.enable_x64():
        return np.asarray(jax.jit(lambda x: x.astype(dtype))(x))


@pytest.mark.parametrize("source", [T.PRED, T.F32, T.F64, *INTEGERS], ids=str)
def test_any_type_converts_to_the_narrow_ones(source):
    targets = [
        each for each in NARROW_FLOATS + NARROW_INTEGERS if not (each.is_float and each.bits < 8 and source.is_float)
    ]
    check_exact(lambda build, x: [build.convert(x, each) for each in targets], samples(source))


def applying(names):
    def body(build, x, y):
        return [build.apply(name, *[x, y][: ops.ELEMENTWISE[name][0]]) for name in names.split()]

    return body


@pytest.mark.parametrize("kind", NARROW_INTEGERS + INTEGERS, ids=str)
def test_integer_functions(kind):
    names = "abs negate sign real imag not popcnt count-leading-zeros add subtract multiply divide remainder power"
    names += " maximum minimum shift-left shift-right-arithmetic shift-right-logical mulhi and or xor"
    check_exact(applying(names), *pairs(samples(kind)[:: 3 if kind.bits == 8 else 1]))


def test_arithmetic_on_pred():
    check_exact(applying("abs negate sign add subtract multiply divide maximum minimum"), *pairs(samples(T.PRED)))


@pytest.mark.parametrize("kind", [T.F32, T.F64, *(each for each in NARROW_FLOATS if each.bits >= 8)], ids=str)
def test_float_functions_and_comparisons(kind):
    def body(build, x, y):
        names = "abs negate sign is-finite floor round-nearest-afz real add subtract multiply divide maximum sqrt"
        if kind is T.F8E8M0FNU:  # its quotients can be too small for the f32 that computes them
            names = names.replace("divide", "")
        compared = [build.emit(ops.Compare(direction, "TOTALORDER"), x, y) for direction in ("LT", "EQ")]
        return [*applying(names)(build, x, y), *compared, build.compare(x, "LE", y), build.emit(ops.Clamp(), y, x, x)]

    check_exact(body, *pairs(samples(kind)))


@pytest.mark.parametrize("kind", [T.F8E4M3FN, T.F16, T.BF16, T.F32, T.F64], ids=str)
def test_reduce_precision(kind):
    fields = itertools.product([1, 2, 5, 8, 11], [0, 1, 7, 10, 52])
    values = every_value(kind)[::7] if kind.bits <= 16 else around_ties(T.F8E5M2, kind.dtype.type)
    check_exact(lambda build, x: [build.emit(ops.ReducePrecision(*each), x) for each in fields], values)


@pytest.mark.parametrize("source", [T.F16, T.F32, T.F64], ids=str)
@pytest.mark.parametrize("target", [T.S4, T.S8, T.S32], ids=str)
def test_stochastic_convert(source, target):
    x, random = np.meshgrid(samples(source), samples(T.integer(source.bits, signed=False)))
    check_exact(lambda b, *both: b.emit(ops.StochasticConvert(), *both, shape=Shape(target, x.shape)), x, random)


@pytest.mark.parametrize("kind", [T.S2, T.U4, T.F4E2M1FN, T.S8, T.F8E5M2, T.BF16, T.F32, T.S64], ids=str)
def test_bitcasts_between_widths(kind):
    def body(build, x):
        there = build.bitcast_convert(x, kind)
        return [there, build.bitcast_convert(there, T.U32)]

    words = samples(T.U32).reshape(-1, 2)
    check_exact(body, words)
    np.testing.assert_array_equal(evaluate(module_of(body, words), words)[1], words)


@pytest.mark.parametrize("kind", [T.S4, T.BF16, T.F8E4M3FN, T.C64], ids=str)
def test_values_pass_through_movement_loops_branches_and_reducers(kind):
    def body(build, x, i):
        row = build.dynamic_slice(x, [i, i], (1, 3))
        mixed = build.dynamic_update_slice(build.reverse(x, [1]), row, [i, i])
        padded = build.pad(build.concatenate([mixed, build.iota(x.shape, 1)], 0), 1, [(1, -1, 1), (0, 0, 0)])
        count, looped = build.while_loop(
            lambda b, n, _: b.compare(n, "LT", 2), lambda b, n, y: [b.add(n, 1), b.negate(y)], [build.constant(1), x]
        )
        branches = [lambda b, y: [b.add(y, y), y], lambda b, y: [y, y]]
        chosen = build.conditional(build.compare(count, "EQ", 2), branches, [looped])
        zero, scalars = build.constant(0, kind), [Shape(kind)] * 2
        last = build.computation("last", scalars, lambda b, old, new: b.select(b.compare(new, "EQ", 0), old, new))
        where = build.broadcast(i, (3, 1))
        scattered = [
            build.emit(ops.Scatter(each, (1,), (0,), (0,), 1), x, where, mixed)
            for each in (last, build.reducer("add", kind))
        ]
        window = (ops.WindowDimension(2, padding_low=1), ops.WindowDimension(2))
        folded = [
            build.reduce(x, 0, [0]),
            build.reduce(x, 1, [0], "multiply"),
            build.emit(ops.Reduce((1,), last), x, zero),
            build.emit(ops.ReduceWindow(build.reducer("maximum", kind), window), x, zero),
            build.dot(x, x, ([1], [1])),
        ]
        gathered = build.emit(ops.Gather((1,), (0,), (0,), 1, (1, 4)), x, where)
        return [padded, build.pack([build.pack(chosen), count]), *scattered, *folded, gathered, x]

    values = np.arange(12).reshape(3, 4) - 5
    values = values + 1j * values[::-1] if kind.is_complex else values
    check_exact(body, values.astype(kind.dtype), np.array(1, ml_dtypes.uint4))


def test_a_long_bf16_sum_does_not_stall():
    for results in before_and_after(lambda build, x: build.reduce(x, 0, [0]), np.ones(4096, ml_dtypes.bfloat16)):
        assert [float(each) for each in results] == [4096, 4096]


def test_a_module_without_such_types_is_left_alone():
    module = module_of(lambda build, x: build.exp(x), np.ones(3, np.float32))
    assert lower_complex(module) is module
    assert lower_narrow_types(module) is module


def complex_grid(kind, parts):
    real, imaginary = pairs(np.concatenate([parts, np.negative(parts)]).astype(kind.real_type.dtype))
    return np.stack([real, imaginary], -1).view(kind.dtype)[:, 0]


def check_close(name, *arrays):
    (actual, expected), *_ = before_and_after(lambda build, *operands: build.apply(name, *operands), *arrays)
    info, finite = np.finfo(expected.dtype), np.isfinite(expected)
    with np.errstate(all="ignore"):
        size = np.maximum(abs(expected.real), abs(expected.imag))
        close = (
            abs(actual - expected) <= (100 if name in ("power", "cbrt", "exp2") else 10) * info.eps * size + info.tiny
        )
    wrong = np.flatnonzero(np.where(finite, ~close, np.isfinite(actual)))
    assert not wrong.size, [([each[i] for each in arrays], actual[i], expected[i]) for i in wrong[:4]]


@pytest.mark.parametrize("kind", [T.C64, T.C128], ids=str)
@pytest.mark.parametrize("name", [each for each in FUNCTIONS if ops.ELEMENTWISE[each][0] == 1])
def test_complex_functions_near_zero_on_branch_cuts_and_near_overflow(name, kind):
    largest = float(np.finfo(kind.dtype).max)
    parts = [0, 1e-30, 1e-6, 0.3, 0.6, 0.8, 1, 1.001, 1.5, 2, 9, 50, 1e10]
    if name == "exp2":  # whose angle is a rounded product
        parts.pop()
    elif name not in ("cbrt", "logistic"):
        parts += [np.log(largest) + 0.3, largest * 0.6]
    check_close(name, complex_grid(kind, parts))


@pytest.mark.parametrize("kind", [T.C64, T.C128], ids=str)
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "power", "maximum", "minimum"])
def test_complex_arithmetic(name, kind):
    check_close(name, *pairs(complex_grid(kind, [0, 0.3, 1, 2.5])))


def test_complex_division_does_not_overflow_on_the_way():
    check_close("divide", *pairs(complex_grid(T.C64, [1e-30, 1, 3e38])))


@pytest.mark.parametrize("name", ["abs", "sqrt", "log", "log-plus-one", "asin", "acos", "asinh", "acosh", "atanh"])
def test_complex_functions_at_infinity(name):
    values = complex_grid(T.C64, [0, 2, np.inf])
    for actual, expected in before_and_after(lambda build, z: build.apply(name, z), values):
        np.testing.assert_allclose(actual.real, expected.real, rtol=1e-6, atol=1e-7)
        np.testing.assert_allclose(actual.imag, expected.imag, rtol=1e-6, atol=1e-7)
