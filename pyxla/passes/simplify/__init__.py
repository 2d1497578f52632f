"""Simplification: algebra, cheaper scatters and convolutions, constant folding and common subexpressions.

Each file here holds one of those rules, and one traversal applies them all.
"""

from __future__ import annotations

from pyxla.ir import Builder, Instruction, Module, Rule, rewrite
from pyxla.passes.simplify.algebra import simplify_algebra
from pyxla.passes.simplify.common_subexpressions import merging_rule
from pyxla.passes.simplify.convolutions import simplify_convolution
from pyxla.passes.simplify.fold_constants import fold_constant
from pyxla.passes.simplify.scatters import simplify_scatter


def simplify(module: Module) -> Module:
    return rewrite(module, simplifying_rule())


def simplifying_rule() -> Rule:
    """All the rules as one, which has seen nothing yet. Another pass may build with it, to keep what it adds simple."""
    merge = merging_rule()

    def rule(build: Builder, instruction: Instruction) -> Instruction | None:
        for each in (simplify_algebra, simplify_scatter, simplify_convolution, fold_constant):
            if simpler := each(build, instruction):
                return simpler
        return merge(build, instruction)

    return rule
