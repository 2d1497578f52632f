"""A plan in its reader's terms: arrays with names and source lines, alive from one instruction to another."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from pyxla.ir import Computation, Instruction, Metadata, Shape, ops
from pyxla.ir.op import Ints
from pyxla.memory.assignment import Arena, Block, Location, Space
from pyxla.memory.dataflow import Position, steps_into
from pyxla.memory.donations import Donation
from pyxla.memory.liveness import Role, Value
from pyxla.memory.report.origins import original
from pyxla.memory.report.sources import Sources, own_metadata

if TYPE_CHECKING:
    from pyxla.memory.plan import Plan


class Point(NamedTuple):
    """A moment of the program: its start, or the run of one instruction that reads or writes memory."""

    name: str
    opcode: str
    computation: str
    source: str | None


@dataclass(frozen=True, slots=True, eq=False)
class Array:
    """One value during one stretch of its life, from the point `first` to the point `last`."""

    name: str
    shape: Shape
    bytes: int
    kind: str  # "argument", "result" or "temporary"
    source: str | None
    operation: str  # the name that the framework gave to what makes it
    argument: str | None
    location: Location
    first: int
    last: int
    maker: Instruction
    is_intermediate: bool = False  # pyxla's own, on the way to the result of `name`

    @property
    def label(self) -> str:
        return f"for %{self.name}" if self.is_intermediate else f"%{self.name}"

    @property
    def padding_bytes(self) -> int:
        return max(self.bytes - self.shape.unpadded_byte_size, 0)

    @property
    def origin(self) -> str:
        """What it is grouped under."""
        return "(arguments)" if self.kind == "argument" else self.source or "(no source line)"


class Share(NamedTuple):
    """What the arrays of one origin take at the peak."""

    source: str
    bytes: int
    arrays: int


@dataclass(frozen=True)
class Usage:
    """All that happens in one memory space."""

    memory_space: int
    point_count: int
    arrays: list[Array]
    arena: Arena
    argument_bytes: int
    result_bytes: int
    alias_bytes: int
    constant_bytes: int
    scratch_bytes: int

    @property
    def total_bytes(self) -> int:
        """What a call needs at once, without the program's constants."""
        return self.argument_bytes + self.result_bytes - self.alias_bytes + self.arena.size + self.scratch_bytes

    @cached_property
    def live_bytes(self) -> list[int]:
        changes = [0] * (self.point_count + 1)
        for array in self.arrays:
            changes[array.first] += array.bytes
            changes[array.last + 1] -= array.bytes
        return list(accumulate(changes[:-1]))

    @cached_property
    def peak_bytes(self) -> int:
        return max(self.live_bytes)

    @cached_property
    def peak_point(self) -> int:
        return self.live_bytes.index(self.peak_bytes)

    @cached_property
    def at_peak(self) -> list[Array]:
        """Largest first."""
        alive = (array for array in self.arrays if array.first <= self.peak_point <= array.last)
        return sorted(alive, key=lambda array: -array.bytes)

    @cached_property
    def by_origin(self) -> list[Share]:
        """Largest first."""
        sizes: dict[str, list[int]] = {}
        for array in self.at_peak:
            sizes.setdefault(array.origin, []).append(array.bytes)
        shares = [Share(origin, sum(each), len(each)) for origin, each in sizes.items()]
        return sorted(shares, key=lambda share: -share.bytes)


class Donated(NamedTuple):
    """What became of one donated array."""

    argument: str
    shape: Shape
    used: bool
    reason: str


