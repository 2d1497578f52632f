"""Functions of complex numbers, in real arithmetic.

They avoid overflow and cancellation on the way to a result that has neither. On a branch cut, the sign of a zero part
picks the side, as in C. The inverse functions follow Kahan, "Branch cuts for complex elementary functions".
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyxla.formulas.term import Term, where


@dataclass(frozen=True)
class Complex:
    re: Term
    im: Term

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def __neg__(self) -> Complex:
        return Complex(-self.re, -self.im)

    def __mul__(self, other: Complex) -> Complex:
        return Complex(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)

    def times_i(self) -> Complex:
        return Complex(-self.im, self.re)

    def over_i(self) -> Complex:
        return Complex(self.im, -self.re)

    def swapped(self) -> Complex:
        return Complex(self.im, self.re)

    def equals(self, real: float) -> Term:
        return self.re.equals(real) & self.im.equals(0)

    def filled(self, real: float) -> Complex:
        return Complex(self.re.filled(real), self.im.filled(0))


def _choose(condition: Term, z: Complex, otherwise: Complex) -> Complex:
    return Complex(where(condition, z.re, otherwise.re), where(condition, z.im, otherwise.im))


def _is_infinite(x: Term) -> Term:
    return abs(x).equals(math.inf)


def _huge(x: Term) -> float:
    """From here on, adding 1 changes nothing."""
    return 4 / float(np.finfo(x.element_type.dtype).eps)


def compare(z: Complex, direction: str, w: Complex) -> Term:
    """By the real parts, and where those are equal by the imaginary parts."""
    build = z.re.build
    by_real, by_imaginary = (
        Term(build, build.compare(x.instruction, direction, y.instruction)) for x, y in ((z.re, w.re), (z.im, w.im))
    )
    return where(z.re.equals(w.re), by_imaginary, by_real)


def _is_nan(z: Complex) -> Term:
    return z.re.differs(z.re) | z.im.differs(z.im)


def maximum(z: Complex, w: Complex) -> Complex:
    return _choose(_is_nan(z) | (compare(z, "GE", w) & w.im.equals(w.im)), z, w)


def minimum(z: Complex, w: Complex) -> Complex:
    return _choose(_is_nan(z) | (compare(z, "LE", w) & w.im.equals(w.im)), z, w)


def _sides(z: Complex) -> tuple[Term, Term, Term]:
    """The magnitudes of the larger and the smaller part, and the square of their ratio."""
    large, small = abs(z.re).at_least(abs(z.im)), abs(z.re).at_most(abs(z.im))
    ratio = where(large.equals(small), 1, small / large)  # also for two zeros or two infinities
    return large, small, ratio * ratio


def _abs(z: Complex) -> Term:
    large, _, ratio = _sides(z)
    return where(_is_infinite(z.re) | _is_infinite(z.im), math.inf, large * (1 + ratio).apply("sqrt"))


def _sign(z: Complex) -> Complex:
    large, _, ratio = _sides(z)
    stretch = (1 + ratio).apply("sqrt")
    return _choose(large.equals(0), z, Complex(z.re / large / stretch, z.im / large / stretch))


def _divide(z: Complex, w: Complex) -> Complex:
    """Smith's method: divide through by the larger part of `w`, which is first turned into the real one."""
    turn = abs(w.re) < abs(w.im)
    z, w = _choose(turn, z.over_i(), z), _choose(turn, w.over_i(), w)
    minor = where(_is_infinite(w.re), 0, w.im)
    ratio = where(minor.equals(0), 0, minor / w.re)
    # Halving keeps the sums finite. It is exact but for tiny numbers, so those are spared.
    scale = where(abs(w.re) > 0.5, 0.5, w.re.filled(1))
    a, b, major = z.re * scale, z.im * scale, w.re * scale
    size = where(minor.equals(0), major, major + minor * scale * ratio)  # a zero keeps its sign
    return Complex((a + b * ratio) / size, (b - a * ratio) / size)


def _times_growth(first: Term, second: Term, factor: Term) -> Term:
    """`first * second * factor`, which may be finite though `first * second` is not. A zero factor stays zero."""
    return where(factor.equals(0), factor, first * factor * second)


