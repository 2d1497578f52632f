"""The transcendental functions, at every vector width, against NumPy in a wider type."""

import functools
import math

import numpy as np
import pytest
from built_programs import WIDTHS, needs_clang, together

import pyxla

# Each with its exact form, and the most units in the last place by which it may be off.
FUNCTIONS = {
    "exponential": (np.exp, 2),
    "exponential-minus-one": (np.expm1, 3),
    "log": (np.log, 2),
    "log-plus-one": (np.log1p, 3),
    "sine": (np.sin, 4),
    "cosine": (np.cos, 4),
    "tan": (np.tan, 4),
    "tanh": (np.tanh, 6),
    "erf": (np.vectorize(math.erf, otypes=[np.float64]), 7),
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), 4),
    "abs negate exponential log-plus-one": (lambda x: np.log1p(np.exp(-abs(x))), 5),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "cbrt": (np.cbrt, 4),
}
DTYPES = {"f32": np.float32, "f64": np.float64}
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1]
COUNT = 40_000


def samples(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    overflow, underflow = np.log(limits.max), np.log(limits.tiny)
    magnitudes = np.concatenate([
        2 ** rng.uniform(limits.minexp + 2, limits.maxexp - 1, 3000),
        2 ** rng.uniform(-30, 22, 4000),
        np.arange(1, 1000) * (np.pi / 2),
        np.pi / 2 + rng.normal(size=3000) * np.sqrt(limits.eps),
        rng.integers(1, 600_000, 1000) * (np.pi / 2),
        np.round(2 ** rng.uniform(18, 42, 1000)) * (np.pi / 2),
        1 + rng.normal(size=500) * 1e-4,
        overflow + rng.uniform(-1, 1, 200),
        -underflow + rng.uniform(-1, 1, 200),
        [limits.max],
    ])  # fmt: skip
    far = np.concatenate([SPECIAL, magnitudes, -magnitudes])
    return np.concatenate([far, rng.uniform(-12, 12, COUNT - far.size)]).astype(dtype)


@functools.cache
def exact(name, dtype):
    with np.errstate(all="ignore"):
        return FUNCTIONS[name][0](samples(dtype).astype(np.float64 if dtype is np.float32 else np.longdouble))


def all_functions(build, x):
    return [functools.reduce(lambda y, each: build.apply(each, y), name.split(), x) for name in FUNCTIONS]


def check(name, found, dtype):
    x, wanted = samples(dtype)[: found.size], exact(name, dtype)[: found.size]
    with np.errstate(all="ignore"):
        rounded = wanted.astype(dtype)
        error = np.abs(found - wanted) / np.spacing(np.minimum(np.abs(rounded), np.finfo(dtype).max / 2))
    subnormal = np.abs(rounded) < np.finfo(dtype).tiny
    error[subnormal & (np.abs(found) <= np.finfo(dtype).tiny)] = 0
    error[(found == rounded) | (np.isnan(found) & np.isnan(rounded))] = 0
    worst = np.argmax(error)
    assert error[worst] <= FUNCTIONS[name][1], f"{name}({x[worst]!r}) is {found[worst]!r}, not {rounded[worst]!r}"
    for at in range(min(5, found.size)):  # zeros, infinities and NaN
        assert repr(found[at]) == repr(rounded[at]), f"{name}({x[at]!r})"
    if name in ("sine", "cosine", "tanh", "erf", "logistic"):
        assert not (np.abs(found) > 1).any(), f"{name} leaves [-1, 1]"


def check_sizes(kind, sizes, **options):
    run = pyxla.compile(together([(all_functions, f"{kind}[{size}]") for size in sizes]), **options)
    results = run(*(samples(DTYPES[kind])[:size] for size in sizes))
    for name, found in zip(list(FUNCTIONS) * len(sizes), results, strict=True):
        check(name, found, DTYPES[kind])


@pytest.mark.parametrize("target", WIDTHS)
@pytest.mark.parametrize("kind", DTYPES)
def test_accuracy_and_special_values(kind, target):
    check_sizes(kind, [COUNT], target=target)


@pytest.mark.parametrize("kind", DTYPES)
def test_vectors_narrower_than_the_machine_has(kind):
    check_sizes(kind, [1, 2, 4, 7])


@needs_clang
@pytest.mark.parametrize("kind", DTYPES)
def test_accuracy_under_clang(kind, monkeypatch):
    monkeypatch.setenv("CC", "clang")
    check_sizes(kind, [COUNT, 3])


@pytest.mark.parametrize("kind", DTYPES)
def test_remainders_are_exact(kind):
    edges = [*SPECIAL, 0.1, 0.3, -0.3, 3, -3, 6, 1e-20, 1e20, 2.0**21, 2.0**50 + 1]
    rng = np.random.default_rng(0)
    x, y = (
        np.concatenate([each.ravel(), rng.normal(size=2000)]).astype(DTYPES[kind]) for each in np.meshgrid(edges, edges)
    )
    x[-2000:-1000] = y[-2000:-1000] * rng.integers(-9999, 9999, 1000).astype(x.dtype)
    (found,) = pyxla.compile(together([(lambda build, x, y: [build.remainder(x, y)], f"{kind}[{x.size}] " * 2)]))(x, y)
    with np.errstate(all="ignore"):
        wanted = np.fmod(x, y)
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("target", WIDTHS)
@pytest.mark.parametrize("kind", DTYPES)
def test_functions_of_two_arguments_follow_the_c_library(kind, target):
    edges = [*SPECIAL, 0.5, -0.5, 2, -2, 3, -3, 1e-20, 1e20, 3e38, 1.0001, 37.25]
    rng, exponents = np.random.default_rng(0), [-4, -1.5, -1, -0.5, 0.5, 2, 2.5, 3]
    scattered = [rng.normal(size=3000) * 10 ** rng.uniform(-3, 3, 3000) for _ in range(2)]
    x, y = (
        np.concatenate([a.ravel(), b]).astype(DTYPES[kind])
        for a, b in zip(np.meshgrid(edges, edges), scattered, strict=True)
    )

    def program(build, x, y):
        by_constants = [build.power(x, each) for each in exponents]
        return [build.power(x, y), build.apply("atan2", x, y), build.remainder(x, y), *by_constants]

    with np.errstate(all="ignore"):
        wide = x.astype(np.longdouble)
        powers = [np.power(wide, np.full_like(wide, each)) for each in exponents]
        expected = [
            each.astype(x.dtype) for each in [np.power(wide, y), np.arctan2(wide, y), np.fmod(wide, y), *powers]
        ]
    results = pyxla.compile(together([(program, f"{kind}[{x.size}] " * 2)]), target=target)(x, y)
    for name, found, wanted in zip(["power", "atan2", "remainder", *exponents], results, expected, strict=True):
        tolerance = 0 if name == "remainder" else 4 * np.finfo(x.dtype).eps
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=np.finfo(x.dtype).tiny, err_msg=name)
        np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]), err_msg=name)


