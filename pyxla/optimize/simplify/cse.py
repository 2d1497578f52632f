"""Common subexpression elimination (CSE): `a = exp(x); b = exp(x); a + b` becomes `a = exp(x); a + a`."""

from __future__ import annotations

from pyxla.analysis.patterns import step_key
from pyxla.ir import Builder, Instruction, Rule, ops

_CONTROL = (ops.While, ops.Conditional)


def with_cse(rule: Rule) -> Rule:
    """The rule, for an instruction that is new. One that repeats an earlier one becomes what that one became."""
    seen: dict[tuple[object, ...], Instruction] = {}

    def merge(build: Builder, instruction: Instruction) -> Instruction | None:
        if isinstance(instruction.op, _CONTROL) or instruction.has_effect:
            return rule(build, instruction)
        # The builder stands for the computation, and a value is shared only within one.
        key = build, step_key(instruction), instruction.operands
        if (found := seen.setdefault(key, instruction)) is instruction and (simpler := rule(build, instruction)):
            found = seen[key] = simpler
        return found

    return merge
