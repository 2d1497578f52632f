"""Common subexpression elimination (CSE): `a = exp(x); b = exp(x); a + b` becomes `a = exp(x); a + a`."""

from __future__ import annotations

from pyxla.analysis.patterns import op_key
from pyxla.ir import Builder, Instruction, Rule, ops

_CONTROL = (ops.While, ops.Conditional)


def with_cse(rule: Rule) -> Rule:
    """The rule, for an instruction that is new. One that repeats an earlier one becomes what that one became."""
    seen: dict[tuple[object, ...], Instruction] = {}

    def merge(build: Builder, instruction: Instruction) -> Instruction | None:
        if isinstance(instruction.op, _CONTROL) or instruction.has_effect:
            return rule(build, instruction)
        # The builder stands for the computation, and a value is shared only within one.
        shape = instruction.shape  # its parts are faster to hash
        key = build, op_key(instruction), instruction.operands, shape.element_type, shape.dimensions, shape.elements
        if (found := seen.setdefault(key, instruction)) is instruction and (simpler := rule(build, instruction)):
            found = seen[key] = simpler
        return found

    return merge
