"""Reading HLO text: its computations and their instructions."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from pyxla.errors import ParseError, VerifyError
from pyxla.formats.hlo import history, interface, search
from pyxla.formats.hlo.attributes import (
    CALLEE,
    CALLEE_KEYS,
    CALLEES,
    PLANNED_ONLY,
    REQUIRED,
    attributes_of,
    carried_attributes,
    make_op,
    split_stage,
)
from pyxla.formats.hlo.header import read_header
from pyxla.formats.hlo.literal_text import read_literal
from pyxla.formats.hlo.metadata import PLAIN_METADATA, MetadataReader
from pyxla.formats.hlo.names import Named
from pyxla.formats.hlo.scanner import NAME, Scanner
from pyxla.ir import Computation, Extra, Instruction, Metadata, Module, Op, Shape, ops
from pyxla.ir.cursor import SPACE, Cursor
from pyxla.ir.instruction import NO_METADATA, callees_first
from pyxla.ir.limits import MAX_IN_PLACE_DEPTH, MAX_TUPLE_DEPTH
from pyxla.ir.op import OPS
from pyxla.ir.verifier import infer

_ENTRY = re.compile(r"ENTRY\s")
_DEFINITION = re.compile(rf"(?P<root>ROOT\s++(?!=))?%?(?P<name>{NAME}){SPACE}=")
_OPCODE = re.compile(rf"(?!b\()([A-Za-z][\w\-]*+){SPACE}\(")
_SHAPE_AHEAD = re.compile(search.SHAPE_START)

# Dumps are long and regular, so these take in one step what XLA prints. Anything else is read token by token.
_INDEX_COMMENT = re.compile(r"/\*index=[0-9]++\*/")
_OPERAND_NAMES = rf"%?{NAME}(?:, (?:{_INDEX_COMMENT.pattern})?%?{NAME})*+"
_PLAIN_OPERANDS = re.compile(rf"({_OPERAND_NAMES})\)")
_AS_XLA_PRINTS = re.compile(
    rf" (?P<shape>(?:\S|(?<=,) )++) "
    rf"(?:(?P<leaf>(?:parameter|constant)\([^()\n]{{1,100}}+)|(?P<opcode>[\w\-]++)\((?P<operands>{_OPERAND_NAMES}))\)"
    rf"(?P<before>(?:[^,\n]++|,(?! metadata=))*+)(?:, metadata=(?P<metadata>{PLAIN_METADATA.pattern}))?"
    rf"(?P<after>[^\n]*+)(?=\n(?!\s*+[,/]))"  # and the next line does not continue this one
)

_OF_THE_ASYNC = frozenset(
    {
        "async_execution_thread",
        "backend_config",
        "frontend_attributes",
        "origin",
        "output_to_operand_aliasing",
        "sharding",
    }
)
"""The attributes of `foo-start` that belong to the `async-start`, and not to the `foo` inside."""

_NEED_A_SHAPE = (
    *(ops.Unknown, ops.CustomCall, ops.Collective, ops.Convert, ops.BitcastConvert, ops.Bitcast),
    *(ops.Reshape, ops.Broadcast, ops.Iota, ops.Rng),
)
_BRANCH_KEYS = ("true_computation", "false_computation")
_MAX_INFERRED_LENGTH = 100_000  # characters of a shape that the text leaves out


def read_text(text: str, file: str = "", start: int = 0) -> Module:
    """The module that begins at `start`, not yet verified."""
    return _Reader(Scanner(text, file, start)).module()


@dataclass
class _Body:
    """A computation while it is read."""

    instructions: list[Instruction] = field(default_factory=list)
    by_name: dict[str, Instruction] = field(default_factory=dict)


@dataclass
class _Attributes:
    """What follows an instruction's operands, and is no field of its op."""

    extras: list[Extra] = field(default_factory=list)
    metadata: Metadata = NO_METADATA
    after: tuple[Instruction, ...] = ()


