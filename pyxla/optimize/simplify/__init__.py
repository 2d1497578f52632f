"""Simplification: algebra, ranges of integers, cheaper indexing and convolutions, constants and common subexpressions.

    a = x * 1; b = exp(a); c = exp(x); d = b + c + (2 * 3)     =>     b = exp(x); d = b + b + 6

Each file here holds one of those rules, and one traversal applies them all.
"""

from __future__ import annotations

from functools import partial

from pyxla.ir import Builder, Instruction, Module, Op, Rule, ops, rewrite
from pyxla.machine import PORTABLE, Machine
from pyxla.optimize.simplify.algebra import simplify_algebra
from pyxla.optimize.simplify.comparisons import comparison_rule
from pyxla.optimize.simplify.convolutions import simplify_convolution
from pyxla.optimize.simplify.cse import with_cse
from pyxla.optimize.simplify.fold_constants import folding_rule
from pyxla.optimize.simplify.gathers import simplify_filling_gather, simplify_gather
from pyxla.optimize.simplify.scatters import simplify_masked_scatter, simplify_scatter


def simplify(module: Module, machine: Machine = PORTABLE) -> Module:
    return rewrite(module, simplifying_rule(machine))


def simplifying_rule(machine: Machine) -> Rule:
    """All the rules as one, which has seen nothing yet. Another pass may build with it, to keep what it adds simple."""
    fold, compare = folding_rule(), comparison_rule()
    by_class: dict[type[Op], Rule] = {
        ops.Gather: simplify_gather,
        ops.Select: lambda build, x: simplify_filling_gather(build, x) or simplify_masked_scatter(build, x),
        ops.Scatter: partial(simplify_scatter, machine=machine),
        ops.Convolution: simplify_convolution,
    }

    def rule(build: Builder, x: Instruction) -> Instruction | None:
        own = by_class.get(type(x.op))
        return simplify_algebra(build, x) or (own(build, x) if own else None) or fold(build, x) or compare(build, x)

    return with_cse(rule)
