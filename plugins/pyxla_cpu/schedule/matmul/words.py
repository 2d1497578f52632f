"""Narrow types in words: a few neighbouring terms of K side by side, in as many bits as one accumulator has.

A dot-product instruction multiplies two words term by term, and adds all the products. So a matmul of bytes is a
matmul of words, with a half or a quarter of the terms, and keeps the tiles, panels and blocks of any other.
Words are held as integers, whatever they mean, and so are their accumulators until the last term.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from pyxla import ElementType
from pyxla.provisional import Apply, Const, Factor, Index, Lane, Load, Scalar, arithmetic, storage_type
from pyxla_cpu.targets import Target

WORD = ElementType.S32


class Words(NamedTuple):
    """`depth` terms to a word, of these types. `instruction` is a function of runtime/dot_products.h."""

    lhs_type: ElementType
    rhs_type: ElementType
    depth: int
    instruction: str
    registers: int = 0  # that it needs besides its operands
    is_swapped: bool = False  # whether the instruction takes the right operand first

    def multiply_add(self, total: Scalar, lhs: Scalar, rhs: Scalar) -> Scalar:
        return Apply(self.instruction, WORD, total, *((rhs, lhs) if self.is_swapped else (lhs, rhs)))

    @staticmethod
    def total(bits: Scalar, accumulator: ElementType) -> Scalar:
        return bits if accumulator is WORD else Apply("bitcast", accumulator, bits)

    def starting_at(self, first: Scalar, dtype: ElementType, count: int = 1) -> Scalar:
        """`count` words with terms of `dtype`, which are stored one after the other from the load `first` on."""
        assert isinstance(first, Load)
        terms = Load(first.array, first.index + Index.of(Lane(count * self.depth, count * self.depth)))
        return Apply("bitcast", WORD, arithmetic.convert(terms, storage_type(dtype)))

    def join(self, terms: Sequence[Scalar]) -> Scalar:
        """One word, from terms that have been widened to its size."""
        bits = WORD.bits // self.depth
        fields = [arithmetic.apply("and", each, Const(WORD, 2**bits - 1)) for each in terms[:-1]] + [terms[-1]]
        placed: list[Scalar] = [Apply("shift-left", WORD, each, Const(WORD, n * bits)) for n, each in enumerate(fields)]
        return reduce(partial(arithmetic.apply, "or"), placed)


def choose_words(left: Factor, right: Factor, accumulator: ElementType, target: Target) -> Words | None:
    """For the fastest of the target's instructions that holds every value of both types."""
    if not target.vector_bytes or accumulator.bits != WORD.bits:
        return None
    found, is_small = [], isinstance(right.value, Load) and right.value.array.has_small_weights
    if straight := target.dot_product(left.dtype, right.dtype, accumulator, is_small):
        found.append(Words(straight.lhs, straight.rhs, straight.depth, straight.instruction, straight.registers))
    if swapped := target.dot_product(right.dtype, left.dtype, accumulator):
        found.append(Words(swapped.rhs, swapped.lhs, swapped.depth, swapped.instruction, is_swapped=True))
    return max(found, key=lambda each: each.depth, default=None)
