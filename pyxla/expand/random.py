"""Random numbers, as the integer arithmetic of `pyxla.formulas.random_bits`."""

from __future__ import annotations

from pyxla.formulas import random_bits
from pyxla.ir import Builder, Instruction, ops


def expand_random(build: Builder, instruction: Instruction) -> Instruction:
    expand = random_bits.rng if isinstance(instruction.op, ops.Rng) else random_bits.rng_bit_generator
    return expand(build, instruction)
