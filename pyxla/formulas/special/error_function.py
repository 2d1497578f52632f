"""The complement and the inverse of the error function."""

import math

from pyxla.formulas.special import coefficients
from pyxla.formulas.term import Term, formula, where


@formula
def erfc(x: Term) -> Term:
    """1 - erf(x), accurate also where it is tiny."""
    size = abs(x).at_most(27.5 if x.is_double else 10.5)  # beyond this it underflows
    fit = ((size - 3) / (size + 3)).polynomial(coefficients.ERFC_64 if x.is_double else coefficients.ERFC_32)
    # exp would magnify the rounding of x^2, so square a short head exactly and the rest apart.
    head = (size * 64).apply("floor") * (1 / 64)
    rest = ((head - size) * (head + size)).apply("exponential")
    tail = fit / (1 + 2 * size) * rest * (-head * head).apply("exponential")
    return where(x < 0, 2 - tail, where(x.equals(0), 1, tail))


@formula
def erf_inv(x: Term) -> Term:
    """The y with erf(y) = x."""
    w = -(-x * x).apply("log-plus-one")
    root = w.apply("sqrt")
    if x.is_double:
        far_tail = (root - 5).polynomial(coefficients.ERF_INV_FAR_TAIL_64)
        tail = where(w < 16, (root - 3.25).polynomial(coefficients.ERF_INV_TAIL_64), far_tail)
        ratio = where(w < 6.25, (w - 3.125).polynomial(coefficients.ERF_INV_CENTRE_64), tail)
    else:
        tail = (root - 3).polynomial(coefficients.ERF_INV_TAIL_32)
        ratio = where(w < 5, (w - 2.5).polynomial(coefficients.ERF_INV_CENTRE_32), tail)
    return x * where(abs(x).equals(1), math.inf, ratio)
