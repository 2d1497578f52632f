"""Reading HLO text."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from pyxla.errors import ParseError, VerifyError
from pyxla.formats.hlo import history, interface
from pyxla.formats.hlo.attributes import (
    BOOLEAN,
    CALLEE,
    CALLEE_KEYS,
    CALLEES,
    DICTIONARY,
    PLANNED_ONLY,
    REQUIRED,
    attributes_of,
    carried_attributes,
    make_op,
    split_stage,
)
from pyxla.formats.hlo.literal_text import read_literal
from pyxla.formats.hlo.scanner import NAME, STRING, Scanner, readable, unquote
from pyxla.ir import Alias, Computation, Extra, Instruction, Metadata, Module, Op, Shape, ops
from pyxla.ir.cursor import COMMENT, SPACE
from pyxla.ir.instruction import NO_METADATA, callees_first
from pyxla.ir.limits import MAX_TUPLE_DEPTH
from pyxla.ir.op import OPS
from pyxla.ir.verifier import infer

_HEADER = r"HloModule[ \t]+(?=[^\s,])"
_SOME_SHAPE = r"[a-z][a-z0-9]*+\[|b?\("
_FIRST_PARAMETER = rf"\({SPACE}(?:\){SPACE}->|%?{NAME}\s*+(?::|{_SOME_SHAPE}))"
_FIRST_DEFINITION = rf"\{{{SPACE}(?:ROOT\s++)?%?{NAME}{SPACE}="
_COMPUTATION = rf"(?:ENTRY\s++)?%?{NAME}:?{SPACE}(?:{_FIRST_PARAMETER}|{_FIRST_DEFINITION})"
_WHOLE_HEADER = rf"(?<![^\s\]>`]){_HEADER}%?[\w.\-]++:?[ \t]*+(?:[,\r\n`/]|ENTRY|\Z)"
_FIRST_HEADER = re.compile(rf'(?P<start>{_WHOLE_HEADER})|(?<!\S)(?:{COMMENT})|"[^"\n]*+"')
_FIRST_COMPUTATION = re.compile(rf"(?m)^[ \t]*+(?P<start>ENTRY\s|{_COMPUTATION})|(?<!\S)(?:{COMMENT})")
_SOME_INSTRUCTION = re.compile(r"=\s*+[(\s]*+[a-z][a-z0-9]*+\[")

_MODULE = re.compile(rf"HloModule\b{SPACE}%?((?:[^\s,:/]|/(?![/*]))++):?")
_COMPUTATION_AHEAD = re.compile(rf"ENTRY\b|{_COMPUTATION}")
_ENTRY = re.compile(r"ENTRY\s")
_TABLE = re.compile(r"(FileNames|FunctionNames|FileLocations|StackFrames)(?=\s)(?!\s*[({])")
_ROW = re.compile(r"[0-9]{1,18}(?=\s+[\"{])")
_DEFINITION = re.compile(rf"(ROOT\s++(?!=))?%?({NAME}){SPACE}=")
_OPCODE = re.compile(rf"(?!b\()([A-Za-z][\w\-]*+){SPACE}\(")
_INDEX_COMMENT = re.compile(r"/\*index=[0-9]++\*/")
_OPERAND_NAMES = rf"%?{NAME}(?:, (?:{_INDEX_COMMENT.pattern})?%?{NAME})*+"
_PLAIN_OPERANDS = re.compile(rf"({_OPERAND_NAMES})\)")
_SHAPE_AHEAD = re.compile(_SOME_SHAPE)
_KEY = re.compile(rf",{SPACE}({NAME})\s*+=")
_FIELD = re.compile(rf"({NAME})\s*+=")
_PLAIN_METADATA = re.compile(rf"\{{(?: ?\w++=(?:{STRING}|[0-9]{{1,9}}+))*+\}}")
_AS_XLA_PRINTS = re.compile(
    rf" (?P<shape>(?:\S|(?<=,) )++) "
    rf"(?:(?P<leaf>(?:parameter|constant)\([^()\n]{{1,100}}+)|(?P<opcode>[\w\-]++)\((?P<operands>{_OPERAND_NAMES}))\)"
    rf"(?P<before>(?:[^,\n]++|,(?! metadata=))*+)(?:, metadata=(?P<metadata>{_PLAIN_METADATA.pattern}))?"
    rf"(?P<after>[^\n]*+)(?=\n(?!\s*+[,/]))"
)
_METADATA_FIELD = re.compile(rf"(\w++)=({STRING}|[0-9]++)")
_OF_THE_ASYNC = frozenset({"async_execution_thread", "sharding", "frontend_attributes", "backend_config", "origin"})
_OF_THE_ASYNC |= {"output_to_operand_aliasing"}
_BRANCH_KEYS = ("true_computation", "false_computation")
_MAX_INLINE_DEPTH = 50
_MAX_INFERRED_LENGTH = 100_000


def find_module(text: str) -> int | None:
    """Where a module starts in text that may have a log, prose or a prompt above it."""
    if _MODULE.match(text, start := Scanner(text).skip_space()):
        return start
    for pattern in _FIRST_HEADER, _FIRST_COMPUTATION:
        for found in pattern.finditer(text):
            if found["start"] and (pattern is _FIRST_HEADER or _SOME_INSTRUCTION.search(text, found.start())):
                return found.start("start")
            if found["start"]:
                return None
    return None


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
    """All that follows an instruction's operands."""

    fields: dict[str, Any]
    extras: list[Extra] = field(default_factory=list)
    metadata: Metadata = NO_METADATA
    after: tuple[Instruction, ...] = ()


