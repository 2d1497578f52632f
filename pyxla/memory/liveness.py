"""A scheduled program as one line of steps, and the steps at which each value is needed.

A loop appears once, its condition and then its body, and a conditional's branches follow one another. So a value may
be dead for a while and live again: loop state between its last reader and its next writer, or an operand during a
branch that does not read it.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pyxla.ir import Computation, Instruction, Ints, Module, Shape, ops
from pyxla.ir.graphs import Walk, run_nested
from pyxla.memory.dataflow import VIEWS, Dataflow, Position
from pyxla.memory.donations import pair_donations
from pyxla.memory.sharing import lines_up, read_pointwise, updated_in_place

# A copy in a loop costs more than one before it, and a copy in a branch less than one around it.
_LOOP_WEIGHT, _BRANCH_WEIGHT = 3, -1


class Role(enum.Enum):
    """Who owns a value's storage."""

    TEMPORARY = "temporary"
    CONSTANT = "constant"
    ARGUMENT = "argument"
    DONATED = "donated"
    RESULT = "result"  # stands for the caller's array, from the moment that it must hold the result


@dataclass(slots=True, eq=False, repr=False)
class Value:
    """One array, under all the names that tuples, bitcasts, calls and loops give it."""

    id: int
    position: Position  # where it is made
    shape: Shape
    role: Role
    timeline: Timeline
    spans: list[tuple[int, int]] = field(default_factory=list)  # the first and last step of each stretch of its life

    @property
    def positions(self) -> tuple[Position, ...]:
        """Everywhere that it appears, in the order of the program's text."""
        return tuple(self.timeline.positions.get(self, ()))

    def __str__(self) -> str:
        return f"<{self.id} {self.position}>"

    def __repr__(self) -> str:
        return f"HloValue {self}"


class Site(NamedTuple):
    """One array in an operand of an instruction, or in what a computation returns."""

    user: Instruction | Computation
    operand: int
    path: Ints


class Tie(NamedTuple):
    """At `site`, `source` must be in the storage of `target`: either the two share a buffer, or it is copied there.

    Each tie has a step to itself, which leaves room for that copy.
    """

    source: Value
    target: Value
    site: Site
    weight: int  # grows with how often the site is reached


