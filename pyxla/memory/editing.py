"""The planner's changes to a module. Unlike a pass, they keep dead code, control predecessors and the order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from pyxla.errors import UnsupportedError
from pyxla.ir import Computation, Instruction, Ints, Module, ops
from pyxla.ir.graphs import Walk, run_nested
from pyxla.ir.instruction import callees_first
from pyxla.memory.dataflow import control_flow, steps_into
from pyxla.memory.liveness import Site

MAX_INSTRUCTIONS = 2_000_000
"""In a program whose callees are written out once for each call. A short file can ask for far more."""


def separate_callees(module: Module) -> Module:
    """Give each loop, conditional and call computations of its own, so that an instruction has one place in memory."""
    if not _shares_instructions(module.entry):
        return module
    sizes: dict[Computation, int] = {}
    for each in callees_first([module.entry]):
        sizes[each] = sum(1 + sum(sizes[callee] for callee in steps_into(one)) for one in each.instructions)
    if sizes[module.entry] > MAX_INSTRUCTIONS:
        raise UnsupportedError(
            f"{module.name} is too large to plan: with each call written out, "
            f"it has more than {MAX_INSTRUCTIONS:,} instructions"
        )
    clones: list[Computation] = []
    run_nested(_clone(module.entry, clones))
    return replace(module, entry=clones.pop())


def _shares_instructions(entry: Computation) -> bool:
    seen: set[Instruction] = set()
    pending = [entry]
    while pending:
        instructions = pending.pop().instructions
        if not seen.isdisjoint(instructions):
            return True
        seen.update(instructions)
        pending += [callee for each in instructions for callee in steps_into(each)]
    return False


def _clone(computation: Computation, clones: list[Computation]) -> Walk:
    """Push a computation of new instructions on `clones`. Each has its own clones of what it steps into."""
    new: dict[Instruction, Instruction] = {}
    for each in computation.instructions:
        yield from (_clone(callee, clones) for callee in reversed(steps_into(each)))
        new[each] = _rewired(each, new, lambda _: clones.pop())
    clones.append(replace(computation, instructions=tuple(new.values()), root=new[computation.root]))


def _rewired(
    old: Instruction, new: dict[Instruction, Instruction], callee: Callable[[Computation], Computation]
) -> Instruction:
    op = old.op.map_callees(callee) if steps_into(old) else old.op
    operands = tuple([new.get(each, each) for each in old.operands])
    after = tuple([new.get(each, each) for each in old.after])
    return Instruction(op, operands, old.shape, old.name, old.metadata, old.line, old.extras, after)


def edit(
    module: Module, *, orders: Mapping[Computation, Sequence[Instruction]] = {}, copies: Iterable[Site] = ()
) -> Module:
    """The module with these computations in another order, and a copy of the array at each of these sites.

    A copy goes just before its user, or last in its computation.
    """
    wanted: dict[Instruction | Computation, dict[int, list[Ints]]] = {}  # the paths to copy, by user and operand
    for user, operand, path in copies:
        wanted.setdefault(user, {}).setdefault(operand, []).append(path)
    edited: dict[Computation, Computation] = {}
    for computation in reversed(control_flow(module.entry)):
        new: dict[Instruction, Instruction] = {}
        copier = _Copier()
        for old in orders.get(computation, computation.instructions):
            each = old
            if old in wanted or steps_into(old) or not new.keys().isdisjoint(old.operands + old.after):
                each = _rewired(old, new, edited.__getitem__)
                if old in wanted:
                    operands = [copier.copy(x, wanted[old].get(number, [])) for number, x in enumerate(each.operands)]
                    each = replace(each, operands=tuple(operands))
                new[old] = each
            copier.instructions.append(each)
        returned_paths = wanted.get(computation, {}).get(0, [])
        root = copier.copy(new.get(computation.root, computation.root), returned_paths)
        edited[computation] = replace(computation, instructions=copier.finish(root), root=root)
    return replace(module, entry=edited[module.entry])


class _Copier:
    """The instructions of a computation so far, to which copies can be added."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._rebuilt_tuples: set[Instruction] = set()

    def copy(self, x: Instruction, paths: list[Ints]) -> Instruction:
        """`x` with a copy in place of the array at each path. The copies are made in the order of the tuple."""
        if not paths:
            return x
        if not x.shape.is_tuple:
            return self._add(Instruction(ops.Copy(), (x,), x.shape, f"{x.name}.copy", x.metadata, x.line))
        inner: list[list[Ints]] = [[] for _ in x.shape.elements]
        for path in paths:
            inner[path[0]].append(path[1:])
        elements = tuple([self.copy(self._element(x, index), below) for index, below in enumerate(inner)])
        return self._add(Instruction(ops.Tuple(), elements, x.shape, x.name, x.metadata, x.line))

    def _element(self, x: Instruction, index: int) -> Instruction:
        if type(x.op) is ops.Tuple:
            self._rebuilt_tuples.add(x)
            return x.operands[index]
        op = ops.GetTupleElement(index)
        return self._add(Instruction(op, (x,), x.shape.elements[index], f"{x.name}.{index}", x.metadata, x.line))

    def _add(self, instruction: Instruction) -> Instruction:
        self.instructions.append(instruction)
        return instruction

    def finish(self, root: Instruction) -> tuple[Instruction, ...]:
        """The instructions, less the tuples that new ones have replaced."""
        if not self._rebuilt_tuples:
            return tuple(self.instructions)
        unused = self._rebuilt_tuples - {root}
        for each in reversed(self.instructions):
            if each not in unused:
                unused.difference_update(each.operands, each.after)
        return tuple([each for each in self.instructions if each not in unused])
