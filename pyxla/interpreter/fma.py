"""`x * y + z` with one rounding, which NumPy lacks.

The product and the sum are each split into a rounded value and its exact error. The method is that of Boldo and
Melquiond, "Emulation of FMA and correctly rounded sums: proved algorithms using rounding to odd".
"""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from pyxla.interpreter.numbers import Array, precise

_SAFE = 2.0**400  # between this and its inverse, no step below overflows or underflows


def fused_multiply_add(x: Array, y: Array, z: Array) -> Array:
    """The result as f64. For narrower operands it is rounded to odd, so that converting it rounds as if only once."""
    is_double = x.dtype == np.float64
    x, y, z = np.broadcast_arrays(precise(x), precise(y), precise(z))
    product = x * y
    if not is_double:  # then the product is exact
        return _sum_to_odd(product, z)
    total, error = _two_sum(z, product)
    correction = _sum_to_odd(error, _product_error(x, y))
    result = np.where(correction == 0, total, total + correction)
    sizes = np.abs([x, y, z])
    is_finite, is_zero = np.isfinite(sizes), sizes == 0
    is_plain = is_zero[0] | is_zero[1] | ~is_finite[0] | ~is_finite[1]
    result = np.where(is_plain, product + z, np.where(is_finite[2], result, z))
    is_extreme = ((sizes > _SAFE) | (sizes < 1 / _SAFE) & ~is_zero).any(0) & ~is_plain & is_finite[2]
    result[is_extreme] = list(map(_in_fractions, x[is_extreme], y[is_extreme], z[is_extreme]))
    return result


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _product_error(x: Array, y: Array) -> Array:
    """What `x * y` loses. The halves have 26 bits, so their products are exact."""
    (x_head, x_tail), (y_head, y_tail) = _halves(x), _halves(y)
    return np.asarray(((x_head * y_head - x * y) + x_head * y_tail + x_tail * y_head) + x_tail * y_tail)


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * (2.0**27 + 1)
    head = scaled - (scaled - x)
    return head, x - head


def _sum_to_odd(a: Array, b: Array) -> Array:
    """The sum if f64 holds it; if not, the one of its two neighbours whose last bit is set."""
    total, error = _two_sum(a, b)
    must_move = (np.abs(error) > 0) & (np.asarray(total).view(np.int64) & 1 == 0)
    return np.where(must_move, np.nextafter(total, np.copysign(np.inf, error)), total)


def _in_fractions(x: float, y: float, z: float) -> float:
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
