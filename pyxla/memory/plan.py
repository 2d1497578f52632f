"""The memory plan: an order for a module's instructions, and a place for each of its arrays."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from pyxla.ir import Instruction, Ints, Module
from pyxla.memory.alias_analysis import AliasAnalysis, Buffer
from pyxla.memory.assignment import Assignment, Location, assign, memory_space
from pyxla.memory.copies import moved_state, needed_copies, successors
from pyxla.memory.dataflow import Dataflow
from pyxla.memory.editing import edit, separate_callees
from pyxla.memory.liveness import Value
from pyxla.memory.report import MemoryReport
from pyxla.memory.schedule import schedule

# How many probes the search for a smaller arena may make. Someone who compiles is waiting for other work too.
_EFFORT, _EFFORT_TO_COMPILE = 30_000, 1500


@dataclass(frozen=True)
class MemoryAnalysis:
    """A program's totals in the default memory space, under JAX's names.

    A call needs the arguments, the outputs that are not aliases of them, and an arena of temp plus scratch.
    """

    argument_size_in_bytes: int
    output_size_in_bytes: int
    alias_size_in_bytes: int
    temp_size_in_bytes: int
    scratch_size_in_bytes: int = 0


@dataclass(frozen=True, eq=False)
class Plan:
    """Where every array of `module` lives while its instructions run in order.

    In that module a tuple, a tuple's element, a bitcast, a parameter and a constant move no data. A loop's operand,
    parameters, body's root and result share storage array by array; a branch's parameter is its operand, and its root
    is the conditional's result. Only an array of no bytes is exempt: its location means nothing. A copy may be at its
    operand's own location, and is then no work.
    """

    module: Module
    rescheduled: bool
    analysis: AliasAnalysis = field(repr=False)
    assignment: Assignment = field(repr=False)
    scratch_bytes: int = 0  # what a backend's kernels need beside the arrays
    original: Module | None = field(default=None, repr=False)  # as the user gave it

    def buffer(self, instruction: Instruction, path: Ints = ()) -> Buffer:
        """The buffer of an array. Different buffers may have one location, at different times."""
        return self.analysis.buffer_at(instruction, path)

    def location(self, instruction: Instruction, path: Ints = ()) -> Location:
        return self.assignment.locations[self.analysis.value_at(instruction, path)]

    @property
    def temp_bytes(self) -> int:
        """The size of the arena, without scratch."""
        return self.assignment.arenas[0].size

    @property
    def donations(self) -> dict[int, int]:
        """For each result that takes over an argument's storage, that argument; both by flat leaf number."""
        timeline, locations = self.analysis.timeline, self.assignment.locations
        donated = [(number, each) for number, each in enumerate(timeline.arguments) if each in timeline.donated]
        return {locations[argument].index: number for number, argument in donated}

    def memory_analysis(self) -> MemoryAnalysis:
        def total(values: list[Value]) -> int:
            return sum(value.shape.byte_size for value in values if memory_space(value.shape) == 0)

        timeline = self.analysis.timeline
        sizes = total(timeline.arguments), total(timeline.results), total(list(timeline.donated))
        return MemoryAnalysis(*sizes, self.temp_bytes, self.scratch_bytes)

    def memory_report(self) -> MemoryReport:
        """What is alive at the peak and where it comes from, as text, JSON or HTML."""
        return MemoryReport(self)


def plan_memory(module: Module, *, reschedule: bool) -> Plan:
    """Plan a module, in the order in which it is written or in one chosen for few copies and a low peak."""
    original, module = module, separate_callees(replace(module, is_scheduled=True, unused=()))
    flow = Dataflow(module.entry)
    if moved := list(moved_state(flow, successors(module, flow))):
        module = edit(module, copies=moved)
        flow = Dataflow(module.entry)
    if reschedule:
        recycled = successors(module, flow)
        orders = {each: schedule(each, flow, recycled.get(each, {})) for each in flow.computations}
        module = edit(module, orders=orders)
    analysis = AliasAnalysis(module)
    if sites := needed_copies(analysis.timeline):
        analysis = AliasAnalysis(edit(module, copies=sites))
    assignment = assign(analysis.timeline, _EFFORT_TO_COMPILE if reschedule else _EFFORT)
    return Plan(analysis.module, reschedule, analysis, assignment, original=original)
