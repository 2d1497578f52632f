"""An array of an optimized program, in the terms of the program that the user gave.

Passes rename instructions and store a narrow type as its bits, but each keeps the `origin` of what it replaces:

    %bitcast-convert.124 = u16[8,512] fusion(...)      is reported as      %tanh.3 = bf16[8,512]
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from pyxla.ir import ElementType, Instruction, Shape
from pyxla.memory.dataflow import Position
from pyxla.memory.report.sources import makers


class Original(NamedTuple):
    """With `is_intermediate`, the array is not the instruction's result, but something that pyxla stores to make it."""

    name: str
    shape: Shape
    instruction: Instruction
    is_intermediate: bool = False


def original(position: Position) -> Original:
    shape = position.shape
    origins = [each.metadata.origin for each in makers(*position) if each.metadata.origin]
    if not origins:
        return Original(str(position), shape, makers(*position)[0])
    for origin in origins:
        alike = [
            (path, leaf) for path, leaf in origin.shape.leaves() if leaf.size == shape.size and _holds(shape, leaf)
        ]
        if alike:
            path, leaf = next((each for each in alike if each[0] == position.path), alike[0])
            return Original(str(Position(origin, path)), Shape(leaf.element_type, leaf.dimensions), origin)
    around = [each for origin in origins for each in (origin, *origin.operands)]
    return Original(origins[0].name, replace(shape, element_type=_type_among(shape, around)), origins[0], True)


def _holds(stored: Shape, leaf: Shape) -> bool:
    """Whether the stored elements are the leaf's own, or their bits."""
    dtype, bits = leaf.element_type, stored.element_type
    is_narrow = dtype.is_array and dtype.bits < (32 if dtype.is_float else 8) and dtype is not ElementType.PRED
    return dtype is bits or (is_narrow and bits.is_unsigned and bits.byte_width == dtype.byte_width)


def _type_among(stored: Shape, instructions: Iterable[Instruction]) -> ElementType:
    leaves = (leaf for each in instructions for _, leaf in each.shape.leaves())
    return next((leaf for leaf in leaves if _holds(stored, leaf)), stored).element_type
