"""The driver of passes. It owns traversal, order and dead code, so that a rule holds only its idea."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from pyxla.ir.builder import Builder, Rule
from pyxla.ir.graphs import postorder
from pyxla.ir.instruction import Computation, Instruction
from pyxla.ir.module import Module
from pyxla.ir.op import Op


def rewrite(module: Module, rule: Rule) -> Module:
    """Offer every instruction to `rule`, callees first and operands first. It sees operands already rewritten.

    What the rule builds is offered to it in turn, so a rule must make progress.
    """
    return map_computations(module, rule=rule)


def rewrite_where(module: Module, kind: type[Op], rule: Rule) -> Module:
    """`rewrite`, for just the computations that hold an operation of that kind."""
    return map_computations(module, lambda each: rewrite_computation(each, rule) if holds(each, kind) else each)


def holds(computation: Computation, kind: type[Op]) -> bool:
    return any(issubclass(each, kind) for each in {type(each.op) for each in computation.instructions})


def rewrite_computation(
    computation: Computation, rule: Rule | None, callees: Mapping[Computation, Computation] = {}
) -> Computation:
    """`rewrite` for one computation. `callees` has the replacements of those that have changed."""
    build = Builder(computation.name, rule)
    replaced: dict[Instruction, Instruction] = {}
    changed, redirects = replaced.keys(), not callees.keys().isdisjoint(computation.callees if callees else ())
    for old in computation.instructions:
        new = old
        if old.after or not changed.isdisjoint(old.operands):
            new = old.with_operands(tuple([replaced.get(each, each) for each in old.operands]))
        if redirects and old.callees:
            new = new.map_callees(lambda callee: callees.get(callee, callee))
        build.metadata, build.line = old.metadata, old.line
        if (new := build.append(new)) is not old:
            replaced[old] = new
    return build.finish(replaced.get(computation.root, computation.root)) if replaced else computation


class Copier:
    """Copies instructions of another computation into a builder, each once. `known` has those that need no copy."""

    def __init__(self, build: Builder, known: Mapping[Instruction, Instruction] | None = None) -> None:
        self.build = build
        self.copies = dict(known or {})

    def copy(self, instruction: Instruction) -> Instruction:
        """Its copy. If there is none yet, it is made now, after those of its operands."""
        copies = self.copies
        if instruction in copies:
            return copies[instruction]
        is_next = all(map(copies.__contains__, instruction.operands))
        for old in [instruction] if is_next else postorder([instruction], lambda each: each.operands, copies):
            copies[old] = self.build.append(old.with_operands(tuple([copies[each] for each in old.operands])))
        return copies[instruction]


def replace_instructions(
    computation: Computation, chosen: Collection[Instruction], replacement: Callable[[Copier, Instruction], Instruction]
) -> Computation:
    """The computation with `replacement(copier, instruction)` in the place of each chosen instruction.

    This is for a pass that chooses by who reads a value, which a rule cannot know. `replacement` is given the old
    instruction, and asks the copier for whatever it wants to build on.
    """
    if not chosen:
        return computation
    copier = Copier(Builder(computation.name))
    for old in computation.instructions:
        if old in chosen:
            copier.build.metadata, copier.build.line = old.metadata, old.line
            copier.copies[old] = replacement(copier, old)
        else:
            copier.copy(old)
    return copier.build.finish(copier.copies[computation.root])


def map_computations(
    module: Module, change: Callable[[Computation], Computation] = lambda same: same, rule: Rule | None = None
) -> Module:
    """Put each computation through `rule` and `change`, after its callees. An unchanged module is given back."""
    changed: dict[Computation, Computation] = {}
    for old in module.computations:
        is_stale = not changed.keys().isdisjoint(old.callees)
        if (new := change(rewrite_computation(old, rule, changed) if rule or is_stale else old)) is not old:
            changed[old] = new
    if module.entry not in changed:
        return module
    return replace(module, entry=changed[module.entry], unused=(), is_scheduled=False)
