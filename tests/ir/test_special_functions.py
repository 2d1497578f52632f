import ml_dtypes
import numpy as np
import pytest
from scipy import special as oracle

import pyxla
from pyxla.formulas import special
from pyxla.interpreter import evaluate
from pyxla.ir import Builder, ElementType, Shape

EDGES = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, np.inf, -np.inf, np.nan]
POSITIVE = np.concatenate([np.geomspace(1e-30, 1e30, 301), np.linspace(0.01, 30, 2000)])
NEGATIVE = -np.linspace(0.013, 30.2, 500)
BOTH = np.concatenate([POSITIVE, -POSITIVE, EDGES])
TOLERANCE = {np.float32: 3e-6, np.float64: 5e-13}
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def run(name, *arrays):
    build = Builder()
    parameters = [build.parameter(Shape(ElementType.of(each.dtype), each.shape)) for each in arrays]
    return evaluate(build.module(getattr(special, name)(build, *parameters)), *arrays)


def check(name, expected, dtype, *points, floor=0):
    arrays = [each.astype(dtype) for each in np.broadcast_arrays(*points)]
    with np.errstate(all="ignore"):
        wanted = expected(*(each.astype(np.float64) for each in arrays)).astype(dtype)
    absolute = floor * TOLERANCE[dtype] + np.finfo(dtype).tiny
    np.testing.assert_allclose(run(name, *arrays), wanted, TOLERANCE[dtype], absolute, strict=True)


@each_type
@pytest.mark.parametrize(
    ("name", "expected", "points"),
    [
        ("erfc", oracle.erfc, BOTH),
        ("erf_inv", oracle.erfinv, np.concatenate([np.linspace(-0.99, 0.99, 999), [1e-20], EDGES])),
        ("lgamma", oracle.gammaln, np.concatenate([POSITIVE, [0, 1, 2, -3, np.inf, np.nan, -1e-30]])),
        ("bessel_i0e", oracle.i0e, BOTH),
        ("bessel_i1e", oracle.i1e, BOTH),
    ],
)
def test_the_error_is_small_beside_the_value(name, expected, points, dtype):
    check(name, expected, dtype, points)


@each_type
def test_erf_inv_in_its_tails(dtype):
    x = 1 - 0.5 ** np.arange(2, 12 if dtype is np.float32 else 26)  # whose squares are exact
    check("erf_inv", oracle.erfinv, dtype, x)


@each_type
def test_gamma_functions_reflect(dtype):
    check("lgamma", oracle.gammaln, dtype, NEGATIVE, floor=1)
    check("digamma", oracle.digamma, dtype, np.concatenate([POSITIVE, NEGATIVE, [-1, np.inf, np.nan]]), floor=1)


@each_type
def test_zeta_and_polygamma(dtype):
    q = np.geomspace(0.01, 1e4, 60)
    check("zeta", oracle.zeta, dtype, np.array([[0.5], [1], [1.25], [2], [3.5], [9], [15]]), q)
    check("polygamma", oracle.polygamma, dtype, np.arange(6)[:, None], q, floor=1)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_next_after(dtype):
    info = ml_dtypes.finfo(dtype)
    values = np.array([*EDGES, info.max, info.smallest_subnormal, -info.smallest_normal], dtype)
    x, toward = (each.copy() for each in np.broadcast_arrays(values[:, None], values))
    with np.errstate(all="ignore"):
        expected = np.nextafter(x, toward).astype(np.float64)
        np.testing.assert_array_equal(run("next_after", x, toward).astype(np.float64), expected)


def test_narrow_types_are_computed_in_f32():
    x = np.linspace(0.1, 20, 50).astype(np.float16)
    np.testing.assert_allclose(run("lgamma", x), oracle.gammaln(x.astype(float)).astype(np.float16), 1e-3, strict=True)


def test_integers_are_refused():
    with pytest.raises(pyxla.VerifyError, match="lgamma needs floating-point"):
        run("lgamma", np.arange(3))
