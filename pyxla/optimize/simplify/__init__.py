"""Simplification: algebra, ranges of integers, cheaper indexing and convolutions, constants and common subexpressions.

Each file here holds one of those rules, and one traversal applies them all.
"""

from __future__ import annotations

from pyxla.ir import Builder, Instruction, Module, Rule, rewrite
from pyxla.optimize.simplify.algebra import simplify_algebra
from pyxla.optimize.simplify.convolutions import simplify_convolution
from pyxla.optimize.simplify.cse import cse_rule
from pyxla.optimize.simplify.fold_constants import fold_constant
from pyxla.optimize.simplify.gathers import simplify_gather
from pyxla.optimize.simplify.ranges import range_rule
from pyxla.optimize.simplify.scatters import simplify_scatter


def simplify(module: Module) -> Module:
    return rewrite(module, simplifying_rule())


def simplifying_rule() -> Rule:
    """All the rules as one, which has seen nothing yet. Another pass may build with it, to keep what it adds simple."""
    rules = [simplify_algebra, simplify_gather, simplify_scatter, simplify_convolution, fold_constant, range_rule()]
    merge = cse_rule()

    def rule(build: Builder, instruction: Instruction) -> Instruction | None:
        for each in rules:
            if simpler := each(build, instruction):
                return simpler
        return merge(build, instruction)

    return rule