class _Reader:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.computations: dict[str, Computation] = {}
        self.tables: dict[str, dict[int, Any]] = {"FileNames": {}, "FileLocations": {}, "StackFrames": {}}
        self.known_metadata: dict[str, Metadata] = {}
        self.models: dict[tuple[object, ...], Instruction] = {}
        self.warned: set[str] = set()
        self.depth = 0

    def module(self) -> Module:
        scanner = self.scanner
        start = scanner.skip_space()
        header = scanner.match(_MODULE)
        settings, extras = self.header()
        entry = None
        while True:
            if table := scanner.match(_TABLE):
                self.table(self.tables.setdefault(table[1], {}))
            elif scanner.peek(_COMPUTATION_AHEAD) or (entry is None and self.more_instructions_follow()):
                is_entry = scanner.match(_ENTRY)
                if is_entry and entry:
                    raise scanner.error(f"%{entry.name} is already the ENTRY computation", is_entry.start())
                computation = self.computation()
                entry = computation if is_entry else entry
            else:
                break
        signature = settings.get(interface.SIGNATURE_KEY)
        if entry is None:
            entry = next(reversed(self.computations.values()), None)
            if entry is None or (signature and not interface.fits(signature, entry)):
                raise scanner.expected("the ENTRY computation")
        self.warn_of_another_module()
        used = set(callees_first([entry]))
        module = Module(
            header[1] if header else entry.name,
            entry,
            aliases=settings.get("input_output_alias", ()) + settings.get("buffer_donor", ()),
            is_scheduled=settings.get("is_scheduled", False),
            file=scanner.file,
            extras=(*interface.signature_extras(signature, entry), *extras),
            unused=tuple(each for each in self.computations.values() if each not in used),
        )
        try:
            return interface.with_frontend_attributes(module, settings.get("frontend_attributes", {}))
        except ParseError as error:
            raise scanner.error(str(error), start) from None

    def more_instructions_follow(self) -> bool:
        """Whether the rest is damaged HLO, and not just prose or a log below the module."""
        scanner = self.scanner
        rest = re.sub(COMMENT, "", scanner.text[scanner.position :]).partition("HloModule")[0]
        return bool(_SOME_INSTRUCTION.search(rest) or re.search(r"\bENTRY\b", rest))

    def warn_of_another_module(self) -> None:
        scanner = self.scanner
        for found in _FIRST_HEADER.finditer(scanner.text, scanner.position):
            if found["start"]:
                warnings.warn(f"{scanner.place(found.start())}: only the module above this one is read", stacklevel=2)
                return

    def header(self) -> tuple[dict[str, Any], list[Extra]]:
        scanner = self.scanner
        readers = {
            "is_scheduled": BOOLEAN.read,
            "input_output_alias": lambda _: scanner.items(self.alias),
            "buffer_donor": lambda _: scanner.items(self.donation),
            "frontend_attributes": DICTIONARY.read,
            interface.SIGNATURE_KEY: interface.read_signature,
        }
        settings, extras = {}, []
        while found := scanner.match(_KEY):
            if found[1] in readers:
                settings[found[1]] = readers[found[1]](scanner)
            else:
                extras.append(Extra(found[1], scanner.value()))
        return settings, extras

    def alias(self) -> Alias:
        """`{0}: (1, {}, may-alias)`"""
        output = self.scanner.integers()
        self.scanner.expect(":")
        return self.donation(output)

    def donation(self, output: tuple[int, ...] | None = None) -> Alias:
        scanner = self.scanner
        if not scanner.take("("):
            return Alias(scanner.integer(), (), output)
        number = scanner.integer()
        scanner.expect(",")
        path = scanner.integers()
        must = scanner.take(",") and scanner.name() == "must-alias"
        scanner.expect(")")
        return Alias(number, path, output, must)

    def table(self, rows: dict[int, Any]) -> None:
        """One of the tables that give stack frames their files and lines."""
        while row := self.scanner.match(_ROW):
            rows[int(row[0])] = self.scanner.string() if self.scanner.ahead('"') else self.record()

    def record(self) -> dict[str, str]:
        """`{key=value key=value}`"""
        scanner, found = self.scanner, {}
        scanner.expect("{")
        while not scanner.take("}"):
            key = scanner.require(_FIELD, "key=value or '}'")[1]
            found[key] = scanner.value()
            scanner.take(",")
        return found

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
        while found := scanner.match(_KEY):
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
            name = found[2]
            if name in body.by_name:
                raise scanner.error(f"%{name} is already defined, on line {body.by_name[name].line}", found.start(2))
            body.by_name[name] = instruction = self.repeated_instruction(body, name, found.start())
            if found[1] and root:
                raise scanner.error(f"%{root.name} is already the ROOT of this computation", found.start())
            root = instruction if found[1] else root
        if scanner.take(","):
            raise scanner.expected("an attribute, as key=value")
        if not body.instructions or not scanner.take("}"):
            raise scanner.expected("an instruction or '}'" if body.instructions else "an instruction")
        return tuple(body.instructions), root or body.instructions[-1]

    def repeated_instruction(self, body: _Body, name: str, start: int) -> Instruction:
        """`instruction`, made quick for the many lines that differ from an earlier one only in names and metadata."""
        scanner = self.scanner
        line = _AS_XLA_PRINTS.match(scanner.text, scanner.position)
        operands = line and (_look_up(body, line["operands"]) if line["operands"] else ())
        if line is None or operands is None:
            return self.instruction(body, name, start)
        key = *line.group("shape", "leaf", "opcode", "before", "after"), operands and operands[0].shape.element_type
        if model := self.models.get(key):
            metadata = self.plain_metadata(line["metadata"]) if line["metadata"] else NO_METADATA
            new = Instruction(model.op, operands, model.shape, name, metadata, scanner.line(start), model.extras)
            body.instructions.append(new)
            scanner.position = line.end()
            return new
        new = self.instruction(body, name, start)
        has_own_callees = any(self.computations.get(each.name) is not each for each in new.callees)
        is_whole_line = scanner.skip_space() == Scanner(scanner.text, position=line.end()).skip_space()
        has_its_metadata = new.metadata is (self.known_metadata.get(line["metadata"]) or NO_METADATA)
        if is_whole_line and has_its_metadata and new.operands == operands and not (new.after or has_own_callees):
            self.models[key] = new
        return new

    def instruction(self, body: _Body, name: str, start: int) -> Instruction:
        """What follows the `=`. One that is written as an operand has no name, and no attributes."""
        scanner = self.scanner
        line = scanner.line(start)
        shape = None if scanner.peek(_OPCODE) else scanner.shape()
        found = scanner.require(_OPCODE, "an opcode and '('")
        opcode, implied = history.OPCODES.get(found[1]) or (found[1], {})
        fields = dict(implied)
        operands: tuple[Instruction, ...] = ()
        if opcode in ("parameter", "constant"):
            if shape is None:
                raise scanner.error(f"a {opcode} needs a shape", found.start())
            fields = (
                {"number": scanner.integer()} if opcode == "parameter" else {"literal": read_literal(scanner, shape)}
            )
            scanner.expect(")")
        else:
            operands = self.operands(body)

        opcode, stage = split_stage(opcode)
        if split_stage(opcode)[1] or (stage and opcode in ("parameter", "constant")):
            raise scanner.error(f"{opcode[:80]} cannot be asynchronous", found.start())
        attributes = self.attributes(body, opcode, fields) if name else _Attributes(fields)
        history.complete(opcode, fields, operands, shape)
        op = ops.Unknown(f"async-{stage}") if stage in ("update", "done") else self.op(opcode, fields, found.start())
        shape = shape or self.inferred_shape(op, operands, found.start())
        extras = tuple(attributes.extras)
        if stage:
            op, extras = self.asynchronous(
                stage, Instruction(op, operands, shape, name, line=line, extras=extras), start
            )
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
            place = self.scanner.place(position)
            warnings.warn(f"{place}: the opcode {opcode[:80]} is unknown; it can be planned, but not run", stacklevel=2)
        return make_op(opcode, fields)

    def inferred_shape(self, op: Op, operands: tuple[Instruction, ...], position: int) -> Shape:
        """Hand-written HLO may leave out a shape that the operands settle."""
        open_ended = ops.Unknown | ops.CustomCall | ops.Collective | ops.Convert | ops.BitcastConvert | ops.Bitcast
        if isinstance(op, open_ended | ops.Reshape | ops.Broadcast | ops.Iota | ops.Rng):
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

    def asynchronous(self, stage: str, short: Instruction, position: int) -> tuple[Op, tuple[Extra, ...]]:
        """Spell out `foo-start` as an `async-start` that calls a computation with a `foo` in it."""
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
        return ops.Unknown(f"async-{stage}"), outer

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
        start, name = scanner.skip_space(), scanner.name()
        if name not in body.by_name:
            cut = "" if scanner.skip_space() < len(scanner.text) else ", and the text ends here"
            raise scanner.error(f"%{name} is not defined before this use{cut}", start)
        operand = body.by_name[name]
        if shape is not None and not shape.compatible(operand.shape):
            raise scanner.error(f"%{name} has the shape {operand.shape}, not {shape}", start)
        return operand

    def descend(self) -> None:
        self.depth += 1
        if self.depth > _MAX_INLINE_DEPTH:
            raise self.scanner.error(f"operands and computations in place may nest at most {_MAX_INLINE_DEPTH} deep")

    def attributes(self, body: _Body, opcode: str, fields: dict[str, Any]) -> _Attributes:
        scanner, found = self.scanner, _Attributes(fields)
        own = attributes_of(OPS.get(opcode, ops.Unknown))
        seen: set[str] = set()
        branches: dict[str, Computation] = {}
        while key_match := scanner.match(_KEY):
            key = history.KEYS.get((opcode, key_match[1]), key_match[1])
            if key in seen:
                raise scanner.error(f"the attribute {key} is given twice", key_match.start(1))
            seen.add(key)
            if key == "metadata":
                found.metadata = self.metadata()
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
        start, name = scanner.skip_space(), scanner.name()
        if name not in self.computations:
            cut = "" if scanner.skip_space() < len(scanner.text) else ", and the text ends here"
            raise scanner.error(f"the computation %{name} is not defined before this use{cut}", start)
        return self.computations[name]

    def metadata(self) -> Metadata:
        plain = self.scanner.match(_PLAIN_METADATA)
        return self.plain_metadata(plain[0]) if plain else self.resolve(self.record())

    def plain_metadata(self, text: str) -> Metadata:
        if text not in self.known_metadata:
            self.known_metadata[text] = self.resolve(dict(_METADATA_FIELD.findall(text)))
        return self.known_metadata[text]

    def resolve(self, record: dict[str, str]) -> Metadata:
        """A frame's number stands for the innermost frame of the user's code. What does not resolve is left out."""
        op_type, op_name, file = (unquote(record.get(key, '""')) for key in ("op_type", "op_name", "source_file"))
        line = _number(record, "source_line")
        if not file:
            frame = self.tables["StackFrames"].get(_number(record, "stack_frame_id"))
            location = self.tables["FileLocations"].get(_number(frame, "file_location_id"))
            if isinstance(name := self.tables["FileNames"].get(_number(location, "file_name_id")), str):
                file, line = name, _number(location, "line")
        return Metadata(readable(op_type), readable(op_name), readable(file), line)


def _look_up(body: _Body, names: str) -> tuple[Instruction, ...] | None:
    """The instructions in a plain list of operands. If one is missing, the slow way must find the spot."""
    if "/" in names:
        names = _INDEX_COMMENT.sub("", names)
    try:
        return tuple([body.by_name[name] for name in names.replace("%", "").split(", ")])
    except KeyError:
        return None


def _number(record: object, key: str) -> int:
    digits = record.get(key, "") if isinstance(record, dict) else ""
    return int(digits) if digits.isdecimal() and len(digits) < 10 else 0
