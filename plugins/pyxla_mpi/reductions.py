"""Reductions over ranks, with any reducer.

The usual reducers become MPI's own operators, on the four types where every MPI agrees with XLA. Any other is
applied by generated kernels, in the order of the group, to data that MPI only moves.
"""

from __future__ import annotations

from collections.abc import Callable

from pyxla import Builder, ElementType
from pyxla.plugin import Computation, Instruction, ops
from pyxla.provisional import Several, plain_function
from pyxla_mpi.calls import OPERATORS
from pyxla_mpi.team import Team

_MOST_GATHERED_BYTES = 256 << 10  # beyond this, two exchanges of one array cost less than one of many

Decode = Callable[[Instruction], Instruction]


def reduce_over_ranks(team: Team, reducer: Computation, x: Instruction, scatter: bool = False) -> Instruction:
    """The members' arrays, reduced. With `scatter`, `x` has a row for each member, who gets only that row."""
    build, operator = team.build, plain_function(reducer) or ""
    if team.size > 1 and operator in OPERATORS and (native := _encode(build, x, operator)):
        encoded, decode = native
        return decode(team.reduce(encoded, operator, scatter))
    if scatter:
        return _fold(team, reducer, team.transpose(x))
    size = x.shape.size
    if not team.is_even or size * x.shape.element_type.byte_width * team.size <= _MOST_GATHERED_BYTES:
        return _fold(team, reducer, team.gather(x))
    # Each member folds one share of the elements, so that neither traffic nor memory grows with the group.
    share = -(-size // team.size)
    flat = build.reshape(x, (size,))
    filler = build.reshape(build.slice_along(flat, 0, 0, 1), ())  # a reducer may loop for ever on a value of ours
    rows = build.reshape(build.pad(flat, filler, [(0, share * team.size - size)]), (team.size, share))
    whole = build.reshape(team.gather(_fold(team, reducer, team.transpose(rows))), (share * team.size,))
    return build.reshape(build.slice_along(whole, 0, 0, size), x.shape.dimensions)


def _fold(team: Team, reducer: Computation, rows: Instruction) -> Instruction:
    dimensions = rows.shape.dimensions[1:]

    def row(build: Builder, rows: Instruction, i: Instruction | int) -> Instruction:
        return build.reshape(build.dynamic_slice(rows, [i, *[0] * len(dimensions)], (1, *dimensions)), dimensions)

    def step(build: Builder, i: Instruction, count: Instruction, total: Instruction, rows: Instruction) -> Several:
        return build.add(i, 1), count, build.emit(ops.Map(reducer), total, row(build, rows, i)), rows

    build = team.build
    if team.size == 1:
        return row(build, rows, 0)
    start = [build.constant(1, ElementType.S32), team.own_size(), row(build, rows, 0), rows]
    return build.while_loop(lambda inner, i, count, *_: inner.compare(i, "LT", count), step, start)[2]


def _encode(build: Builder, x: Instruction, operator: str) -> tuple[Instruction, Decode] | None:
    """An array on which MPI's operator does what XLA's does on `x`, and the way back from the result.

    Libraries differ on the rest: some saturate narrow integers, compare unsigned ones as signed, or drop a NaN.
    """
    kind = x.shape.element_type
    if kind.is_complex:
        return _as_parts(build, x) if operator == "add" else None
    if kind.bits < 32:
        wide = _encode(build, build.convert(x, ElementType.F32 if kind.is_float else ElementType.S32), operator)
        if wide is None:
            return None
        return wide[0], lambda y: build.convert(wide[1](y), kind)
    is_ordering, signed = operator in ("maximum", "minimum"), ElementType.integer(kind.bits, signed=True)
    if kind.is_float and is_ordering:
        return _as_ordered_integers(build, x, signed, nan_is_largest=operator == "maximum")
    if kind.is_unsigned:
        flipped = 1 << (kind.bits - 1) if is_ordering else 0  # with the top bit flipped, the signed order is the same
        encoded = build.bitcast_convert(build.xor(x, flipped), signed)
        return encoded, lambda y: build.xor(build.bitcast_convert(y, kind), flipped)
    return x, lambda y: y


def _as_parts(build: Builder, x: Instruction) -> tuple[Instruction, Decode]:
    last, column = x.shape.rank, (*x.shape.dimensions, 1)

    def decode(y: Instruction) -> Instruction:
        parts = [build.slice_along(y, y.shape.rank - 1, n, n + 1) for n in (0, 1)]
        return build.apply("complex", *(build.reshape(each, y.shape.dimensions[:-1]) for each in parts))

    return build.concatenate([build.reshape(build.apply(part, x), column) for part in ("real", "imag")], last), decode


def _as_ordered_integers(
    build: Builder, x: Instruction, signed: ElementType, nan_is_largest: bool
) -> tuple[Instruction, Decode]:
    """A float's bits are in order as an integer, once those of a negative one are flipped. The two ends are NaNs."""
    largest = 2 ** (signed.bits - 1) - 1

    def flip(bits: Instruction) -> Instruction:
        return build.select(build.compare(bits, "LT", 0), build.xor(bits, largest), bits)

    winner = largest if nan_is_largest else -largest - 1
    keys = build.select(build.compare(x, "NE", x), winner, flip(build.bitcast_convert(x, signed)))
    return keys, lambda y: build.bitcast_convert(flip(y), x.shape.element_type)
