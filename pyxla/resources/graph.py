"""A builder whose instructions belong to no computation yet."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from pyxla.ir import Builder, Computation, ElementType, Instruction, Shape, ops
from pyxla.resources.folding import SMALL, Array, Folder


class Graph(Builder):
    """Building the same instruction twice gives the same object, so `is` tells that a value has not changed.

    Each instruction has a time, which tells whether it was made inside a loop or a branch, or before it.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._times: dict[Instruction, int] = {}
        self._unique: dict[Hashable, Instruction] = {}
        self._reducers: dict[tuple[str, ElementType], Computation] = {}
        self._folder = Folder(self, self._times, {})

    def value_of(self, instruction: Instruction) -> Array | None:
        """The instruction's value, if that is the same in every call and every step of a loop and easy to find."""
        return self._folder.value_of(instruction)

    def keep(self, instruction: Instruction) -> Instruction:
        self._times[instruction] = self._clock
        return super().keep(instruction)

    def append(self, instruction: Instruction) -> Instruction:
        op: Hashable = instruction.op
        if isinstance(op, ops.Constant) and op.literal and op.literal.shape.is_array and op.literal.shape.size <= SMALL:
            op = op.literal.view().tobytes()
        key = op, instruction.operands, instruction.shape
        if key not in self._unique:
            self._unique[key] = self.keep(replace(instruction, name=self.metadata.op_name or instruction.name))
        return self._unique[key]

    def reducer(self, function: str, element_type: ElementType) -> Computation:
        if (function, element_type) not in self._reducers:
            self._reducers[function, element_type] = super().reducer(function, element_type)
        return self._reducers[function, element_type]

    @property
    def _clock(self) -> int:
        """The time of the next instruction."""
        return len(self._times)

    def _tick(self) -> int:
        """A time that is no other event's."""
        return self._times[self.parameter(Shape(ElementType.PRED))]
