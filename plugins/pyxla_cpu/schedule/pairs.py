"""Lowers a contraction of bytes for a machine that multiplies pairs of 16-bit integers in one register, as SMLAD does.

    for each tile of two rows and two columns:
        for each four terms of K:                     <- one load for each row and each column
            widen the even bytes, and the odd ones    <- each serves two accumulators
            accumulator += even . even + odd . odd
        the nest's stores

K must run along both operands, which `pyxla.optimize.quantized` arranges for constant weights.
"""

from __future__ import annotations

from pyxla import ElementType
from pyxla.provisional import (
    Apply,
    Assign,
    Body,
    Const,
    For,
    Index,
    Lane,
    Load,
    Local,
    Nest,
    Scalar,
    Statement,
    Substitution,
    Var,
    Write,
    arithmetic,
)
from pyxla_cpu.schedule.loops import Loops, Point
from pyxla_cpu.targets import Target

_S16, _S32 = ElementType.S16, ElementType.S32
_DEPTH = 4  # bytes in a word
_SIDE = 2  # of a tile; its four accumulators and its operands' halves take all the registers

PAIRED_WIDTHS = {"PAIRS_MULTIPLY_ADD": 1} | {f"{x}_BYTES_{y}": 2 for x in ("EVEN", "ODD") for y in ("S8", "U8")}
"""The functions of runtime/pairs.h, and the lanes of their results."""


def lower_pairs(nest: Nest, target: Target) -> Body | None:
    """None if the nest is no such contraction, or the target no such machine."""
    if target.vector_bytes or not nest.reduction or not nest.reduction.contraction:
        return None
    lhs, rhs = (each.value for each in nest.reduction.contraction)
    if not (isinstance(lhs, Load) and isinstance(rhs, Load)):
        return None
    runs = [x for x in nest.reduced if x.extent >= _DEPTH and lhs.index.stride(x) == rhs.index.stride(x) == 1]
    if not runs or not target.dot_product(lhs.type, rhs.type, nest.reduction.results[0].type):
        return None
    rows = [each for each in nest.variables if each in lhs.free and each not in rhs.free]
    columns = [each for each in nest.variables if each in rhs.free and each not in lhs.free]
    loops = Loops(nest.variables, unroll_factors=dict.fromkeys(rows[-1:] + columns[-1:], _SIDE))
    return loops.write(lambda points: _tile(nest, lhs, rhs, runs[-1], points))


def _tile(nest: Nest, lhs: Load, rhs: Load, run: Var, points: list[Point]) -> list[Statement]:
    totals, word = [Local(_S32, 1) for _ in points], Var(run.extent // _DEPTH)

    def step(position: Index, is_paired: bool) -> Assign:
        changes = [Substitution(point | {run: position}) for point in points]
        add = _add_four if is_paired else _add_one
        return Assign(
            [(x, add(x, each.scalar(lhs), each.scalar(rhs))) for x, each in zip(totals, changes, strict=True)]
        )

    four = Index.of(word) * _DEPTH + Index.of(Lane(_DEPTH, _DEPTH))
    body: Body = [
        For(word, [step(four, is_paired=True)]),
        *(step(Index(each), is_paired=False) for each in range(word.extent * _DEPTH, run.extent)),
    ]
    for variable in reversed([each for each in nest.reduced if each is not run]):
        body = [For(variable, body)]
    stores = [store for pair in zip(points, totals, strict=True) for store in nest.finished(*pair)]
    return [Assign([(each, Const(_S32, 0)) for each in totals]), *body, Write(stores)]


def _add_four(total: Scalar, *words: Scalar) -> Scalar:
    for half in "EVEN", "ODD":
        pairs = [Apply(f"{half}_BYTES_{each.type.name}", _S16, each) for each in words]
        total = Apply("PAIRS_MULTIPLY_ADD", _S32, *pairs, total)
    return total


def _add_one(total: Scalar, *factors: Scalar) -> Scalar:
    return arithmetic.apply("add", total, arithmetic.apply("multiply", *(arithmetic.convert(x, _S32) for x in factors)))
