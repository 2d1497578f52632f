"""Stepping from one float to the next."""

import math

from pyxla.errors import VerifyError
from pyxla.formulas.term import Term, where
from pyxla.ir import Builder, ElementType, Instruction


def next_after(build: Builder, x: Instruction, toward: Instruction) -> Instruction:
    """The float next to `x` in the direction of `toward`. It works on the bits, so subnormals are not flushed."""
    dtype = x.shape.element_type
    if not dtype.is_float:
        raise VerifyError(f"next_after needs floating-point elements, not {x.shape}")
    either_nan = build.or_(build.compare(x, "NE", x), build.compare(toward, "NE", toward))
    unsigned, sign = ElementType.integer(dtype.bits, signed=False), 1 << (dtype.bits - 1)
    start, goal = (Term(build, build.bitcast_convert(each, unsigned)) for each in (x, toward))
    size, goal_size = start & (sign - 1), goal & (sign - 1)

    shrinks = (size > goal_size) | (start & sign).differs(goal & sign)
    step = where(size.equals(0), (goal & sign) | 1, where(shrinks, start - 1, start + 1))
    bits = where(start.equals(goal) | (size | goal_size).equals(0), goal, step)
    return build.select(either_nan, math.nan, build.bitcast_convert(bits.instruction, dtype))
