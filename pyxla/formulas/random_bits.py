"""The random number instructions, spelled with integer arithmetic.

Both generators are those of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3": a keyed function scrambles a
counter into a few words. Which counter and word each element gets follows XLA, so that the bits are the same.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence

import ml_dtypes

from pyxla.errors import UnsupportedError
from pyxla.formulas.term import Term, where
from pyxla.ir import Builder, ElementType, Instruction, Shape, ops

U32, U64 = ElementType.U32, ElementType.U64

DRAW = ops.CustomCall("pyxla_draw", side_effect=True)
"""Gives a u32 that is one more at each execution. It is all the hidden state that `rng` has."""


def rng_bit_generator(build: Builder, instruction: Instruction) -> Instruction:
    """The state is a key and a counter. XLA's default algorithm on a CPU is Philox."""
    assert isinstance(instruction.op, ops.RngBitGenerator)
    (state,), shape, algorithm = instruction.operands, instruction.shape.elements[1], instruction.op.algorithm
    dtype, words = shape.element_type, _state_words(build, state)
    if algorithm not in ("rng_default", "rng_three_fry", "rng_philox"):
        raise UnsupportedError(f"{instruction.place}: pyxla does not know the algorithm {algorithm}")
    if not words or not (dtype.is_integer or dtype.is_float):
        raise UnsupportedError(
            f"{instruction.place}: a generator takes a state of two or three 64-bit words and gives integers or floats,"
            f" so not {state.shape} and {shape}"
        )
    wide = Shape(U64 if dtype.bits == 64 else U32, shape.dimensions)
    if algorithm == "rng_three_fry":
        bits, words[1] = _three_fry_bits(words[0], words[1], wide)
    else:
        high = words[2] if len(words) == 3 else words[0]  # in a state of two words, the key serves as that too
        bits, *counter = _philox_bits(words[0], words[1], high, wide)
        words[1:] = counter[: len(words) - 1]
    bits = bits.convert(ElementType.integer(dtype.bits, signed=False)).bitcast(dtype)
    packed = build.concatenate([build.reshape(each.instruction, (1,)) for each in words], 0)
    packed = build.reshape(build.bitcast_convert(packed, state.shape.element_type), state.shape.dimensions)
    return build.pack([packed, bits.instruction])


def rng(build: Builder, instruction: Instruction) -> Instruction:
    """Philox, with a key that tells instructions apart and a counter that starts at the number of this draw."""
    assert isinstance(instruction.op, ops.Rng)
    dtype, distribution = instruction.shape.element_type, instruction.op.distribution
    known = ("rng_uniform", "rng_normal") if dtype.is_float else ("rng_uniform",)
    if dtype.is_complex or distribution not in known:
        raise UnsupportedError(f"{instruction.place}: there is no distribution {distribution} of {dtype}")
    draw = build.emit(DRAW, shape=Shape(U32))
    high = Term(build, draw).convert(U64)
    key = high.filled(zlib.crc32(f"{build.name} {instruction.name} {draw.name}".encode(errors="replace")))
    wide = Shape(U64 if dtype.bits == 64 or not dtype.is_float else U32, instruction.shape.dimensions)
    bits = _philox_bits(key, high.filled(0), high, wide)[0]
    a, b = (Term(build, build.broadcast(each, wide.dimensions)) for each in instruction.operands)
    if dtype is ElementType.PRED:
        return (a | (b & (bits & 1).equals(1))).instruction
    if dtype.is_integer:
        span = b.convert(U64) - a.convert(U64)
        offset = Term(build, build.remainder(bits.instruction, span.at_least(1).instruction))
        return (a.convert(U64) + offset).convert(dtype).instruction
    real = ElementType.F64 if dtype.bits == 64 else ElementType.F32
    a, b = a.convert(real), b.convert(real)
    if distribution == "rng_uniform":
        x = (a + (b - a) * _fraction(bits, ml_dtypes.finfo(dtype.dtype).nmant + 1, real)).convert(dtype)
        return where(x < b.convert(dtype), x, a.convert(dtype)).instruction  # rounding must not reach the open end
    # The method of Box and Muller.
    digits = 53 if dtype.bits == 64 else 24
    more_bits = _philox_bits(key + (1 << 32), high.filled(0), high, wide)[0]
    radius = (-2 * (1 - _fraction(bits, digits, real)).apply("log")).apply("sqrt")
    angle = 2 * math.pi * _fraction(more_bits, digits, real)
    return (a + b * radius * angle.apply("cosine")).convert(dtype).instruction