class Census:
    """The points of a plan, the usage of each memory space with the default one first, and the donations."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        timeline, module = plan.analysis.timeline, plan.module
        self.name = module.name
        self.original = plan.original or module
        self.makers_module = self.original if plan.rescheduled else module  # what `Array.maker` is part of
        self.optimized = plan.rescheduled
        self._homes: dict[Instruction, Computation] = {}
        self._inherited = {module.entry: Metadata()}  # from the nearest caller that has a source line
        for computation in timeline.flow.computations:
            for each in computation.instructions:
                self._homes[each] = computation
                for callee in steps_into(each):
                    self._inherited[callee] = self._metadata(each)
        self._results = {tie.source for tie in timeline.ties if tie.target.role is Role.RESULT}

        kernels = {step: each for step, each in enumerate(timeline.steps) if isinstance(each, Instruction)}
        self._steps = [0, *kernels]
        self.points = [Point("", "", module.entry.name, None)]
        self.points += [
            Point((each.metadata.origin or each).name, each.opcode, self._homes[each].name, self._metadata(each).source)
            for each in kernels.values()
        ]
        self.usages = [self._usage(space) for space in plan.assignment.arenas]
        self.sources = Sources(array.source for usage in self.usages for array in usage.arrays if array.source)
        self.donations = list(map(self._donated, timeline.donations))

    def _donated(self, donation: Donation) -> Donated:
        name = self._path(donation.argument) or str(donation.argument)
        return Donated(name, donation.argument.shape, donation.result is not None, donation.reason)

    def _usage(self, space: int) -> Usage:
        blocks = [block for block in self._plan.assignment.blocks if block.memory_space == space]

        def total(role: Role) -> int:
            return sum(value.shape.byte_size for block in blocks for value in block.values if value.role is role)

        return Usage(
            memory_space=space,
            point_count=len(self.points),
            arrays=[array for block in blocks for array in self._arrays_in(block)],
            arena=self._plan.assignment.arenas[space],
            argument_bytes=total(Role.ARGUMENT) + total(Role.DONATED),
            result_bytes=total(Role.RESULT),
            alias_bytes=total(Role.DONATED),
            constant_bytes=total(Role.CONSTANT),
            scratch_bytes=0 if space else self._plan.scratch_bytes,
        )

    def _arrays_in(self, block: Block) -> Iterable[Array]:
        if block.location.space is Space.CONSTANT:
            return
        values = self._plan.analysis.timeline.values
        next_starts = [start for start, _, _ in block.spans[1:]]
        for (start, end, number), next_start in zip_longest(block.spans, next_starts):
            if next_start == end:
                end -= 1  # Where one value overwrites another, the storage counts once, for the new one.
            first, last = bisect_left(self._steps, start), bisect_right(self._steps, end) - 1
            if first <= last and (size := min(values[number].shape.byte_size, block.size)):
                yield self._array(values[number], size, block.location, first, last)

    def _array(self, value: Value, size: int, location: Location, first: int, last: int) -> Array:
        position, life = value.position, (location, first, last)
        if value.role in (Role.ARGUMENT, Role.DONATED):
            path = self._path(position)
            return Array(str(position), value.shape, size, "argument", None, "", path, *life, position.instruction)
        kind = "result" if value in self._results else "temporary"
        metadata, (name, shape, maker, is_intermediate) = self._metadata(*position), original(position)
        return Array(name, shape, size, kind, metadata.source, metadata.op_name, None, *life, maker, is_intermediate)

    def _metadata(self, instruction: Instruction, path: Ints | None = None) -> Metadata:
        """The nearest that has a source line: its own, that of what it fuses, or its caller's."""
        inherited = self._inherited[self._homes[instruction]]
        return own_metadata(instruction, path) or (inherited if inherited.source_file else instruction.metadata)

    def _path(self, argument: Position) -> str | None:
        """An argument's pytree path. A dump keeps it as the parameter's `op_name`."""
        module, parameter = self._plan.module, argument.instruction
        assert isinstance(parameter.op, ops.Parameter)
        number = parameter.op.number
        first_variable = len(module.entry.parameters) - len(module.variables)
        if number >= first_variable:
            return module.variables[number - first_variable].name
        name = module.argument_names[number] if number < len(module.argument_names) else parameter.metadata.op_name
        return name + "".join(f"[{index}]" for index in argument.path) if name else None
