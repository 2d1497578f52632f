"""Algebra that holds only for finite numbers, and if the sign of a zero does not matter.

    add(y, multiply(x, 0))   ->   y

It also spells a small update at a known place as a choice, through which a sparse kernel can see.
"""

from __future__ import annotations

from pyxla.analysis.patterns import uniform_value
from pyxla.ir import Builder, Instruction, Module, ops, rewrite
from pyxla.machine import Machine
from pyxla.optimize.simplify import simplifying_rule
from pyxla.optimize.simplify.algebra import update_as_choice

_LARGEST_UPDATED = 1 << 13  # elements; a larger array is better updated in place


def drop_zeros(module: Module, machine: Machine) -> Module:
    simplify = simplifying_rule(machine)
    return rewrite(module, lambda build, x: _without_zeros(build, x) or _as_choice(build, x) or simplify(build, x))


def _without_zeros(build: Builder, instruction: Instruction) -> Instruction | None:
    opcode = instruction.opcode
    if opcode not in ("multiply", "dot", "convolution", "divide", "add", "subtract"):
        return None
    (x, y), is_float = instruction.operands, instruction.shape.element_type.is_float
    is_x_zero, is_y_zero = (uniform_value(each) == 0 for each in (x, y))
    if not is_float or not (is_x_zero or is_y_zero):
        return None
    if opcode == "add":
        return y if is_x_zero else x
    if opcode == "subtract":
        return x if is_y_zero else build.negate(y)
    return None if opcode == "divide" and is_y_zero else build.full_like(instruction, 0)


def _as_choice(build: Builder, update: Instruction) -> Instruction | None:
    if not isinstance(update.op, ops.DynamicUpdateSlice) or not 0 < update.shape.size <= _LARGEST_UPDATED:
        return None
    return update_as_choice(build, *update.operands)
