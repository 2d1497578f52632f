"""Loops and branches in open form, and closing them.

An open region may use any instruction made before it. HLO's computations may not, so closing passes each such value in
as an operand. It waits until the whole program is known, and can then leave out every result that nothing needs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from pyxla.ir import Builder, Computation, Instruction, Op, ops

Several = Sequence[Instruction]


@dataclass(frozen=True, eq=False)
class Loop:
    """Each placeholder begins as its start, and becomes its update for as long as `test` holds."""

    born: int  # instructions made since then are inside
    placeholders: Several
    starts: Several
    updates: Several
    test: Instruction


@dataclass(frozen=True, eq=False)
class Branch:
    """The results of the arm that `selector` picks, as a conditional picks it."""

    born: int
    selector: Instruction
    arms: Sequence[Several]


class Result(Op):
    """One result of an open region. It has no operands: what it needs depends on what else is needed."""

    region: Loop | Branch
    index: int


def result_of(build: Builder, region: Loop | Branch, index: int) -> Instruction:
    like = region.placeholders[index] if isinstance(region, Loop) else region.arms[0][index]
    return build.emit(Result(region, index), shape=like.shape, name="result")


def reachable(roots: Iterable[Instruction], passes: Callable[[Instruction], bool] = lambda _: True) -> set[Instruction]:
    """The roots and all that they depend on, looking only behind the instructions that `passes` accepts."""
    found: set[Instruction] = set()
    carried: dict[Instruction, Several] = {}
    entered: set[Loop] = set()
    pending = list(roots)
    while pending:
        if (each := pending.pop()) in found:
            continue
        found.add(each)
        if not passes(each):
            continue
        match each.op:
            case Result(Loop() as loop, index):
                if loop not in entered:
                    entered.add(loop)
                    carried.update(zip(loop.placeholders, zip(loop.starts, loop.updates, strict=True), strict=True))
                pending += (loop.test, loop.placeholders[index])
            case Result(Branch() as branch, index):
                pending += (branch.selector, *(arm[index] for arm in branch.arms))
            case _:
                pending += carried.get(each, each.operands)
    return found


class Closer:
    """Makes HLO of what `roots` need beside `given`. `times` says when each instruction was made."""

    def __init__(self, times: Mapping[Instruction, int], roots: Several, given: Several = ()) -> None:
        self._times, self._roots, self._given = times, roots, set(given)
        self._live = reachable(roots, lambda each: each not in self._given)
        self._results: dict[Loop | Branch, dict[int, Instruction]] = {}
        for each in self._live - self._given:
            if isinstance(each.op, Result):
                self._results.setdefault(each.op.region, {})[each.op.index] = each
        self._captured: dict[Loop | Branch, list[Instruction]] = {}

    def computation(self, name: str, parameters: Several) -> Computation:
        """The computation from those instructions to the tuple of the roots."""
        build = Builder(name)
        arguments = []
        for each in parameters:
            build.metadata = each.metadata
            arguments.append(build.parameter(each.shape, each.name))
        return build.finish(build.pack(self._copy(self._roots, parameters, build, *arguments)))

    def _copy(self, roots: Several, given: Several, build: Builder, *arguments: Instruction) -> list[Instruction]:
        """The roots, built anew with `arguments` in place of `given`."""
        copies = dict(zip(given, arguments, strict=True))
        inside, _ = self._collect(roots, given, born=0)
        for each in inside:
            build.metadata = each.metadata
            if not isinstance(each.op, Result):
                copies[each] = build.keep(each.with_operands(tuple([copies[operand] for operand in each.operands])))
            elif each not in copies:
                region = each.op.region
                results = self._close(build, region, [copies[operand] for operand in self._operands(region)])
                wanted = self._results[region]
                copies.update((wanted[index], result) for index, result in results.items() if index in wanted)
        return [copies[root] for root in roots]

    def _close(self, build: Builder, region: Loop | Branch, operands: Several) -> dict[int, Instruction]:
        """The results that are kept, by index, from a conditional or a while that takes `operands`."""
        kept, captured = self._kept(region), self._captures(region)
        if isinstance(region, Branch):
            arms = [partial(self._copy, [arm[index] for index in kept], captured) for arm in region.arms]
            return dict(zip(kept, build.conditional(operands[0], arms, operands[1:]), strict=True))
        state = [*(region.placeholders[index] for index in kept), *captured]
        test = partial(self._copy, [region.test], state)
        step = partial(self._copy, [*(region.updates[index] for index in kept), *captured], state)
        return dict(zip(kept, build.while_loop(lambda *given: test(*given)[0], step, operands), strict=False))

    def _kept(self, region: Loop | Branch) -> list[int]:
        if isinstance(region, Branch):
            return sorted(self._results[region])
        return [index for index, each in enumerate(region.placeholders) if each in self._live]

    def _operands(self, region: Loop | Branch) -> list[Instruction]:
        own = [region.selector] if isinstance(region, Branch) else [region.starts[i] for i in self._kept(region)]
        return own + self._captures(region)

    def _captures(self, region: Loop | Branch) -> list[Instruction]:
        if region not in self._captured:
            kept = self._kept(region)
            if isinstance(region, Branch):
                roots = [arm[index] for arm in region.arms for index in kept]
            else:
                roots = [region.test, *(region.updates[index] for index in kept)]
            placeholders = region.placeholders if isinstance(region, Loop) else ()
            _, self._captured[region] = self._collect(roots, placeholders, region.born)
        return self._captured[region]

    def _collect(self, roots: Several, given: Several, born: int) -> tuple[list[Instruction], list[Instruction]]:
        """What the roots need beside `given`, in order: those made since `born`, and the older ones that they use."""
        inside: list[Instruction] = []
        outside: list[Instruction] = []
        seen, pending = set(given), list(roots)
        while pending:
            if (each := pending.pop()) in seen:
                continue
            seen.add(each)
            if each in self._given or (self._times[each] < born and not is_constant(each)):
                outside.append(each)
            else:
                inside.append(each)
                pending += self._operands(each.op.region) if isinstance(each.op, Result) else each.operands
        return sorted(inside, key=self._times.__getitem__), sorted(outside, key=self._times.__getitem__)


def is_constant(instruction: Instruction) -> bool:
    """Whether it is a constant or the broadcast of one, which any computation can have a copy of."""
    source = instruction.operands[0] if isinstance(instruction.op, ops.Broadcast) else instruction
    return isinstance(source.op, ops.Constant)