class Timeline:
    """The steps, values and ties of a module in which each loop body, branch and callee has one caller."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.flow = Dataflow(module.entry)
        self.steps: list[Instruction | Tie | None] = [None]  # None where control moves
        self.values: list[Value] = []
        self.ties: list[Tie] = []
        self.donations = pair_donations(module)
        self._values: dict[Position, Value] = {}
        self._spans: dict[Position, list[int]] = {}  # each origin's first step, and its last so far
        self._expendable: dict[Instruction, dict[Value, Shape]] = {}
        self._weight = 0

        entry = module.entry
        donated = {each.argument: each.result for each in self.donations if each.result is not None}
        self.arguments = [
            self._define(position, Role.DONATED if position in donated else Role.ARGUMENT)
            for parameter in entry.parameters
            for position in self.flow.made_by(parameter)
        ]
        run_nested(self._walk(entry))
        results = {path: self._new(Position(entry.root, path), Role.RESULT) for path, _ in entry.root.shape.leaves()}
        self._hand_over(entry, results)
        self.results = list(results.values())
        self.donated = {self._values[argument]: results[path] for argument, path in donated.items()}
        self._read(value.position for value in self.arguments if value.role is Role.ARGUMENT)  # the caller keeps them
        self._collect_spans()

    def value(self, instruction: Instruction, path: Ints = ()) -> Value:
        return self._values[self.flow.origin(instruction, path)]

    @cached_property
    def positions(self) -> dict[Value, list[Position]]:
        found: dict[Value, list[Position]] = {}
        for position in self.position_order:
            found.setdefault(self.value(*position), []).append(position)
        return found

    @cached_property
    def position_order(self) -> dict[Position, int]:
        stepped = set(self.flow.computations)
        computations = (each for each in self.module.computations if each in stepped)
        instructions = (each for computation in computations for each in computation.instructions)
        positions = (Position(each, path) for each in instructions for path, _ in self.flow.origins(each))
        return {position: number for number, position in enumerate(positions)}

    def may_follow(self, step: int, old: Value, new: Value) -> bool:
        """Whether `new`, which starts at `step`, may have the very storage of `old`, which ends there."""
        event = self.steps[step]
        if isinstance(event, Tie):
            return event.source is old and event.target is new
        if event is None or new.position.instruction is not event:
            return False
        shape = self.expendable(event).get(old)
        return shape is not None and lines_up(shape, new.shape)

    def expendable(self, instruction: Instruction) -> dict[Value, Shape]:
        """The operands that `instruction` could overwrite as it goes, with the shapes in which it reads them."""
        if (found := self._expendable.get(instruction)) is None:
            found = self._expendable[instruction] = {}
            operands = [instruction.operands[number] for number in read_pointwise(instruction)]
            reads = [self._values[origin] for origin in self.flow.read_by(instruction)]
            for operand in operands:
                # It may be read twice, as in x * x, but not also in another way or under another shape.
                if operand.shape.is_array and reads.count(value := self.value(operand)) == operands.count(operand):
                    found[value] = operand.shape
        return found

    # The walk

    def _walk(self, computation: Computation) -> Walk:
        for instruction in computation.instructions:
            op = instruction.op
            if type(op) in VIEWS or type(op) is ops.Parameter:
                continue
            if type(op) is ops.Constant:
                for position in self.flow.made_by(instruction):
                    self._define(position, Role.CONSTANT)
            elif type(op) is ops.While:
                yield self._loop(instruction, op)
            elif type(op) is ops.Conditional:
                yield self._conditional(instruction, op)
            elif type(op) is ops.Call:
                yield self._call(instruction, op)
            else:
                self._kernel(instruction)

    def _kernel(self, instruction: Instruction) -> None:
        reads, made = self.flow.read_by(instruction), self.flow.made_by(instruction)
        for path, number, inner in updated_in_place(instruction):
            position, source = Position(instruction, path), self.flow.origin(instruction.operands[number], inner)
            value = self._new(position)
            self._tie(source, value, Site(instruction, number, inner))
            self._bind(position, value)
            reads.remove(source)
        self.steps.append(instruction)
        for position in made:
            if position not in self._values:
                self._define(position)
        self._read(reads + made)

    def _loop(self, loop: Instruction, op: ops.While) -> Walk:
        (operand,) = loop.operands
        state = {position.path: self._new(position) for position in self.flow.made_by(loop)}
        starts = self._tie_all(loop, operand, state)
        self._weight += _LOOP_WEIGHT
        self._enter(op.condition, loop.operands, state)
        yield self._walk(op.condition)
        self._move([self.flow.origin(op.condition.root)])
        self._keep(starts)
        self._enter(op.body, loop.operands, state)
        yield self._walk(op.body)
        self._hand_over(op.body, state)
        self._weight -= _LOOP_WEIGHT
        self._read(origin for path, origin in self.flow.origins(operand) if path not in state)
        for value in state.values():
            self._bind(value.position, value)

    def _conditional(self, conditional: Instruction, op: ops.Conditional) -> Walk:
        results = {position.path: self._new(position) for position in self.flow.made_by(conditional)}
        self._move(self.flow.read_by(conditional))
        self._weight += _BRANCH_WEIGHT
        for branch, operand in zip(op.branches, conditional.operands[1:], strict=True):
            self._enter(branch, [operand], {})
            yield self._walk(branch)
            self._hand_over(branch, results)
        self._weight -= _BRANCH_WEIGHT
        for value in results.values():
            self._bind(value.position, value)

    def _call(self, call: Instruction, op: ops.Call) -> Walk:
        self._enter(op.function, call.operands, {})
        self._read(self.flow.read_by(call))
        yield self._walk(op.function)
        self._move(origin for _, origin in self.flow.origins(op.function.root))
        for position in self.flow.made_by(call):
            self._bind(position, self.value(op.function.root, position.path))

    def _enter(self, callee: Computation, operands: Iterable[Instruction], state: dict[Ints, Value]) -> None:
        """Give the parameters the operands' values, but for those that are loop state."""
        self.steps.append(None)
        for parameter, operand in zip(callee.parameters, operands, strict=True):
            for path, origin in self.flow.origins(operand):
                self._bind(Position(parameter, path), state.get(path) or self._values[origin])

    def _hand_over(self, computation: Computation, targets: dict[Ints, Value]) -> None:
        """End a computation, with the arrays of its root in the storage of their targets."""
        starts = self._tie_all(computation, computation.root, targets)
        self.steps.append(None)
        self._keep(starts)

    def _tie_all(
        self, user: Instruction | Computation, source: Instruction, targets: dict[Ints, Value]
    ) -> dict[Value, int]:
        """Tie each array of `source` to its target, and give the step at which each target is filled."""
        starts = {}
        for path, target in targets.items():
            self._tie(self.flow.origin(source, path), target, Site(user, 0, path))
            starts[target] = len(self.steps) - 1
        return starts

    def _tie(self, source: Position, target: Value, site: Site) -> None:
        if target.shape.byte_size:
            self.ties.append(Tie(self._values[source], target, site, self._weight))
            self.steps.append(self.ties[-1])
            self._read([source])

    def _move(self, reads: Iterable[Position]) -> None:
        """A step at which control moves, and those arrays are still needed."""
        self.steps.append(None)
        self._read(reads)

    # Each of these acts at the latest step.

    def _new(self, position: Position, role: Role = Role.TEMPORARY) -> Value:
        self.values.append(Value(len(self.values), position, position.shape, role, self))
        return self.values[-1]

    def _define(self, position: Position, role: Role = Role.TEMPORARY) -> Value:
        value = self._new(position, role)
        self._bind(position, value)
        return value

    def _bind(self, origin: Position, value: Value) -> None:
        self._values[origin] = value
        now = len(self.steps) - 1
        self._spans[origin] = [now, now]

    def _read(self, origins: Iterable[Position]) -> None:
        now = len(self.steps) - 1
        for origin in origins:
            self._spans[origin][-1] = now

    def _keep(self, starts: dict[Value, int]) -> None:
        """Let each value live from its start until now."""
        for value, start in starts.items():
            value.spans.append((start, len(self.steps) - 1))

    def _collect_spans(self) -> None:
        """A value lives wherever one of its origins does, in the caller or in a callee."""
        for origin, (first, last) in self._spans.items():
            self._values[origin].spans.append((first, last))
        for value in self.values:
            if len(value.spans) > 1:
                value.spans = _merged(value.spans)


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The same steps, in order, with the spans that overlap as one."""
    (start, end), *rest = sorted(spans)
    merged = []
    for first, last in rest:
        if first > end:
            merged.append((start, end))
            start = first
        end = max(end, last)
    return [*merged, (start, end)]
