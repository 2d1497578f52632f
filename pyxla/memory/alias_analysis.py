"""Which arrays of a program must share storage."""

from __future__ import annotations

from dataclasses import dataclass, field

from pyxla.errors import ArgumentError
from pyxla.ir import Instruction, Module
from pyxla.ir.graphs import components
from pyxla.ir.op import Ints, braces
from pyxla.memory.dataflow import Position
from pyxla.memory.editing import separate_callees
from pyxla.memory.liveness import Role, Timeline, Value


@dataclass(frozen=True, slots=True, order=True, repr=False)
class Buffer:
    """The values that must share storage, as through a loop or an update in place. Buffers are equal by id."""

    id: int
    values: tuple[Value, ...] = field(compare=False)

    @property
    def positions(self) -> tuple[Position, ...]:
        """Everywhere that its values appear, without repeats, in the order of the program's text."""
        positions = {position for value in self.values for position in value.positions}
        return tuple(sorted(positions, key=self.values[0].timeline.position_order.__getitem__))

    @property
    def byte_size(self) -> int:
        return max(value.shape.byte_size for value in self.values)

    @property
    def constant(self) -> Instruction | None:
        """The constant instruction whose literal it holds, if any."""
        return next((value.position.instruction for value in self.values if value.role is Role.CONSTANT), None)

    def __repr__(self) -> str:
        return f"HloBuffer {self.id}, values: {', '.join(map(str, self.values))}"


class AliasAnalysis:
    """The values and buffers of a module, outside its fusions and reducers.

    A *position* is one array in an instruction's result, a *value* is one array wherever it appears, and a *buffer*
    is a set of values that must share storage. In

        %zeros = f32[8] broadcast(%zero)
        %start = (f32[8]) tuple(%zeros)
        %loop = (f32[8]) while(%start)    // its body returns tuple(%next)

    `%zeros` and `%start{0}` are two positions of one value. It shares a buffer with `%next` and `%loop{0}`.

    The analysis says what must be shared, not whether that is safe; in a plan's module, copies have made it so.
    `module` is the module that it describes: the one given, unless a computation has several callers and was cloned.
    """

    def __init__(self, module: Module) -> None:
        if not isinstance(module, Module):
            raise ArgumentError(f"AliasAnalysis takes a pyxla.Module, not a {type(module).__name__}")
        self.module = separate_callees(module)
        self.timeline = timeline = Timeline(self.module)
        self.values = tuple([value for value in timeline.values if value.role is not Role.RESULT])
        ties = [*timeline.donated.items(), *((tie.source, tie.target) for tie in timeline.ties)]
        self.buffers = tuple([Buffer(number, tuple(each)) for number, each in enumerate(components(self.values, ties))])
        self._buffers = {value: buffer for buffer in self.buffers for value in buffer.values}

    def value_at(self, instruction: Instruction | str, path: Ints = ()) -> Value:
        """The value of the array at `path` in the result of an instruction, or of the first with that name."""
        if isinstance(instruction, str):
            instruction = self._named(instruction)
        try:
            return self.timeline.value(instruction, tuple(path))
        except TypeError:
            raise ArgumentError(f"{instruction!r} and {path!r} are not an instruction and a tuple of indices") from None
        except LookupError:
            raise ArgumentError(f"the analysis has no array at {braces(path)} in {instruction!r}") from None

    def buffer_at(self, instruction: Instruction | str, path: Ints = ()) -> Buffer:
        """The buffer that holds `value_at(instruction, path)`."""
        return self._buffers[self.value_at(instruction, path)]

    def _named(self, name: str) -> Instruction:
        for computation in self.timeline.flow.computations:
            for instruction in computation.instructions:
                if instruction.name == name.removeprefix("%"):
                    return instruction
        raise ArgumentError(f"{self.module.name} has no instruction named {name!r} outside its fusions and reducers")
