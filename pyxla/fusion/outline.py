"""Rebuilds a computation with each cluster of instructions moved into a fusion."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Sequence
from functools import partial

from pyxla.analysis.patterns import constant_behind, rounded
from pyxla.ir import Builder, Computation, Instruction, Op, ops
from pyxla.ir.graphs import postorder


class Outliner:
    """Takes the clusters in running order. An `inlined` instruction is copied into every fusion that needs it."""

    def __init__(
        self, computation: Computation, inlined: Container[Instruction] = (), to_round: Container[Instruction] = ()
    ) -> None:
        self._computation, self._inlined, self._to_round = computation, inlined, to_round
        self._order = {each: number for number, each in enumerate(computation.instructions)}
        self._build = Builder(computation.name)
        self._stored: dict[Instruction, Instruction] = {}

    def finish(self) -> Computation:
        return self._build.finish(self._storage(self._computation.root))

    def keep(self, instruction: Instruction) -> None:
        """Leave an instruction outside every fusion."""
        operands = tuple(map(self._storage, instruction.operands))
        self._stored[instruction] = self._build.keep(instruction.with_operands(operands))

    def fuse(
        self, members: Collection[Instruction], results: Sequence[Instruction], make: Callable[[Computation], Op]
    ) -> None:
        """Replace `members` with one fusion, which gives `results`."""
        inside = postorder(members, self._inlined_operands)
        # The fusion is named after a member that knows its source line: a reduction if there is one, or else the last.
        named = max(members, key=lambda each: (bool(each.metadata.source_file), bool(each.callees), self._order[each]))
        inner, copies = Builder(f"fused_{named.name}"), {}
        operands: list[Instruction] = []

        def parameter(source: Instruction) -> Instruction:
            operands.append(self._storage(source))
            return inner.parameter(source.shape, source.name)

        # Each array that is updated in place gets a parameter to itself, so the memory plan sees any other use of it.
        updated = {each: [parameter(array) for array in updated_arrays(each)] for each in members}
        for array in filter(is_fill, updated_arrays(named)):  # filling another is cheaper than copying this one
            self._stored.pop(array, None)
        for each in sorted(inside, key=self._order.__getitem__):
            reads = updated.get(each, [])
            for operand in each.operands[len(reads) :]:
                if operand not in copies:
                    copies[operand] = parameter(operand)
                reads.append(copies[operand])
            copies[each] = inner.keep(each.with_operands(tuple(reads)))
            if each in self._to_round:
                copies[each] = rounded(inner, copies[each])
        root = copies[results[0]] if len(results) == 1 else inner.pack(copies[each] for each in results)
        op = make(inner.finish(root))
        fusion = self._build.keep(Instruction(op, tuple(operands), root.shape, named.name, named.metadata, named.line))
        if len(results) == 1:
            self._stored[results[0]] = fusion
            return
        for number, each in enumerate(results):
            part = Instruction(ops.GetTupleElement(number), (fusion,), each.shape, each.name, each.metadata)
            self._stored[each] = self._build.keep(part)

    def _inlined_operands(self, instruction: Instruction) -> list[Instruction]:
        return [each for each in instruction.operands[len(updated_arrays(instruction)) :] if each in self._inlined]

    def _storage(self, instruction: Instruction) -> Instruction:
        """An inlined instruction has storage only if it is a fill, a constant, or a reshape of something that has."""
        if instruction in self._stored:
            return self._stored[instruction]
        if is_fill(instruction):
            self.fuse([instruction], [instruction], partial(ops.Fusion, "kLoop"))
        else:
            operands = tuple(map(self._storage, instruction.operands))
            op = ops.Bitcast() if operands else instruction.op
            self._stored[instruction] = self._build.keep(instruction.with_operands(operands, op))
        return self._stored[instruction]


def is_fill(instruction: Instruction) -> bool:
    """Whether it is a constant's broadcast. No kernel reads that from memory, even if something else needs it there."""
    return isinstance(instruction.op, ops.Broadcast) and constant_behind(instruction) is not None


def updated_arrays(instruction: Instruction) -> tuple[Instruction, ...]:
    """The operands that an instruction updates in place. They are its first."""
    if not isinstance(instruction.op, ops.Update):
        return ()
    return instruction.operands[: len(instruction.operands) // 2 if isinstance(instruction.op, ops.Scatter) else 1]
