"""The transcendental functions, at every vector width, against NumPy in a wider type."""

import functools
import math

import numpy as np
import pytest
from built_programs import TARGETS, needs_clang, together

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
    return [build.apply(name, x) for name in FUNCTIONS]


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


@pytest.mark.parametrize("target", TARGETS)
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
def test_power_and_atan2_follow_the_c_library(kind):
    edges = [*SPECIAL, 0.5, -0.5, 2, -2, 3, -3, 1e-20, 1e20, 1.0001, 37.25]
    rng = np.random.default_rng(0)
    x, y = (np.concatenate([each.ravel(), rng.uniform(0, 9, 2000)]) for each in np.meshgrid(edges, edges))
    x, y = x.astype(DTYPES[kind]), y.astype(DTYPES[kind])
    case = (lambda build, x, y: [build.power(x, y), build.apply("atan2", x, y)], f"{kind}[{x.size}] " * 2)
    with np.errstate(all="ignore"):
        expected = [function(x.astype(np.float64), y).astype(x.dtype) for function in (np.power, np.arctan2)]
    for found, wanted in zip(pyxla.compile(together([case]))(x, y), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=4 * np.finfo(x.dtype).eps, atol=np.finfo(x.dtype).tiny)
        np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))