def _polar(growth: str, exponent: Term, angle: Term) -> Complex:
    """The number whose magnitude is the function `growth` of `exponent`."""
    is_large = exponent > 64
    first = where(is_large, exponent * 0.5, exponent).apply(growth)
    second = where(is_large, first, 1)
    return Complex(*(_times_growth(first, second, angle.apply(function)) for function in ("cosine", "sine")))


def _exp(z: Complex) -> Complex:
    return _polar("exponential", z.re, z.im)


def _expm1(z: Complex) -> Complex:
    whole, half_sine = _exp(z), (z.im * 0.5).apply("sine")
    near_zero = z.re.apply("exponential-minus-one") * z.im.apply("cosine") - 2 * half_sine * half_sine
    return Complex(where(abs(z.re) < 1, near_zero, whole.re - 1), whole.im)


def _log(z: Complex, excess: Term | None = None) -> Complex:
    """`excess` is |z|**2 - 1, if the caller knows it better than `z` tells."""
    large, small, ratio = _sides(z)
    excess = excess or (large - 1) * (large + 1) + small * small
    near_one = (large > 0.7) & (large < 1.5)
    size = where(near_one, 0, large.apply("log")) + where(near_one, excess, ratio).apply("log-plus-one") * 0.5
    return Complex(where(_is_infinite(z.re) | _is_infinite(z.im), math.inf, size), z.im.atan2(z.re))


def _log1p(z: Complex) -> Complex:
    return _log(Complex(z.re + 1, z.im), z.re * (z.re + 2) + z.im * z.im)


def _log2(z: Complex) -> Complex:
    natural, factor = _log(z), math.log2(math.e)
    return Complex(where(z.im.equals(0), abs(z.re).apply("log2"), natural.re * factor), natural.im * factor)


def _sqrt(z: Complex) -> Complex:
    large, _, ratio = _sides(z)
    share = where(abs(z.re).equals(large), 1, abs(z.re) / large)
    major = large.apply("sqrt") * ((share + (1 + ratio).apply("sqrt")) * 0.5).apply("sqrt")
    minor = where(large.equals(0), 0, abs(z.im) / major * 0.5)
    major, minor = (where(_is_infinite(z.im), math.inf, each) for each in (major, minor))
    return Complex(where(z.re < 0, minor, major), where(z.re < 0, major, minor).with_sign_of(z.im))


def _rsqrt(z: Complex) -> Complex:
    root = _sqrt(z)
    size = _abs(root)
    return _choose(_is_infinite(size), z.filled(0), _divide(z.filled(1), root))


def _cbrt(z: Complex) -> Complex:
    logarithm = _log(z)
    return _exp(Complex(logarithm.re / 3, logarithm.im / 3))


def _power(z: Complex, w: Complex) -> Complex:
    logarithm = _log(z)
    # A real power of a positive infinity has no phase, though infinity times zero would give it one.
    phase = w.re * logarithm.im + where(w.im.equals(0), 0, w.im * logarithm.re)
    result = _exp(Complex(w.re * logarithm.re - w.im * logarithm.im, phase))
    result = _choose(z.equals(0) & (w.re > 0), z.filled(0), result)
    return _choose(w.equals(0) | z.equals(1), z.filled(1), result)


def _hyperbolic(x: Term, function: str, factor: Term) -> Term:
    """sinh or cosh of `x`, times `factor`."""
    is_large, half = abs(x) > 40, (abs(x) * 0.5).apply("exponential")
    first = where(is_large, half * 0.5, abs(x).apply(function))
    product = where(first.equals(0), first, _times_growth(first, where(is_large, half, 1), factor))
    return product * x.filled(1).with_sign_of(x) if function == "sinh" else product


def _sinh(z: Complex) -> Complex:
    return Complex(_hyperbolic(z.re, "sinh", z.im.apply("cosine")), _hyperbolic(z.re, "cosh", z.im.apply("sine")))


def _cosh(z: Complex) -> Complex:
    return Complex(_hyperbolic(z.re, "cosh", z.im.apply("cosine")), _hyperbolic(z.re, "sinh", z.im.apply("sine")))


