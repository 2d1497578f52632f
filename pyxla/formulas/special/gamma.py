"""The logarithm of the gamma function, its derivatives, and the Hurwitz zeta function that they are made of."""

import math

import numpy as np

from pyxla.formulas.special import coefficients
from pyxla.formulas.term import Term, formula, where

_BERNOULLI = (
    *(1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510),
    *(43867 / 798, -174611 / 330, 854513 / 138, -236364091 / 2730),
)


def _bernoulli(count: int) -> list[tuple[int, float]]:
    """(n, the Bernoulli number B_n) for n = 2, 4, ..."""
    return [(2 * k, number) for k, number in enumerate(_BERNOULLI[:count], start=1)]


def _angle(x: Term) -> Term:
    """pi x, reduced to [-pi/2, pi/2] before any rounding happens."""
    return math.pi * (x - x.apply("round-nearest-even"))


def _pi_cotangent(x: Term) -> Term:
    """pi cot(pi x), by Lambert's continued fraction t cot t = 1 - t^2 / (3 - t^2 / (5 - ...)) as one quotient."""
    depth = 11 if x.is_double else 6
    polynomial = np.polynomial.Polynomial
    above, below = polynomial([2 * depth + 1]), polynomial([1])  # in the square of the reduced x
    for level in reversed(range(depth)):
        above, below = (2 * level + 1) * above - polynomial([0, math.pi**2]) * below, above
    reduced = x - x.apply("round-nearest-even")
    square, scale = reduced * reduced, above.coef[0]
    numerator, denominator = (square.polynomial([float(c) for c in each.coef / scale]) for each in (above, below))
    return numerator / (reduced * denominator)


def _lgamma_of_positive(x: Term) -> Term:
    log = x.apply("log")
    # Below 9 the zeros at 1 and 2 are factored out. Below 1, gamma(x) = gamma(x + 1) / x.
    small = x < 1
    shifted = where(small, x + 1, x)
    table = coefficients.LGAMMA_64 if x.is_double else coefficients.LGAMMA_32
    near = ((shifted - 3) / (shifted + 3)).polynomial(table) * (x - 1) * where(small, x, x - 2)
    inverse = 1 / x
    series = (inverse * inverse).polynomial([b / (n * (n - 1)) for n, b in _bernoulli(7 if x.is_double else 2)])
    stirling = (x - 0.5) * (log - 1) + (math.log(2 * math.pi) / 2 - 0.5 + series * inverse)
    return where(x < 9, near + where(small, -log, 0), stirling)


@formula
def lgamma(x: Term) -> Term:
    """log |gamma(x)|."""
    size = abs(x)
    direct = _lgamma_of_positive(size)
    # Euler's reflection; so near zero it changes nothing, and its product would underflow.
    reflected = -(abs(_angle(x).apply("sine")) * size * (1 / math.pi)).apply("log") - direct
    return where(size.equals(math.inf), math.inf, where(x < -1e-18, reflected, direct))


def _digamma(x: Term) -> Term:
    negative = x < 0
    y = where(negative, 1 - x, x)
    # digamma(y) = digamma(y + 1) - 1 / y moves y to where the asymptotic series is accurate.
    steps, terms = (10, 7) if x.is_double else (4, 3)
    far = y + steps
    inverse = 1 / far
    square = inverse * inverse
    total = far.apply("log") - 0.5 * inverse - square * square.polynomial([b / n for n, b in _bernoulli(terms)])
    near = y.at_most(1e18)  # beyond it these terms no longer count, and their products would overflow
    for step in reversed(range(0, steps, 2)):  # two terms share a division
        first, second = near + step, near + (step + 1)
        total -= (first + second) / (first * second)
    total = where(negative, total - _pi_cotangent(x), total)
    return where((x <= 0) & x.is_whole(), math.nan, total)


@formula
def digamma(x: Term) -> Term:
    """The derivative of lgamma; NaN at its poles."""
    return _digamma(x)


def _zeta(x: Term, q: Term) -> Term:
    # Ten terms as they are, then the rest by the Euler-Maclaurin formula.
    exponent = -x
    head = q**exponent
    for step in range(1, 10):
        head += (q + step) ** exponent
    far = q + 10
    inverse, power = 1 / far, far**exponent
    square = inverse * inverse
    *lower, (top, number) = _bernoulli(12 if x.is_double else 6)
    series: Term | float = number / math.factorial(top)
    for n, number in reversed(lower):
        series = (x + (n - 1)) * (x + n) * square * series + number / math.factorial(n)
    rest = far ** (1 - x) / (x - 1) + where(power.equals(0), 0, power * (0.5 + x * inverse * series))

    total = where(x < 1, math.nan, head + rest)
    at_pole = where((x * 0.5).is_whole(), math.inf, total * math.nan)  # for odd x the two sides disagree
    total = where(q <= 0, where(q.is_whole(), at_pole, where(x.is_whole(), total, math.nan)), total)
    return where(x.equals(1), math.inf, total)


@formula
def zeta(x: Term, q: Term) -> Term:
    """The sum of (q + k)^-x over k = 0, 1, ... As in XLA, it loses accuracy as q falls below zero."""
    return _zeta(x, q)


@formula
def polygamma(n: Term, x: Term) -> Term:
    """The n-th derivative of digamma at x."""
    order = n + 1
    size = _lgamma_of_positive(order).apply("exponential") * _zeta(order, x)
    derivative = where(n.equals(0), _digamma(x), where((n * 0.5).is_whole(), -size, size))
    return where(n.is_whole() & (n > -1), derivative, math.nan)
