"""Identities, and the one spelling that later passes expect.

    transpose(transpose(x, {1,0}), {1,0}) => x        multiply(x, 1) => x        power(x, 1.5) => x * sqrt(x)

They hold bit for bit, NaN and signed zero included, but for powers, roots and logistic, which are good to a few units
in the last place. And as in XLA, a sum of one term is that term, even if it is -0.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyxla.analysis.patterns import monoid_of, uniform_value
from pyxla.ir import Builder, ElementType, Instruction, Op, ops
from pyxla.ir.op import OPS
from pyxla.optimize.simplify.fold_constants import known_value

_MOST_PARTS = 64  # of one concatenation
_LARGEST_POWER = 4

_Ranges = tuple[ops.Range, ...]
_Identity = Callable[[Builder, Instruction, Any], Instruction | None]
_IDENTITIES: dict[str, list[_Identity]] = {}  # by opcode


def simplify_algebra(build: Builder, instruction: Instruction) -> Instruction | None:
    for identity in _IDENTITIES.get(instruction.op.opcode, ()):
        if simpler := identity(build, instruction, instruction.op):
            return simpler
    return None


def _identity(*kinds: type[Op] | str) -> Callable[[_Identity], _Identity]:
    def register(identity: _Identity) -> _Identity:
        for opcode, op_type in OPS.items():
            if any(kind == opcode if isinstance(kind, str) else issubclass(op_type, kind) for kind in kinds):
                _IDENTITIES.setdefault(opcode, []).append(identity)
        return identity

    return register


def _long_dimensions(instruction: Instruction) -> list[int]:
    return [d for d, size in enumerate(instruction.shape.dimensions) if size != 1]


# Moving elements


@_identity(ops.View, ops.Gather)
def _moved_scalar(build: Builder, instruction: Instruction, op: Op) -> Instruction | None:
    source = instruction.operands[0]
    if isinstance(source.op, ops.Broadcast) and not source.op.dimensions and not isinstance(op, ops.Broadcast):
        return build.full_like(instruction, source.operands[0])
    return None


@_identity(ops.Reshape)
def _reshape(build: Builder, instruction: Instruction, op: Op) -> Instruction | None:
    (source,), dimensions = instruction.operands, instruction.shape.dimensions
    if source.shape.dimensions == dimensions:
        return source
    return build.reshape(source.operands[0], dimensions) if isinstance(source.op, ops.Reshape) else None


@_identity(ops.Broadcast)
def _broadcast(build: Builder, instruction: Instruction, op: ops.Broadcast) -> Instruction | None:
    (source,), dimensions = instruction.operands, instruction.shape.dimensions
    if isinstance(source.op, ops.Broadcast):
        return build.broadcast(source.operands[0], dimensions, [op.dimensions[d] for d in source.op.dimensions])
    if op.dimensions and source.shape.size == instruction.shape.size and [*op.dimensions] == sorted(op.dimensions):
        return build.reshape(source, dimensions)
    if 1 in source.shape.dimensions:
        kept = _long_dimensions(source)
        squeezed = build.reshape(source, [source.shape.dimensions[d] for d in kept])
        return build.broadcast(squeezed, dimensions, [op.dimensions[d] for d in kept])
    return source if dimensions == source.shape.dimensions == () else None


@_identity(ops.Transpose)
def _transpose(build: Builder, instruction: Instruction, op: ops.Transpose) -> Instruction | None:
    (source,), order = instruction.operands, op.permutation
    if [d for d in order if source.shape.dimensions[d] != 1] == _long_dimensions(source):
        return build.reshape(source, instruction.shape.dimensions)
    match source.op:
        case ops.Transpose(inner):
            return build.transpose(source.operands[0], [inner[d] for d in order])
        case ops.Broadcast(placement):
            return build.broadcast(source.operands[0], instruction.shape.dimensions, [*map(order.index, placement)])
    return None


@_identity(ops.Slice)
def _slice(build: Builder, instruction: Instruction, op: ops.Slice) -> Instruction | None:
    source, ranges = instruction.operands[0], op.ranges
    # A loop and not the rule again, since an array that was appended to many times is as many concatenations deep.
    while source.shape.dimensions != instruction.shape.dimensions:
        if not (found := _part_holding(source, ranges)):
            return None if source is instruction.operands[0] else build.slice(source, ranges)
        source, ranges = found
    return source


def _part_holding(whole: Instruction, ranges: _Ranges) -> tuple[Instruction, _Ranges] | None:
    """The part of a concatenation that holds all of a slice, and where the slice lies in that part."""
    if not isinstance(whole.op, ops.Concatenate) or len(whole.operands) > _MOST_PARTS:
        return None
    axis = whole.op.dimension
    start, limit, stride = ranges[axis]
    for part in whole.operands:
        size = part.shape.dimensions[axis]
        if start >= 0 and limit <= size:
            return part, (*ranges[:axis], ops.Range(start, limit, stride), *ranges[axis + 1 :])
        start, limit = start - size, limit - size
    return None


@_identity(ops.Concatenate)
def _concatenate(build: Builder, instruction: Instruction, op: ops.Concatenate) -> Instruction | None:
    """Bounds the number of operands, and with it the size of a kernel."""
    parts = instruction.operands
    if len(parts) <= _MOST_PARTS:
        return parts[0] if len(parts) == 1 else None
    groups = [build.concatenate(parts[i : i + _MOST_PARTS], op.dimension) for i in range(0, len(parts), _MOST_PARTS)]
    return build.concatenate(groups, op.dimension)


@_identity(ops.Pad)
def _pad(build: Builder, instruction: Instruction, op: ops.Pad) -> Instruction | None:
    return None if any(map(any, op.padding)) else instruction.operands[0]


def _known_window(whole: Instruction, sizes: tuple[int, ...], starts: list[Instruction]) -> list[range] | None:
    """Where a dynamic slice or update lies once it is moved inside, if that is known now."""
    window = []
    for extent, size, start in zip(whole.shape.dimensions, sizes, starts, strict=True):
        if (value := 0 if size == extent else uniform_value(start)) is None:
            return None
        first = min(max(int(value), 0), extent - size)
        window.append(range(first, first + size))
    return window


@_identity(ops.DynamicSlice)
def _dynamic_slice(build: Builder, instruction: Instruction, op: ops.DynamicSlice) -> Instruction | None:
    source, *starts = instruction.operands
    window = _known_window(source, op.sizes, starts)
    return None if window is None else build.slice(source, [(each.start, each.stop) for each in window])


@_identity(ops.DynamicUpdateSlice)
def _update_of_most(build: Builder, instruction: Instruction, op: Op) -> Instruction | None:
    """An update of most of an array is cheaper written afresh than in place, where it may need a copy first."""
    whole, update = instruction.operands[:2]
    return update_as_choice(build, *instruction.operands) if 2 * update.shape.size > whole.shape.size else None


def update_as_choice(
    build: Builder, whole: Instruction, update: Instruction, *starts: Instruction
) -> Instruction | None:
    """A dynamic update as a choice at each element; None unless its place is known."""
    if (window := _known_window(whole, update.shape.dimensions, list(starts))) is None:
        return None
    edges = [(each.start, extent - each.stop) for each, extent in zip(window, whole.shape.dimensions, strict=True)]
    inside = build.pad(build.full(update.shape.with_type(ElementType.PRED), True), False, edges)
    return build.select(inside, build.pad(update, 0, edges), whole)


# Arithmetic


@_identity(ops.Pointwise)
def _before_broadcast(build: Builder, instruction: Instruction, op: Op) -> Instruction | None:
    """Compute on the small arrays, and broadcast the result."""
    operands = instruction.operands
    if not isinstance(operands[0].op, ops.Broadcast) or not all(isinstance(x.op, ops.Broadcast) for x in operands):
        return None
    widest = max(operands, key=lambda each: each.operands[0].shape.rank)
    if any(each.op != widest.op and each.operands[0].shape.rank for each in operands):
        return None
    assert isinstance(widest.op, ops.Broadcast)
    small = widest.operands[0].shape.dimensions
    inner = [
        each.operands[0] if each.op == widest.op else build.broadcast(each.operands[0], small) for each in operands
    ]
    result = build.emit(op, *inner, shape=instruction.shape.with_dimensions(small))
    return build.broadcast(result, instruction.shape.dimensions, widest.op.dimensions)


@_identity("add", "subtract", "multiply", "divide", "and", "or")
def _neutral_operand(build: Builder, instruction: Instruction, op: ops.Elementwise) -> Instruction | None:
    (x, y), dtype, function = instruction.operands, instruction.shape.element_type, op.function
    if function in ("add", "multiply", "and", "or") and uniform_value(x) is not None:
        x, y = y, x
    if (value := uniform_value(y)) is None or dtype.is_complex:
        return None
    if function in ("multiply", "divide") and value == 1:
        return x
    if function in ("add", "subtract") and value == 0:
        # Of the two zeros, only -0 may be added and only +0 subtracted without changing the other.
        return x if not dtype.is_float or np.signbit(value) == (function == "add") else None
    if function in ("and", "or") and dtype is ElementType.PRED:
        return x if value == (function == "and") else y
    return None


@_identity("power")
def _small_power(build: Builder, instruction: Instruction, op: ops.Elementwise) -> Instruction | None:
    """A whole or half power by products and a square root. A constant is left to be folded exactly."""
    if not instruction.shape.element_type.is_float:
        return None
    x, exponent = instruction.operands[0], uniform_value(instruction.operands[1])
    if exponent is None or not 0 < abs(exponent) <= _LARGEST_POWER or exponent % 0.5 or known_value(x) is not None:
        return None
    whole, half = divmod(abs(exponent), 1)
    if half:  # of -0 and of minus infinity, these powers are those of their magnitudes
        x = build.select(build.compare(x, "EQ", -math.inf), math.inf, build.add(x, 0.0))
    factors = [x] * int(whole) + ([build.sqrt(x)] if half else [])
    if exponent > 0:
        power, largest = functools.reduce(build.multiply, factors), np.finfo(exponent.dtype).max
        if not (edge := _early_overflow(exponent)):
            return power
        return build.select(build.compare(build.abs(x), "LE", edge), build.clamp(-largest, power, largest), power)
    # The reciprocal of a float in the last two binades is subnormal, and would be flushed. Four times it is not.
    scale = 4 if exponent < -1 else 1
    return build.divide(scale, functools.reduce(build.multiply, factors[1:], build.multiply(factors[0], scale)))


def _early_overflow(exponent: Any) -> float:
    """The largest base whose power is finite, if the roundings of the products take that to infinity; else 0."""
    with np.errstate(over="ignore"):
        guess = (np.longdouble(np.finfo(exponent.dtype).max) ** (1 / np.longdouble(exponent))).astype(exponent.dtype)
        bases = np.nextafter(guess, np.array([0, guess, np.inf], exponent.dtype))
        edge = max(bases[np.isfinite(bases**exponent)], default=0)
        power = math.prod([edge] * int(exponent)) * (np.sqrt(edge) if exponent % 1 else 1)
    return float(edge) if np.isinf(power) else 0


@_identity("power")
def _power_of_root(build: Builder, instruction: Instruction, op: ops.Elementwise) -> Instruction | None:
    """A fractional power of a norm need not wait for the root. Halving is exact, and below 1 nothing overflows."""
    root = instruction.operands[0]
    if root.opcode not in ("sqrt", "rsqrt") or not root.shape.element_type.is_float:
        return None
    (x,), half = root.operands, 0.5 if root.opcode == "sqrt" else -0.5
    exponent = uniform_value(instruction.operands[1])
    if exponent is None or not 1 / 1024 < abs(exponent) < 2 or not exponent % 1:
        return None
    # Of the negative numbers, only minus infinity has a fractional power that is not NaN.
    return build.power(build.select(build.compare(x, "EQ", -math.inf), math.nan, x), float(exponent) * half)


@_identity("divide")
def _logistic(build: Builder, instruction: Instruction, op: ops.Elementwise) -> Instruction | None:
    """JAX spells it `1 / (1 + exp(-x))`, and it is faster as a whole."""
    above, below = instruction.operands
    if below.opcode == "add" and uniform_value(above) == 1:
        for one, power in below.operands, below.operands[::-1]:
            if uniform_value(one) == 1 and power.opcode == "exponential":
                (x,) = power.operands
                return build.apply("logistic", x.operands[0] if x.opcode == "negate" else build.negate(x))
    return None


@_identity(ops.Select)
def _select(build: Builder, instruction: Instruction, op: Op) -> Instruction | None:
    condition, on_true, on_false = instruction.operands
    if (value := uniform_value(condition)) is not None:
        return on_true if value else on_false
    if isinstance(on_true.op, ops.Select) and on_true.operands[0] is condition:
        return build.select(condition, on_true.operands[1], on_false)
    if isinstance(on_false.op, ops.Select) and on_false.operands[0] is condition:
        return build.select(condition, on_true, on_false.operands[2])
    return on_true if on_true is on_false else None


@_identity(ops.Convert, ops.BitcastConvert)
def _same_type(build: Builder, instruction: Instruction, op: Op) -> Instruction | None:
    (source,) = instruction.operands
    if isinstance(op, ops.BitcastConvert) and isinstance(source.op, ops.BitcastConvert):
        source = source.operands[0]
    return source if source.shape == instruction.shape else None


@_identity(ops.Convert)
def _narrow_counter(build: Builder, instruction: Instruction, op: Op) -> Instruction | None:
    """Random bits come from the low half of a 64-bit counter, of which a vector would hold half as many."""
    (source,), dtype = instruction.operands, instruction.shape.element_type
    wide = source.shape.element_type
    if not (dtype.is_integer and wide.is_integer and wide.bits > dtype.bits >= 32 and _is_counter(source)):
        return None
    if isinstance(source.op, ops.Iota):
        return build.iota(instruction.shape, source.op.dimension)
    operands = [build.convert(each, dtype) for each in source.operands]
    return build.emit(source.op, *operands, shape=instruction.shape) if operands else None


def _is_counter(x: Instruction, depth: int = 8) -> bool:
    if x.opcode not in ("add", "multiply", "broadcast") or not depth:
        return isinstance(x.op, ops.Iota | ops.Constant)
    return all(_is_counter(each, depth - 1) for each in x.operands)


@_identity(ops.Reduce)
def _reduce_of_one(build: Builder, instruction: Instruction, op: ops.Reduce) -> Instruction | None:
    source, initial = instruction.operands[:2]
    if source.shape.size != instruction.shape.size or not (monoid := monoid_of(op.reducer)):
        return None
    flat = build.reshape(source, instruction.shape.dimensions)
    return flat if uniform_value(initial) == monoid.identity else build.apply(monoid.function, initial, flat)


# Tuples and control flow


@_identity(ops.GetTupleElement)
def _element_of_tuple(build: Builder, instruction: Instruction, op: ops.GetTupleElement) -> Instruction | None:
    (source,) = instruction.operands
    return source.operands[op.index] if isinstance(source.op, ops.Tuple) else None


@_identity(ops.Conditional)
def _known_branch(build: Builder, instruction: Instruction, op: ops.Conditional) -> Instruction | None:
    selector = instruction.operands[0]
    if (value := uniform_value(selector)) is None:
        return None
    taken = int(not value if selector.shape.element_type is ElementType.PRED else value)
    taken = taken if 0 <= taken < len(op.branches) else len(op.branches) - 1
    return build.inline(op.branches[taken], [instruction.operands[1 + taken]])
