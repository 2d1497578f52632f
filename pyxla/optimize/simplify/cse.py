"""Common subexpression elimination (CSE): `a = exp(x); b = exp(x); a + b` becomes `a = exp(x); a + a`."""

from __future__ import annotations

from pyxla.analysis.patterns import op_key
from pyxla.ir import Builder, Instruction, Rule, ops

_CONTROL = (ops.While, ops.Conditional)


def cse_rule() -> Rule:
    """A rule that replaces an instruction with an earlier one that does the same to the same operands."""
    seen: dict[tuple[object, ...], Instruction] = {}

    def merge(build: Builder, instruction: Instruction) -> Instruction | None:
        if isinstance(instruction.op, _CONTROL) or instruction.has_effect:
            return None
        # The builder stands for the computation, and a value is shared only within one.
        return seen.setdefault((build, op_key(instruction), instruction.shape, instruction.operands), instruction)

    return merge
