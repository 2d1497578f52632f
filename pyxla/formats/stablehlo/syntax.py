"""What the parser gives: MLIR's operations and regions, the same whichever form they were written in."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from pyxla.formats.stablehlo.attributes import Attributes
from pyxla.formats.stablehlo.locations import Location
from pyxla.ir import Shape


@dataclass(slots=True)
class Operation:
    """Values go by name. The results of `%x:2` are `x` and `x#1`."""

    name: str
    position: int
    line: int
    operands: list[str] = field(default_factory=list)
    attributes: Attributes = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    operand_types: list[Shape] | None = None  # None where the short form leaves them out
    result_types: list[Shape] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    location: Location = ""

    @property
    def is_return(self) -> bool:
        return self.name.endswith(".return")


@dataclass(frozen=True, slots=True)
class Argument:
    name: str
    shape: Shape
    location: Location = ""
    attributes: Attributes = field(default_factory=dict)


@dataclass(frozen=True)
class Region:
    """One block of operations. Unless it is a function's body, it may read the values around it."""

    arguments: list[Argument]
    operations: list[Operation]

    @cached_property
    def captures(self) -> list[str]:
        """The names that it reads but does not define."""
        defined = {each.name for each in self.arguments}
        found: dict[str, None] = {}
        for operation in self.operations:
            for names in (operation.operands, *(region.captures for region in operation.regions)):
                found.update((name, None) for name in names if name not in defined)
            defined.update(operation.results)
        return list(found)
