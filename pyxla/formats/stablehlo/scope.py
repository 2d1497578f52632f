"""Translates the operations of a region, one rule after another, into a builder."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pyxla.errors import Error, ParseError, UnsupportedError, VerifyError
from pyxla.formats.stablehlo.locations import resolve
from pyxla.formats.stablehlo.parser import Parser
from pyxla.formats.stablehlo.site import RULES, Site
from pyxla.formats.stablehlo.syntax import Operation, Region
from pyxla.ir import Builder, Computation, Instruction, Shape, ops

# Attributes that only tune speed or rounding, or repeat what the types say. So does any with a dialect's prefix.
_HINTS = """algorithm api_version composite_attributes custom_call_schedule is_associative is_stable
    known_expanding_dimensions known_nonexpanding_dimensions name no_inline operand_layouts precision precision_config
    result_accuracy result_layouts result_tilings resultSegmentSizes scan_dim_size type version xla_shape"""
_IGNORED = frozenset(_HINTS.split())


class Fault(Exception):
    """An error that has its place already, on its way out through the enclosing operations."""


@dataclass
class Program:
    """What all the scopes of one module share."""

    parser: Parser
    meshes: dict[str, str] = field(default_factory=dict)  # the text of each
    functions: dict[str, Computation] = field(default_factory=dict)

    def function(self, name: object) -> Computation:
        if not isinstance(name, str) or name not in self.functions:
            raise VerifyError(f"there is no function @{name}")
        return self.functions[name]

    def fault(self, operation: Operation, error: Error) -> Fault:
        return Fault(self.parser.error(f"{operation.name}: {error}", operation.position, type(error)))


class Scope:
    """The values that a region has named so far. An HLO computation sees nothing around it, so a constant of an
    `outer` scope is made again where it is used, and any other outer value must be bound by the region's owner."""

    def __init__(self, program: Program, build: Builder, outer: Scope | None = None) -> None:
        self.program, self.build, self.outer = program, build, outer
        self.values: dict[str, Instruction] = {}

    def nested(self, name: str) -> Scope:
        """A scope for a new computation."""
        build = Builder(name)
        build.metadata, build.line = self.build.metadata, self.build.line
        return Scope(self.program, build, self)

    def captures(self, regions: Iterable[Region]) -> dict[str, Instruction]:
        """The values here that `regions` read and must be passed."""
        found = {name: self._find(name) for region in regions for name in region.captures}
        return {name: value for name, value in found.items() if value and not _is_constant(value)}

    def inline(self, region: Region, arguments: Sequence[Instruction]) -> list[Instruction]:
        """The results of a region whose instructions join this scope's computation."""
        inner = Scope(self.program, self.build, self)
        inner.values = self.captures([region])
        place = self.build.metadata, self.build.line
        results = inner.run(region, arguments)
        self.build.metadata, self.build.line = place
        return results

    def run(self, region: Region, arguments: Sequence[Instruction]) -> list[Instruction]:
        """Translate a region, and give what it returns."""
        require_types("the region's arguments", [each.shape for each in region.arguments], arguments)
        self.values.update(zip([each.name for each in region.arguments], arguments, strict=True))
        for operation in region.operations:
            try:
                self.build.line = operation.line
                if operation.location:
                    self.build.metadata = resolve(operation.location, self.program.parser.locations)
                operands = [self.values.get(name) or self._outer_constant(name) for name in operation.operands]
                if operation.operand_types is not None:
                    require_types("the operands", operation.operand_types, operands)
                if operation.is_return and operation is region.operations[-1]:
                    return operands
                self._translate(Site(dict(operation.attributes), self, operation, operands))
            except Error as error:
                raise self.program.fault(operation, error) from None
        raise ParseError("its region must end with a return")

    def _translate(self, site: Site) -> None:
        operation = site.operation
        results = RULES.get(operation.name, _unknown)(site)
        results = [results] if isinstance(results, Instruction) else results
        if unread := [key for key in site.unread if "." not in key and key not in _IGNORED]:
            raise UnsupportedError(f"pyxla does not know the attribute {unread[0]}, which could change the result")
        require_types("the results", operation.result_types, results)
        for name, result in zip(operation.results, results, strict=False):  # results need not be named
            if name in self.values:
                raise ParseError(f"%{name} is defined twice")
            self.values[name] = result

    def _find(self, name: str) -> Instruction | None:
        scope: Scope | None = self
        while scope and name not in scope.values:
            scope = scope.outer
        return scope.values[name] if scope else None

    def _outer_constant(self, name: str) -> Instruction:
        value = self._find(name)
        if value is None:
            raise ParseError(f"%{name} is not defined")
        assert _is_constant(value)
        operands = [self.build.emit(each.op, shape=each.shape) for each in value.operands]
        self.values[name] = self.build.emit(value.op, *operands, shape=value.shape)
        return self.values[name]


def require_types(what: str, declared: Sequence[Shape], values: Sequence[Instruction]) -> None:
    if len(declared) != len(values):
        raise VerifyError(f"{what} are declared as {len(declared)} value(s), but are {len(values)}")
    for shape, value in zip(declared, values, strict=True):
        if not shape.compatible(value.shape):
            raise VerifyError(f"among {what}, one is declared as {shape}, but has the shape {value.shape}")


def _is_constant(value: Instruction) -> bool:
    return isinstance((value.operands[0] if isinstance(value.op, ops.Broadcast) else value).op, ops.Constant)


def _unknown(site: Site) -> list[Instruction]:
    """Such an operation can still be printed and planned."""
    operation = site.operation
    if operation.is_return:
        raise ParseError("a return must be the last operation of its region")
    if operation.regions:
        raise UnsupportedError("pyxla does not know this operation")
    warnings.warn(f"line {operation.line}: pyxla cannot run the operation {operation.name}", stacklevel=2)
    site.unread.clear()
    return site.emit(ops.Unknown(operation.name.replace(".", "-").replace("_", "-")))