def _tanh(z: Complex) -> Complex:
    tangent, sinh = z.im.apply("tan"), z.re.apply("sinh")
    secant_squared = 1 + tangent * tangent
    below = 1 + secant_squared * sinh * sinh
    near = Complex(secant_squared * (1 + sinh * sinh).apply("sqrt") * sinh / below, tangent / below)
    decay = (abs(z.re) * -2).apply("exponential")
    far = Complex(z.re.filled(1).with_sign_of(z.re), where(decay.equals(0), 0, 4 * tangent / secant_squared * decay))
    return _choose(abs(z.re) > math.log(_huge(z.re)) / 2, far, near)


def _logistic(z: Complex) -> Complex:
    # With w = exp(z) for a negative z, w / (1 + w) is the same and cannot overflow.
    is_negative, one = z.re < 0, z.filled(1)
    decay = _exp(_choose(is_negative, z, -z))
    return _divide(_choose(is_negative, decay, one), one + decay)


def _arcs(z: Complex) -> tuple[Term, Term, Term]:
    """The real parts of asin and acos, and the imaginary part of asin; that of acos is its negative."""
    below, above = _sqrt(Complex(1 - z.re, -z.im)), _sqrt(Complex(1 + z.re, z.im))
    is_far = (abs(z.re) > _huge(z.re)) | (abs(z.im) > _huge(z.re))
    sine = z.re.atan2(where(is_far, abs(z.im), abs((below * above).re)))
    cosine = where(is_far, abs(z.im).atan2(z.re), 2 * below.re.atan2(above.re))
    height = where(is_far, _log(z).re + math.log(2), (below.re * above.im - below.im * above.re).apply("asinh"))
    return sine, cosine, height.with_sign_of(z.im)


def _asin(z: Complex) -> Complex:
    sine, _, height = _arcs(z)
    return Complex(sine, height)


def _acos(z: Complex) -> Complex:
    _, cosine, height = _arcs(z)
    return Complex(cosine, -height)


def _acosh(z: Complex) -> Complex:
    _, cosine, height = _arcs(z)
    return Complex(abs(height), cosine.with_sign_of(z.im))


def _atanh(z: Complex) -> Complex:
    x, y = abs(z.re), z.im
    distance = _abs(Complex(1 - x, y))  # from the pole
    size = (x / distance / distance * 4).apply("log-plus-one") * 0.25
    size = where(distance < 1 / _huge(x), (math.log(2) - distance.apply("log")) * 0.5, size)
    angle = where(distance > _huge(x), math.pi, (2 * y).atan2((1 - x) * (1 + x) - y * y)) * 0.5
    return Complex(where(_is_infinite(distance), 0, size).with_sign_of(z.re), angle.with_sign_of(y))


def _atan2(y: Complex, x: Complex) -> Complex:
    return _log(_divide(x + y.times_i(), _sqrt(x * x + y * y))).over_i()


FUNCTIONS: dict[str, Callable[..., Complex | Term]] = {
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "abs": _abs,
    "sign": _sign,
    "negate": Complex.__neg__,
    "add": Complex.__add__,
    "subtract": Complex.__sub__,
    "multiply": Complex.__mul__,
    "divide": _divide,
    "maximum": maximum,
    "minimum": minimum,
    "power": _power,
    "sqrt": _sqrt,
    "rsqrt": _rsqrt,
    "cbrt": _cbrt,
    "exponential": _exp,
    "exponential-minus-one": _expm1,
    "exp2": lambda z: _polar("exp2", z.re, z.im * math.log(2)),
    "log": _log,
    "log2": _log2,
    "log-plus-one": _log1p,
    "logistic": _logistic,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sine": lambda z: _sinh(z.times_i()).over_i(),
    "cosine": lambda z: _cosh(z.times_i()),
    "tan": lambda z: _tanh(z.times_i()).over_i(),
    "asin": _asin,
    "acos": _acos,
    "atan2": _atan2,
    "asinh": lambda z: _asin(z.swapped()).swapped(),
    "acosh": _acosh,
    "atanh": _atanh,
}
"""By opcode."""
