"""Modified Bessel functions of the first kind, scaled by exp(-|x|)."""

import math

from pyxla.formulas.term import Term, formula, where


def _scaled_bessel(order: int, x: Term) -> Term:
    """For x >= 0: the power series, whose terms are all positive, until the asymptotic one is accurate."""
    split, near_terms, far_terms = (19, 36, 30) if x.is_double else (9, 17, 9)
    power_series = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(near_terms)]
    half = x * 0.5
    near = (half * half).polynomial(power_series) * (-x).apply("exponential")
    asymptotic = [1 / math.sqrt(2 * math.pi)]
    for k in range(1, far_terms):
        asymptotic.append(asymptotic[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    return where(x < split, near * half if order else near, (1 / x).polynomial(asymptotic) / x.apply("sqrt"))


@formula
def bessel_i0e(x: Term) -> Term:
    """exp(-|x|) I0(x)."""
    return _scaled_bessel(0, abs(x))


@formula
def bessel_i1e(x: Term) -> Term:
    """exp(-|x|) I1(x)."""
    return x.apply("sign") * _scaled_bessel(1, abs(x))
