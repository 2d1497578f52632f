"""The ranks that exchange data in one collective, and MPI's four ways for them to do so."""

from __future__ import annotations

from dataclasses import dataclass

from pyxla import Builder, Shape
from pyxla.plugin import Instruction
from pyxla_mpi.calls import Call, look_up
from pyxla_mpi.grid import Groups


@dataclass(frozen=True)
class Team:
    """Each rank's own group among `groups`, which between them hold every rank.

    What is gathered or dealt out has one row for each member, along a first dimension of `size`.
    """

    build: Builder
    groups: Groups
    communicator: int
    name: str  # for the instructions

    @property
    def size(self) -> int:
        """That of the largest group."""
        return max(map(len, self.groups))

    @property
    def is_even(self) -> bool:
        return all(len(group) == self.size for group in self.groups)

    def own_size(self) -> Instruction:
        sizes = {rank: len(group) for group in self.groups for rank in group}
        return look_up(self.build, [sizes[rank] for rank in range(len(sizes))])

    def reduce(self, x: Instruction, operator: str, scatter: bool = False) -> Instruction:
        """The members' arrays combined by one of MPI's operators; with `scatter`, member i gets only row i."""
        if scatter:
            call = Call("reduce_scatter", self.communicator, self.size, operator)
            return self._emit(call, x, x.shape.dimensions[1:])
        return self._emit(Call("all_reduce", self.communicator, operator=operator), x, x.shape.dimensions)

    def gather(self, x: Instruction) -> Instruction:
        """Row i is member i's array. In a smaller group, the last rows hold anything."""
        return self._emit(Call("all_gather", self.communicator), x, (self.size, *x.shape.dimensions))

    def transpose(self, rows: Instruction) -> Instruction:
        """Row j of member i becomes row i of member j."""
        return self._emit(Call("all_to_all", self.communicator, self.size), rows, rows.shape.dimensions)

    def broadcast(self, x: Instruction) -> Instruction:
        """The first member's array."""
        return self._emit(Call("broadcast", self.communicator), x, x.shape.dimensions)

    def _emit(self, call: Call, x: Instruction, dimensions: tuple[int, ...]) -> Instruction:
        if self.size == 1:
            return self.build.reshape(x, dimensions)
        return call.emit(self.build, [x], Shape(x.shape.element_type, dimensions), self.name)