@pytest.mark.parametrize("target", WIDTHS)
@pytest.mark.parametrize("kind", DTYPES)
@pytest.mark.parametrize("count", [COUNT, 1])
def test_powers_with_a_constant_exponent(kind, target, count):
    exponents = [DTYPES[kind](each) for each in (-1 / 3, 1e-3, 1 / 2.4, 1.3, -2.2, 2.49)]

    def program(build, x):
        return [build.power(base, float(each)) for base in (x, build.sqrt(x)) for each in exponents]

    run = pyxla.compile(together([(program, f"{kind}[{count}]")]), target=target)
    limits = np.finfo(DTYPES[kind])
    for x in samples(DTYPES[kind]).reshape(-1, count)[:40]:
        with np.errstate(all="ignore"):
            wide = x.astype(np.longdouble)
            expected = [np.power(base, each).astype(x.dtype) for base in (wide, np.sqrt(wide)) for each in exponents]
        for found, wanted in zip(run(x), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=3 * limits.eps, atol=limits.tiny)
            assert not np.signbit(found[wanted == 0]).any()


@pytest.mark.parametrize("kind", DTYPES)
def test_a_power_that_can_be_exact_is(kind):
    run = pyxla.compile(together([(lambda build, x: [build.power(x, 0.25), build.power(x, 0.75)], f"{kind}[]")]))
    assert [*map(float, run(DTYPES[kind](81)))] == [3, 27]


@pytest.mark.parametrize("kind", DTYPES)
def test_a_divisor_that_a_row_shares_gives_the_quotient_that_division_does(kind):
    def program(build, x, divisors):
        return build.divide(x, build.broadcast(divisors, x.shape.dimensions, [0]))

    rng = np.random.default_rng(0)
    row = np.concatenate([SPECIAL, [3e38, 1e-20], rng.normal(size=291)]).astype(DTYPES[kind])
    x, divisors = np.tile(row, (300, 1)), row[:, None]
    (found,) = pyxla.compile(together([(program, f"{kind}[300,300] {kind}[300]")]))(x, row)
    with np.errstate(all="ignore"):
        wanted = x / divisors
    np.testing.assert_allclose(found, wanted, rtol=0, atol=np.finfo(x.dtype).tiny)
    np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("kind", DTYPES)
def test_subnormal_numbers_count_where_they_are_kept(kind):
    def program(build, x):
        return [build.apply("log", x), build.apply("cbrt", x), build.exp(build.apply("log", x))]

    limits = np.finfo(DTYPES[kind])
    x = np.geomspace(limits.smallest_subnormal, limits.tiny, 64).astype(DTYPES[kind])
    log, root, again = pyxla.compile(together([(program, f"{kind}[64]")]), flush_subnormals=False)(x)
    np.testing.assert_allclose([log, root], [np.log(x), np.cbrt(x)], rtol=4 * limits.eps)
    np.testing.assert_allclose(again, x, rtol=1000 * limits.eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log1p_at_the_ends_of_its_range(dtype):
    limits = np.finfo(dtype)
    x = np.array([limits.max, limits.max / 1.5, limits.epsneg - 1, limits.tiny, -limits.tiny, 0.41, 0.42, -0.3], dtype)
    text = f"ENTRY e {{ x = f{limits.bits}[8] parameter(0) \n ROOT y = log-plus-one(x) }}"
    np.testing.assert_array_max_ulp(pyxla.compile(pyxla.parse(text))(x), np.log1p(x), 2)