def three_fry(key: Sequence[Term], counter: Sequence[Term]) -> list[Term]:
    """Threefry-2x32 with 20 rounds."""
    keys = [*key, key[0] ^ key[1] ^ 0x1BD11BDA]
    x, y = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, 6):
        for distance in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            x = x + y
            y = x ^ (y << distance | y >> (32 - distance))
        x, y = x + keys[group % 3], y + (keys[(group + 1) % 3] + group)
    return [x, y]


def _philox(key: Sequence[Term], counter: Sequence[Term]) -> list[Term]:
    """Philox-4x32 with 10 rounds."""
    (first, second), (a, b, c, d) = key, counter
    for _ in range(10):
        (a_low, a_high), (c_low, c_high) = _halves(a.convert(U64) * 0xD2511F53), _halves(c.convert(U64) * 0xCD9E8D57)
        a, b, c, d = c_high ^ b ^ first, c_low, a_high ^ d ^ second, a_low
        first, second = first + 0x9E3779B9, second + 0xBB67AE85
    return [a, b, c, d]


def _three_fry_bits(key: Term, counter: Term, shape: Shape) -> tuple[Term, Term]:
    """The bits, and the next counter."""
    build, sizes = key.build, shape.dimensions or (1,)
    if shape.element_type is U64:
        bits = _join(*three_fry(_halves(key), _halves(_count_from(counter, sizes))))
        return Term(build, build.reshape(bits.instruction, shape.dimensions)), counter + shape.size
    # The two words of one counter are neighbours along the first even dimension, or else along the longest.
    split = next((d for d, size in enumerate(sizes) if size % 2 == 0), sizes.index(max(sizes)))
    half = (*sizes[:split], (sizes[split] + 1) // 2, *sizes[split + 1 :])
    words = three_fry(_halves(key), _halves(_count_from(counter, half)))
    bits = Term(build, build.reshape(_interleave(words, split, sizes[split]), shape.dimensions))
    return bits, counter + math.prod(half)


def _philox_bits(key: Term, low: Term, high: Term, shape: Shape) -> tuple[Term, Term, Term]:
    """The bits, and the two halves of the next counter."""
    build, count = key.build, -(-shape.size * shape.element_type.bits // 128)

    def carry_into_high(advanced: Term) -> Term:
        return (advanced < low).convert(U64) + high

    lows = _count_from(low, (count,))
    words = _philox(_halves(key), [*_halves(lows), *_halves(carry_into_high(lows))])
    if shape.element_type is U64:
        words = [_join(*words[:2]), _join(*words[2:])]
    bits = Term(build, build.reshape(_interleave(words, 0, shape.size), shape.dimensions))
    return bits, low + count, carry_into_high(low + count)


def _state_words(build: Builder, state: Instruction) -> list[Term]:
    """The state as u64 scalars; none unless it is two or three of them, whole or in halves."""
    shape, bits = state.shape, state.shape.element_type.bits
    if not shape.element_type.is_integer or bits not in (32, 64) or shape.size * bits not in (128, 192):
        return []
    count = shape.size * bits // 64
    words = build.bitcast_convert(build.reshape(state, (count,) if count == shape.size else (count, 2)), U64)
    return [Term(build, build.reshape(build.slice_along(words, 0, i, i + 1), ())) for i in range(count)]


def _count_from(start: Term, sizes: Sequence[int]) -> Term:
    build = start.build
    return Term(build, build.reshape(build.iota(Shape(U64, (math.prod(sizes),))), sizes)) + start


def _interleave(parts: Sequence[Term], dimension: int, length: int) -> Instruction:
    """An element of each part in turn along `dimension`, up to `length`."""
    build, sizes = parts[0].build, parts[0].instruction.shape.dimensions
    before, after = sizes[:dimension], sizes[dimension + 1 :]
    columns = [build.reshape(each.instruction, (*before, sizes[dimension], 1, *after)) for each in parts]
    whole = build.reshape(build.concatenate(columns, dimension + 1), (*before, sizes[dimension] * len(parts), *after))
    return build.slice_along(whole, dimension, 0, length)


def _halves(x: Term) -> list[Term]:
    return [x.convert(U32), (x >> 32).convert(U32)]


def _join(low: Term, high: Term) -> Term:
    return low.convert(U64) | high.convert(U64) << 32


def _fraction(bits: Term, digits: int, real: ElementType) -> Term:
    """A number in [0, 1), from that many of the bits."""
    return (bits >> (bits.element_type.bits - digits)).convert(real) * 2.0**-digits
