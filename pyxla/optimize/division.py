"""Replaces a division by a constant with a multiplication, where a unit in the last place cannot matter.

divide(x, 3)           =>     multiply(x, 0.333333343)
floor(divide(x, 3))    stays, since at a tie the last place decides a whole step
"""

from __future__ import annotations

import math

import numpy as np

from pyxla.analysis.patterns import uniform_value
from pyxla.ir import Computation, Copier, Instruction, Module, Shape, map_computations, ops, replace_instructions

_STEPS = frozenset({"floor", "ceil", "round-nearest-even", "remainder", "bitcast-convert"})
_EXACT = frozenset(
    {"add", "subtract", "multiply", "negate", "abs", "maximum", "minimum", "select", "convert", "reduce"}
)
_MOVING = (ops.Movement, ops.Update)


def multiply_by_reciprocals(module: Module) -> Module:
    if not (reciprocals := [_reciprocal(each) for one in module.computations for each in _divisions(one)]):
        return module
    # Loops and branches hand arrays on through tuples. Any of a shape that is decisive somewhere may be that one.
    handed_on: set[Shape] = set()
    while not all(map(_is_power_of_two, reciprocals)):
        found = (each for one in module.computations for each in _decisive(one, handed_on))
        shapes = {each.shape for each in found if isinstance(each.op, ops.GetTupleElement)}
        if shapes <= handed_on:
            break
        handed_on |= shapes

    def change(computation: Computation) -> Computation:
        divisions = _divisions(computation)
        decisive = _decisive(computation, handed_on) if divisions else ()
        chosen = {each for each in divisions if each not in decisive or _is_power_of_two(_reciprocal(each))}
        return replace_instructions(computation, chosen, _multiplied)

    return map_computations(module, change)


def _divisions(computation: Computation) -> list[Instruction]:
    return [each for each in computation.instructions if each.op.opcode == "divide" and _reciprocal(each)]


def _is_power_of_two(number: float) -> bool:
    return abs(math.frexp(number)[0]) == 0.5


def _multiplied(copier: Copier, division: Instruction) -> Instruction:
    return copier.build.multiply(copier.copy(division.operands[0]), _reciprocal(division))


def _decisive(computation: Computation, handed_on: set[Shape]) -> set[Instruction]:
    """The floats that reach a step function, a comparison or an integer by operations that can keep a tie exact."""
    found: set[Instruction] = set()
    for each in reversed(computation.instructions):
        op = each.op
        is_step = op.opcode in _STEPS or (not each.shape.element_type.is_float and isinstance(op, ops.Fusible))
        if is_step or (each in found and (op.opcode in _EXACT or isinstance(op, _MOVING) or _reciprocal(each))):
            found.update(x for x in each.operands if x.shape.element_type.is_float)
        elif isinstance(each.op, ops.Tuple):
            found.update(x for x in each.operands if x.shape in handed_on)
    return found


def _reciprocal(division: Instruction) -> float:
    """That of its constant divisor; 0 if it has none, or if the product could overflow where the quotient does not."""
    if division.opcode != "divide" or not division.shape.element_type.is_float:
        return 0
    if (divisor := uniform_value(division.operands[1])) is None or not 2.0**-60 < abs(divisor) < 2.0**60:
        return 0
    if abs(divisor) >= 2:
        return float(1 / divisor)
    with np.errstate(over="ignore"):
        edge = np.finfo(divisor.dtype).max * min(abs(divisor), 1)
        edges = np.nextafter(edge, np.array([0, edge, np.inf], divisor.dtype))
        return 0 if (np.isinf(edges * (1 / divisor)) > np.isinf(edges / divisor)).any() else float(1 / divisor)