class _Reader:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner, self.source = scanner, scanner.source
        self.computations: dict[str, Computation] = {}
        self.metadata = MetadataReader(scanner)
        self.models: dict[tuple[object, ...], Instruction] = {}
        self.warned: set[str] = set()
        self.depth = 0  # of operands and computations that are written in place

    def module(self) -> Module:
        scanner = self.scanner
        start = scanner.skip_space()
        header = read_header(scanner)
        marked = self.all_computations()
        entry = marked or next(reversed(self.computations.values()), None)
        if entry is None or (not marked and header.signature and not interface.fits(header.signature, entry)):
            raise scanner.expected("the ENTRY computation")
        if (other := search.find_header(scanner.text, scanner.position)) is not None:
            warnings.warn(f"{self.source.place(other)}: only the module above this one is read", stacklevel=2)
        used = set(callees_first([entry]))
        if not marked and (left_out := len(self.computations.keys() - {each.name for each in used})):
            warnings.warn(
                f"{self.source.file or 'the text'} has no ENTRY, so its last computation, %{entry.name}, is taken for "
                f"the program. That leaves out {left_out} of its {len(self.computations)} computations: if it is only "
                "part of a dump, load the whole one, or write ENTRY before the computation that you mean",
                stacklevel=2,
            )
        module = Module(
            header.name or entry.name,
            entry,
            aliases=header.aliases + header.donors,
            is_scheduled=header.is_scheduled,
            file=self.source.file,
            extras=(*interface.signature_extras(header.signature, entry), *header.extras),
            unused=tuple(each for each in self.computations.values() if each not in used),
        )
        try:
            return interface.with_frontend_attributes(module, header.frontend_attributes)
        except ParseError as error:
            raise scanner.error(str(error), start) from None

    def all_computations(self) -> Computation | None:
        """Read to the end of the module, and give the computation that is marked ENTRY."""
        scanner, entry = self.scanner, None
        while True:
            self.metadata.read_tables()
            is_ahead = scanner.peek(search.COMPUTATION_AHEAD)
            if not is_ahead and (entry or not search.more_instructions_follow(scanner.text, scanner.position)):
                return entry
            mark = scanner.match(_ENTRY)
            if mark and entry:
                raise scanner.error(f"%{entry.name} is already the ENTRY computation", mark.start())
            computation = self.computation()
            if mark:
                entry = computation

    def computation(self) -> Computation:
        scanner = self.scanner
        start, name = scanner.skip_space(), scanner.name()
        scanner.take(":")
        if name in self.computations:
            raise scanner.error(f"the computation %{name} is already defined", start)
        result = None
        if scanner.ahead("("):
            scanner.items(self.declared_parameter, "(", ")")
            scanner.expect("->")
            result = scanner.shape()
        instructions, root = self.body()
        if result is not None and not result.compatible(root.shape):
            raise scanner.error(f"%{name} is declared with the shape {result}, but its root has {root.shape}", start)
        extras = []
        while found := scanner.key():
            extras.append(Extra(found[1], scanner.value()))
        self.computations[name] = Computation(name, instructions, root, tuple(extras))
        return self.computations[name]

    def declared_parameter(self) -> None:
        self.scanner.name()
        self.scanner.take(":")
        self.scanner.shape()

    def body(self) -> tuple[tuple[Instruction, ...], Instruction]:
        scanner, body, root = self.scanner, _Body(), None
        scanner.expect("{")
        while found := scanner.match(_DEFINITION):
            name = found["name"]
            if earlier := body.by_name.get(name):
                raise scanner.error(f"%{name} is already defined, on line {earlier.line}", found.start("name"))
            body.by_name[name] = instruction = self.repeated_instruction(body, name, found.start())
            if found["root"]:
                if root:
                    raise scanner.error(f"%{root.name} is already the ROOT of this computation", found.start())
                root = instruction
        if scanner.take(","):
            raise scanner.expected("an attribute, as key=value")
        if not body.instructions or not scanner.take("}"):
            raise scanner.expected("an instruction or '}'" if body.instructions else "an instruction")
        return tuple(body.instructions), root or body.instructions[-1]

    def repeated_instruction(self, body: _Body, name: str, start: int) -> Instruction:
        """`instruction`, made fast for the many lines that differ from an earlier one only in names and metadata.

        The first such line is read in full and becomes the model, if the pattern and the reader agree on all of it.
        """
        scanner = self.scanner
        line = _AS_XLA_PRINTS.match(scanner.text, scanner.position)
        operands = _look_up(body, line["operands"]) if line and line["operands"] else ()
        if line is None or operands is None:
            return self.instruction(body, name, start)
        operand_type = operands[0].shape.element_type if operands else None  # a compare's kind depends on it
        key = line.group("shape", "leaf", "opcode", "before", "after"), operand_type
        metadata = self.metadata.of_text(line["metadata"]) if line["metadata"] else NO_METADATA
        if model := self.models.get(key):
            new = Instruction(model.op, operands, model.shape, name, metadata, self.source.line(start), model.extras)
            body.instructions.append(new)
            scanner.position = line.end()
            return new
        new = self.instruction(body, name, start)
        is_whole_line = scanner.skip_space() == Cursor(scanner.text, line.end()).skip_space()
        has_own_callees = any(self.computations.get(each.name) is not each for each in new.callees)
        if (
            is_whole_line
            and new.operands == operands
            and new.metadata is metadata
            and not (new.after or has_own_callees)
        ):
            self.models[key] = new
        return new

    def instruction(self, body: _Body, name: str, start: int) -> Instruction:
        """What follows the `=`. One that is written as an operand has no name, and no attributes."""
        scanner = self.scanner
        line = self.source.line(start)
        shape = None if scanner.peek(_OPCODE) else scanner.shape()
        found = scanner.require(_OPCODE, "an opcode and '('")
        opcode, implied = history.OPCODES.get(found[1]) or (found[1], {})
        fields = dict(implied)
        operands: tuple[Instruction, ...] = ()
        if opcode in ("parameter", "constant"):
            if shape is None:
                raise scanner.error(f"a {opcode} needs a shape", found.start())
            if opcode == "parameter":
                fields["number"] = scanner.integer()
            else:
                fields["literal"] = read_literal(scanner, shape)
            scanner.expect(")")
        else:
            operands = self.operands(body)

        opcode, stage = split_stage(opcode)
        if split_stage(opcode)[1] or (stage and opcode in ("parameter", "constant")):
            raise scanner.error(f"{opcode[:80]} cannot be asynchronous", found.start())
        attributes = self.attributes(body, opcode, fields) if name else _Attributes()
        history.complete(opcode, fields, operands, shape)
        op = ops.Unknown(f"async-{stage}") if stage in ("update", "done") else self.op(opcode, fields, found.start())
        shape = shape or self.inferred_shape(op, operands, found.start())
        extras = tuple(attributes.extras)
        if stage:
            short = Instruction(op, operands, shape, name, line=line, extras=extras)
            op, extras = ops.Unknown(f"async-{stage}"), self.async_extras(stage, short, start)
        instruction = Instruction(op, operands, shape, name, attributes.metadata, line, extras, attributes.after)
        body.instructions.append(instruction)
        return instruction

    def op(self, opcode: str, fields: dict[str, Any], position: int) -> Op:
        if opcode in OPS:
            for each in attributes_of(OPS[opcode]).values():
                if each.default is REQUIRED and each.field not in fields:
                    if not self.scanner.peek(_DEFINITION) and not self.scanner.ahead("}"):
                        self.scanner.take(",")
                        raise self.scanner.expected(f"the attribute {each.key}")
                    raise self.scanner.error(f"{opcode} needs the attribute {each.key}", position)
        elif opcode not in PLANNED_ONLY and opcode not in self.warned:
            self.warned.add(opcode)
            place = self.source.place(position)
            warnings.warn(f"{place}: the opcode {opcode[:80]} is unknown; it can be planned, but not run", stacklevel=2)
        return make_op(opcode, fields)

    def inferred_shape(self, op: Op, operands: tuple[Instruction, ...], position: int) -> Shape:
        """Hand-written HLO may leave out a shape that the operands settle."""
        if isinstance(op, _NEED_A_SHAPE):
            raise self.scanner.error(f"{op.opcode} needs a shape", position)
        shapes = [each.shape for each in operands]
        try:
            shape = infer(op, shapes, shapes[0] if shapes else Shape.tuple([]))
            shape.check()
        except VerifyError as error:
            raise self.scanner.error(str(error), position) from None
        # Tuples of tuples could double in size with every line.
        if len(str(shape)) > _MAX_INFERRED_LENGTH or any(len(path) >= MAX_TUPLE_DEPTH for path, _ in shape.leaves()):
            raise self.scanner.error("this shape is too large or nests too deeply to be left out", position)
        return shape

    def async_extras(self, stage: str, short: Instruction, position: int) -> tuple[Extra, ...]:
        """`foo-start` is short for an `async-start` that calls a computation with a `foo` in it."""
        outer = tuple(each for each in short.extras if each.key in _OF_THE_ASYNC)
        if stage == "start":
            if len(short.shape.elements) < 2:
                raise self.scanner.error("an asynchronous start must give a tuple of operands and result", position)
            parameters = tuple(
                Instruction(ops.Parameter(number), (), each.shape, f"async_param.{number}", line=short.line)
                for number, each in enumerate(short.operands)
            )
            inner = tuple(each for each in short.extras if each.key not in _OF_THE_ASYNC)
            root = Instruction(short.op, parameters, short.shape.elements[1], line=short.line, extras=inner)
            outer = (Extra("calls", "", (Computation("async_wrapped", (*parameters, root), root),)), *outer)
        return outer

    def operands(self, body: _Body) -> tuple[Instruction, ...]:
        scanner = self.scanner
        if (plain := _PLAIN_OPERANDS.match(scanner.text, scanner.position)) and (found := _look_up(body, plain[1])):
            scanner.position = plain.end()
            return found
        return scanner.items(lambda: self.operand(body), "", ")")

    def operand(self, body: _Body) -> Instruction:
        scanner = self.scanner
        start = scanner.skip_space()
        shape = scanner.shape() if scanner.peek(_SHAPE_AHEAD) else None
        if scanner.peek(_OPCODE):
            scanner.position = start
            self.descend()
            operand = self.instruction(body, "", start)
            self.depth -= 1
            return operand
        start = scanner.skip_space()
        operand = self.reference(body.by_name)
        if shape is not None and not shape.compatible(operand.shape):
            raise scanner.error(f"%{operand.name} has the shape {operand.shape}, not {shape}", start)
        return operand

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_IN_PLACE_DEPTH:
            raise self.scanner.error(f"operands and computations in place may nest at most {MAX_IN_PLACE_DEPTH} deep")

    def attributes(self, body: _Body, opcode: str, fields: dict[str, Any]) -> _Attributes:
        """Read them all, and put those of the op into `fields`."""
        scanner, found = self.scanner, _Attributes()
        own = attributes_of(OPS.get(opcode, ops.Unknown))
        seen: set[str] = set()
        branches: dict[str, Computation] = {}
        while key_match := scanner.key():
            key = history.KEYS.get((opcode, key_match[1]), key_match[1])
            if key in seen:
                raise scanner.error(f"the attribute {key} is given twice", key_match.start(1))
            seen.add(key)
            if key == "metadata":
                found.metadata = self.metadata.read()
            elif attribute := own.get(key):
                if attribute.codec is CALLEE:
                    fields[attribute.field] = self.callee()
                elif attribute.codec is CALLEES:
                    fields[attribute.field] = scanner.items(self.callee)
                else:
                    fields[attribute.field] = attribute.codec.read(scanner)
            elif key == "control-predecessors":
                found.after = scanner.items(lambda: self.operand(body))
            elif key in _BRANCH_KEYS and opcode == "conditional":
                branches[key] = self.callee()
            else:
                found.extras.append(self.extra(opcode, key))
        if len(branches) == 2:
            fields["branches"] = tuple(branches[key] for key in _BRANCH_KEYS)
        return found

    def extra(self, opcode: str, key: str) -> Extra:
        scanner = self.scanner
        if key in CALLEE_KEYS:
            if key.endswith("_computations"):
                return Extra(key, "{}", scanner.items(self.callee))
            return Extra(key, "", (self.callee(),))
        if key in ("replica_groups", "literal") and key in carried_attributes(opcode):
            codec = carried_attributes(opcode)[key].codec  # These values have spaces outside their brackets.
            return Extra(key, codec.spell(codec.read(scanner)))
        return Extra(key, scanner.value())

    def callee(self) -> Computation:
        scanner = self.scanner
        if scanner.ahead("{"):
            self.descend()
            computation = Computation("anonymous", *self.body())
            self.depth -= 1
            return computation
        return self.reference(self.computations, "the computation ")

    def reference(self, defined: dict[str, Named], what: str = "") -> Named:
        """What the next name stands for."""
        scanner = self.scanner
        start, name = scanner.skip_space(), scanner.name()
        if name not in defined:
            cut = "" if scanner.skip_space() < len(scanner.text) else ", and the text ends here"
            raise scanner.error(f"{what}%{name} is not defined before this use{cut}", start)
        return defined[name]


def _look_up(body: _Body, names: str) -> tuple[Instruction, ...] | None:
    """The instructions in a plain list of operands. If one is missing, the slow way must find the spot."""
    if "/" in names:
        names = _INDEX_COMMENT.sub("", names)
    try:
        return tuple([body.by_name[name] for name in names.replace("%", "").split(", ")])
    except KeyError:
        return None
