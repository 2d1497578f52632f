"""The counter behind the `rng` opcode, which has no operand to carry a state in."""

from __future__ import annotations

import itertools

import numpy as np

from pyxla.errors import VerifyError
from pyxla.ir import ElementType, Instruction, Shape
from pyxla.plugin import CFunction
from pyxla.routines.templates import instantiate

_DRAWS = itertools.count()


def evaluate(instruction: Instruction, *operands: np.ndarray) -> list[np.ndarray]:
    return [np.array(next(_DRAWS) % 2**32, np.uint32)]


def c_source(instruction: Instruction) -> CFunction:
    if not instruction.shape.compatible(Shape(ElementType.U32)):
        raise VerifyError(f"{instruction.place}: a draw gives u32[], not {instruction.shape}")
    return CFunction(*instantiate("draw", ElementType.U32))
