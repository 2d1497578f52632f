"""The rules on numbers, on both backends, against values worked out by other means."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import pyxla
from pyxla.ir import Builder, ElementType, Shape, ops

each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def run(backend, body, *arrays):
    build = Builder()
    result = body(build, *[build.parameter(Shape(ElementType.of(each.dtype), each.shape)) for each in arrays])
    module = build.module(build.pack(result) if isinstance(result, list) else result)
    return pyxla.compile(module, backend=backend)(*arrays)


def apply(backend, function, *arrays):
    return run(backend, lambda build, *operands: build.apply(function, *operands), *arrays)


def assert_identical(actual, expected):
    """Also in the signs of zeros."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


def nearest(exact, dtype):
    """The fraction rounded once, with a tie going to the even neighbour."""
    guess = dtype(float(exact))
    candidates = [np.nextafter(guess, dtype(-np.inf)), guess, np.nextafter(guess, dtype(np.inf))]
    return min(candidates, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(f"u{x.itemsize}") & 1))


@each_float
def test_fma_rounds_once(backend, dtype):
    x, y, z = np.random.default_rng(0).normal(size=(3, 99)).astype(dtype)
    z[:33] = -x[:33] * y[:33]  # what remains is the error of the product
    # The product falls just short of half a last place of z: rounding twice would see a tie.
    eps = np.finfo(dtype).eps
    x[-1], y[-1], z[-1] = 1 + eps, (1 - eps) * eps / 2, 1 + eps
    exact = [Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)) for a, b, c in zip(x, y, z, strict=True)]
    assert_identical(apply(backend, "fma", x, y, z), np.array([nearest(each, dtype) for each in exact]))


@each_float
def test_fma_does_not_overflow_on_the_way_and_keeps_special_values(backend, dtype):
    big, inf, nan = float(np.finfo(dtype).max), math.inf, math.nan
    rows = [(big, 2, -big, big), (big, 2, -inf, -inf), (big, 2, 0, inf), (inf, 0, 1, nan), (inf, 1, -inf, nan)]
    rows += [(-0.0, 1, -0.0, -0.0), (-0.0, 1, 0, 0), (2, 3, -6, 0), (1, 1, nan, nan), (0, big, big, big)]
    *operands, expected = np.array(rows, dtype).T.copy()
    assert_identical(apply(backend, "fma", *operands), expected)
    assert apply(backend, "fma", *(np.array(each[0]) for each in operands)) == expected[0]


@each_float
def test_exp2_and_log2_are_exact_at_powers_of_two(backend, dtype):
    exponents = np.arange(np.finfo(dtype).minexp, np.finfo(dtype).maxexp)
    powers = np.ldexp(dtype(1), exponents)
    assert_identical(apply(backend, "exp2", exponents.astype(dtype)), powers)
    assert_identical(apply(backend, "log2", powers), exponents.astype(dtype))


@each_float
def test_exp2_and_log2_in_between_and_at_the_edges(backend, dtype):
    x = np.concatenate([np.linspace(-125, 127.9, 300), [0, 1e5, -1e5, np.inf, -np.inf, np.nan]]).astype(dtype)
    results = run(backend, lambda build, x: [build.apply("exp2", x), build.apply("log2", x)], x)
    with np.errstate(all="ignore"):
        for result, function in zip(results, (np.exp2, np.log2), strict=True):
            np.testing.assert_allclose(result, function(x), rtol=4 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_negative_zero_is_below_zero_and_nan_wins(backend, dtype):
    def body(build, rows):
        x, y = (build.reshape(build.slice_along(rows, 1, i, i + 1), (6,)) for i in (0, 1))
        folded = [build.reduce(rows, -math.inf, [1], "maximum"), build.reduce(rows, math.inf, [1], "minimum")]
        return [build.maximum(x, y), build.minimum(x, y), *folded]

    rows = np.array([[0, -0.0], [-0.0, 0], [-0.0, -0.0], [-np.nan, 1], [-1, np.nan], [-2, -3]], dtype)
    expected = np.float32([[0, 0, -0.0, np.nan, np.nan, -2], [-0.0, -0.0, -0.0, np.nan, np.nan, -3]] * 2)
    assert_identical(np.float32(run(backend, body, rows)), expected)


def test_complex_division_by_zero_and_by_infinity(backend):
    inf = math.inf
    divisors = np.complex64([complex(0, 0), complex(-0.0, 0), complex(inf, inf), complex(1, -inf)])
    quotients = apply(backend, "divide", np.full(4, 1 + 2j, np.complex64), divisors)
    np.testing.assert_array_equal(quotients, [complex(inf, inf), complex(-inf, -inf), 0, 0])


def test_integer_division_and_shifts_have_a_result_for_every_operand(backend):
    low = -(2**31)
    names = ["divide", "remainder", "shift-left", "shift-right-logical", "shift-right-arithmetic"]
    x, y = np.int32([7, low, -7, -7]), np.int32([0, -1, 2, 32])
    results = run(backend, lambda build, *operands: [build.apply(name, *operands) for name in names], x, y)
    expected = [[-1, low, -3, 0], [7, 0, -1, -7], [7, 0, -28, 0], [7, 0, 2**30 - 2, 0], [7, -1, -2, -1]]
    assert [each.tolist() for each in results] == expected


def test_casts_from_floats_saturate(backend):
    kinds = [ElementType.S4, ElementType.U8, ElementType.S64]
    x = np.float32([np.nan, np.inf, -np.inf, -1.9, 300.5])
    results = run(backend, lambda build, x: [build.convert(x, each) for each in kinds], x)
    expected = [[0, 7, -8, -1, 7], [0, 255, 0, 0, 255], [0, 2**63 - 1, -(2**63), -1, 300]]
    assert [each.astype(np.int64).tolist() for each in results] == expected


@pytest.mark.parametrize("kind", [ElementType.F6E2M3FN, ElementType.F6E3M2FN], ids=str)
def test_six_bit_floats(backend, kind):
    x = np.arange(64, dtype=np.uint8).view(kind.dtype)
    expected = (x.astype(np.float32) + x[::-1].astype(np.float32)).astype(kind.dtype)
    assert apply(backend, "add", x, x[::-1].copy()).tobytes() == expected.tobytes()
    with pytest.raises(pyxla.VerifyError, match="do not divide"):
        run(backend, lambda build, x: build.emit(ops.BitcastConvert(), x, shape=Shape(ElementType.U4)), x)
