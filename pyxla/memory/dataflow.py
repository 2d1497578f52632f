"""Where each array comes from, seen from inside one computation.

Many instructions only give a new name to an array that exists already. In

    %pair = tuple(%x, %y)
    %loop = while(%pair)        // its body returns element 1 as it got it
    %same = get-tuple-element(%loop), index=1

`%pair{1}`, `%loop{1}` and `%same` are three positions with one origin, `%y`.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from pyxla.ir import Computation, Instruction, Shape, ops
from pyxla.ir.op import Ints, braces
from pyxla.memory.sharing import handed_on

VIEWS = frozenset({ops.Tuple, ops.GetTupleElement, ops.Bitcast, ops.OptimizationBarrier, ops.AddDependency})
"""The operations that neither read nor write memory."""


class Position(NamedTuple):
    """One array in an instruction's result: `path` holds the tuple indices that lead to it."""

    instruction: Instruction
    path: Ints = ()

    @property
    def shape(self) -> Shape:
        return self.instruction.shape.at(self.path) if self.path else self.instruction.shape

    def __str__(self) -> str:
        return self.instruction.name + (braces(self.path) if self.path else "")


_Tree: TypeAlias = "Position | list[_Tree]"
"""The origins of a result's arrays, nested as its tuples are."""


def steps_into(instruction: Instruction) -> tuple[Computation, ...]:
    """The callees whose instructions run one by one, with storage of their own; not those inside a kernel."""
    return instruction.op.callees if type(instruction.op) in (ops.While, ops.Conditional, ops.Call) else ()


def control_flow(entry: Computation) -> list[Computation]:
    """The entry and all that it steps into, callers first, and once for each place that calls it."""
    found = [entry]
    for computation in found:
        found += [callee for each in computation.instructions for callee in steps_into(each)]
    return found


class Dataflow:
    """The origin of every position: a parameter of its own computation, or the instruction that makes the array.

    Each computation must be called from one place only.
    """

    def __init__(self, entry: Computation) -> None:
        self.computations = control_flow(entry)
        self._trees: dict[Instruction, _Tree] = {}
        for computation in reversed(self.computations):
            for instruction in computation.instructions:
                self._trees[instruction] = self._trace(instruction)

    def origin(self, instruction: Instruction, path: Ints = ()) -> Position:
        tree = self._trees[instruction]
        for index in path:
            if not isinstance(tree, list) or index < 0:
                raise LookupError(path)
            tree = tree[index]
        if isinstance(tree, list):
            raise LookupError(path)
        return tree

    def origins(self, instruction: Instruction) -> list[tuple[Ints, Position]]:
        """The path and the origin of each array in the result."""
        tree = self._trees[instruction]
        return _leaves(tree, ()) if isinstance(tree, list) else [((), tree)]

    def made_by(self, instruction: Instruction) -> list[Position]:
        """The arrays in the result that are new."""
        tree = self._trees[instruction]
        if isinstance(tree, list):
            return [origin for _, origin in _leaves(tree, ()) if origin.instruction is instruction]
        return [tree] if tree.instruction is instruction else []

    def read_by(self, instruction: Instruction) -> list[Position]:
        """The origins of all arrays in the operands."""
        found = []
        for operand in instruction.operands:
            tree = self._trees[operand]
            if isinstance(tree, list):
                found += [origin for _, origin in _leaves(tree, ())]
            else:
                found.append(tree)
        return found

    def _trace(self, instruction: Instruction) -> _Tree:
        op, operands = instruction.op, instruction.operands
        if type(op) not in VIEWS:
            return _grow(instruction, instruction.shape, (), self._passed_through(instruction))
        if type(op) is ops.Tuple:
            return [self._trees[operand] for operand in operands]
        tree = self._trees[operands[0]]
        if type(op) is ops.GetTupleElement:
            assert isinstance(tree, list)
            return tree[op.index]
        return tree

    def _passed_through(self, instruction: Instruction) -> dict[Ints, Position]:
        """The arrays in the result that are an operand's, whichever way the program goes."""
        op, operands = instruction.op, instruction.operands
        if type(op) is ops.While:
            (state,) = op.body.parameters
            kept = [path for path, origin in self.origins(op.body.root) if origin == (state, path)]
            return {path: self.origin(operands[0], path) for path in kept}
        if type(op) is ops.Conditional:
            arms = zip(op.branches, operands[1:], strict=True)
            first, *others = [self._returned_arguments(branch, (operand,)) for branch, operand in arms]
            return {path: origin for path, origin in first.items() if all(each.get(path) == origin for each in others)}
        if type(op) is ops.Call:
            return self._returned_arguments(op.function, operands)
        if type(op) is ops.Unknown:
            return {path: self.origin(operands[number], inner) for path, number, inner in handed_on(instruction)}
        return {}

    def _returned_arguments(self, callee: Computation, arguments: tuple[Instruction, ...]) -> dict[Ints, Position]:
        return {
            path: self.origin(arguments[origin.instruction.op.number], origin.path)
            for path, origin in self.origins(callee.root)
            if isinstance(origin.instruction.op, ops.Parameter)
        }


def _grow(instruction: Instruction, shape: Shape, path: Ints, passed: dict[Ints, Position]) -> _Tree:
    if shape.is_tuple:
        return [_grow(instruction, element, (*path, i), passed) for i, element in enumerate(shape.elements)]
    return passed.get(path) or Position(instruction, path)


def _leaves(tree: list[_Tree], path: Ints) -> list[tuple[Ints, Position]]:
    found = []
    for index, child in enumerate(tree):
        if isinstance(child, list):
            found += _leaves(child, (*path, index))
        else:
            found.append(((*path, index), child))
    return found
