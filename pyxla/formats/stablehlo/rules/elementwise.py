"""Elementwise operations. CHLO's that HLO lacks are composed from those that it has."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pyxla.errors import VerifyError
from pyxla.formats.stablehlo.rules.movement import broadcast_in_dim
from pyxla.formats.stablehlo.site import RULES, Results, Site, rule
from pyxla.formulas import special
from pyxla.ir import Builder, ElementType, Instruction, Op, ops
from pyxla.ir.ops.elementwise import ELEMENTWISE


def _direct(op: Op, site: Site) -> Results:
    return site.emit(op)


def _composed(arity: int, function: Callable[..., Instruction], site: Site) -> Results:
    return function(site.build, *site.arrays(arity))


@rule("compare")
def _compare(site: Site) -> Results:
    # The other kinds of comparison only repeat the element type.
    total = site.take("compare_type", str, "") == "TOTALORDER" and site.arrays(2)[0].shape.element_type.is_float
    return site.emit(ops.Compare(site.take("comparison_direction", str), "TOTALORDER" if total else ""))


@rule("convert")
def _convert(site: Site) -> Results:
    """StableHLO drops an imaginary part even on the way to a boolean, where HLO would look at it."""
    (x,) = site.arrays(1)
    drops = x.shape.element_type.is_complex and site.shape.element_type is ElementType.PRED
    return site.emit(ops.Convert(), [site.build.apply("real", x) if drops else x])


@rule("reduce_precision")
def _reduce_precision(site: Site) -> Results:
    return site.emit(ops.ReducePrecision(site.integer("exponent_bits"), site.integer("mantissa_bits")))


def _parts(build: Builder, z: Instruction) -> tuple[Instruction, Instruction]:
    return build.apply("real", z), build.apply("imag", z)


def _conjugate(build: Builder, z: Instruction) -> Instruction:
    if not z.shape.element_type.is_complex:
        return z
    x, y = _parts(build, z)
    return build.apply("complex", x, build.negate(y))


def _square(build: Builder, z: Instruction) -> Instruction:
    if not z.shape.element_type.is_complex:
        return build.multiply(z, z)
    # Factored, the real part neither cancels nor overflows early.
    x, y = _parts(build, z)
    real = build.multiply(build.subtract(x, y), build.add(x, y))
    is_zero = build.and_(build.apply("is-finite", x), build.compare(build.abs(x), "EQ", build.abs(y)))
    return build.apply("complex", build.select(is_zero, 0, real), build.multiply(build.multiply(x, y), 2))


def _broadcasting(name: str, site: Site) -> Results:
    """CHLO's `broadcast_` form of an operation: operands of lower rank line up at the end, unless told where."""
    if not site.shape.is_array:
        raise VerifyError("its result must be an array")
    rank, operands = site.shape.rank, []
    placement = site.ints("broadcast_dimensions", ())
    for x in site.arrays(len(site.operands)):
        where = placement if placement and 0 < x.shape.rank < rank else tuple(range(rank - x.shape.rank, rank))
        operands.append(broadcast_in_dim(site.build, x, site.shape, where))
    return RULES[name](replace(site, operands=operands))


_COMPOSED: dict[str, tuple[int, Callable[..., Instruction]]] = {
    "chlo.atan": (1, lambda build, x: build.apply("atan2", x, 1)),
    "chlo.bessel_i1e": (1, special.bessel_i1e),
    "chlo.conj": (1, _conjugate),
    "chlo.digamma": (1, special.digamma),
    "chlo.erf_inv": (1, special.erf_inv),
    "chlo.erfc": (1, special.erfc),
    "chlo.is_inf": (1, lambda build, x: build.compare(build.abs(x), "EQ", math.inf)),
    "chlo.is_neg_inf": (1, lambda build, x: build.compare(x, "EQ", -math.inf)),
    "chlo.is_pos_inf": (1, lambda build, x: build.compare(x, "EQ", math.inf)),
    "chlo.lgamma": (1, special.lgamma),
    "chlo.next_after": (2, special.next_after),
    "chlo.polygamma": (2, special.polygamma),
    "chlo.square": (1, _square),
    "chlo.zeta": (2, special.zeta),
}
_DIRECT: dict[str, Op] = {
    **{opcode.replace("-", "_"): ops.Elementwise(opcode) for opcode in ELEMENTWISE},
    "bitcast_convert": ops.BitcastConvert(),
    "clamp": ops.Clamp(),
    "select": ops.Select(),
}
_BROADCASTING = """add and atan2 compare complex divide maximum minimum multiply next_after or polygamma power remainder
    select shift_left shift_right_arithmetic shift_right_logical subtract xor zeta"""

RULES.update({f"{each}.{name}": partial(_direct, op) for name, op in _DIRECT.items() for each in ("stablehlo", "chlo")})
RULES.update({name: partial(_composed, *entry) for name, entry in _COMPOSED.items()})
RULES["chlo.compare"] = _compare
RULES.update({f"chlo.broadcast_{name}": partial(_broadcasting, f"chlo.{name}") for name in _BROADCASTING.split()})
