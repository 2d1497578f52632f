"""Reading an `HloModuleProto`, alone or inside one of the messages that XLA dumps."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from pyxla.errors import ParseError, VerifyError
from pyxla.formats.hlo import history, interface
from pyxla.formats.hlo.attributes import (
    CALLEES,
    DICTIONARY,
    OF_COMPUTATIONS,
    PLANNED_ONLY,
    attributes_of,
    callee_attributes,
    carried_by_field,
    make_op,
    split_stage,
)
from pyxla.formats.hlo.literal_proto import load_literal, load_shape
from pyxla.formats.hlo.scanner import NAME, Scanner
from pyxla.formats.hlo.schema import ENUMS, SCHEMA, TEXT_SCHEMA
from pyxla.ir import Alias, Computation, Extra, Instruction, Metadata, Module, Op, ops
from pyxla.ir.instruction import NO_METADATA, callees_first
from pyxla.ir.op import OPS

STOWED = "pyxla.attribute."
"""An attribute that the protobuf has no field for is kept as a frontend attribute, with this before its key."""

_OPCODE = re.compile(r"[A-Za-z][\w\-]*", re.ASCII)
_TEXT_FORM = re.compile(r"(?m)^\s*computations:? \{\s+name:")
_TEXT_WRAPPER = re.compile(r"(?m)^\s*hlo_modules?:? \{")
_is_installed = functools.lru_cache(re.compile(r"(site|dist)-packages|lib/python\d").search)
_DEEPEST_STACK = 64  # frames
_GROUP_FIELDS = {"collective_device_list", "iota_collective_device_list", "mesh_axes_replica_group_list"}
_LOCAL_ID = 0xFFFFFFFF  # The upper half of an instruction's id repeats the computation's; references may leave it out.
_LARGE = 64  # bytes of a constant, above which it is not worth a look in the cache
# Fields that XLA has retired, or that hold only statistics, origins and hints for its own backends.
_IGNORED_FIELDS = {4, 5, 6, 10, 12, 41, 42, 44, 45, 46, 53, 54, 55, 64, 73, 75, 78, 82, 83, 84, 88, 96, 97}


def find_module(data: bytes, wrappers: int = 2) -> Any | None:
    """The decoded `HloModuleProto` in `data`, if any. One message often decodes as another, so structure decides."""
    try:
        module = SCHEMA.parse("HloModuleProto", data)
        if any(each.instructions and _OPCODE.fullmatch(each.instructions[0].opcode) for each in module.computations):
            return module
    except ParseError:
        pass
    if not wrappers:
        return None
    try:
        wrapper = SCHEMA.parse("Wrapper", data)
        inside = [wrapper.first, *wrapper.second[:1]]
    except ParseError:
        inside = []
    # A snapshot with large arguments is a message with its length before it, and then their bytes.
    if varint := re.match(rb"[\x80-\xff]{0,4}[\x00-\x7f]", data):
        length = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(varint[0]))
        inside.append(data[varint.end() : varint.end() + length])
    return next((found for each in inside if (found := find_module(each, wrappers - 1)) is not None), None)


def find_module_in_text(text: str) -> Any | None:
    """`find_module` for protobuf's text format."""
    if not _TEXT_FORM.search(text):
        return None
    if not _TEXT_WRAPPER.search(text):
        return find_module(TEXT_SCHEMA.parse_text("HloModuleProto", text).SerializeToString())
    wrapper = TEXT_SCHEMA.parse_text("Wrapper", text)
    return find_module((wrapper.hlo if wrapper.HasField("hlo") else wrapper).SerializeToString())


def read_module(message: Any, file: str = "") -> Module:
    """The module in a decoded `HloModuleProto`, not yet verified. The message is used up."""
    try:
        return _Reader(message).module(file)
    except (ParseError, VerifyError) as error:
        raise ParseError(f"{file}: {error}" if file else str(error)) from None


class _Reader:
    def __init__(self, message: Any) -> None:
        self.message = message
        self.computations: dict[int, Computation] = {}
        self.known_ops: dict[bytes, tuple[Op, tuple[Extra, ...]]] = {}
        self.known_metadata: dict[bytes, Metadata] = {b"": NO_METADATA}
        self.sources: dict[int, tuple[str, int, str]] = {}

    def module(self, file: str) -> Module:
        message = self.message
        for each in message.computations:
            if each.id in self.computations:
                raise ParseError(f"two computations have the id {each.id}")
            self.computations[each.id] = self.computation(each)
        entry = self.computations.get(message.entry_computation_id)
        if entry is None:
            raise ParseError(f"no computation has the entry's id, {message.entry_computation_id}")
        shapes, signature = message.host_program_shape, None
        if shapes.result:
            signature = interface.Signature(tuple(map(load_shape, shapes.parameters)), load_shape(shapes.result))
        attributes, stowed = _unstow(dict(message.frontend_attributes.map))
        used = set(callees_first([entry]))
        module = Module(
            message.name,
            entry,
            aliases=tuple(self.aliases()),
            is_scheduled=message.HasField("schedule"),
            file=file,
            extras=(*interface.signature_extras(signature, entry), *stowed),
            unused=tuple(each for each in self.computations.values() if each not in used),
        )
        return interface.with_frontend_attributes(module, attributes)

    def aliases(self) -> Iterator[Alias]:
        for each in self.message.input_output_alias.entries:
            must = each.kind == ENUMS["AliasKind"]["MUST_ALIAS"]
            yield Alias(each.parameter_number, tuple(each.parameter_shape_index), tuple(each.output_shape_index), must)
        for each in self.message.buffer_donor.entries:
            yield Alias(each.parameter_number, tuple(each.parameter_shape_index))

    def computation(self, message: Any) -> Computation:
        by_id: dict[int, Instruction] = {}
        for each in self.in_order(message):
            name, number = each.name, each.id
            try:
                if number & _LOCAL_ID in by_id:
                    raise ParseError(f"another instruction already has the id {number}")
                by_id[number & _LOCAL_ID] = self.instruction(each, name, by_id)
            except (ParseError, VerifyError) as error:
                raise ParseError(f"in %{message.name[:200]}, %{name[:200]}: {error}") from None
        root = by_id.get(message.root_id & _LOCAL_ID)
        if root is None:
            raise ParseError(f"in %{message.name[:200]}: no instruction has the root's id, {message.root_id}")
        values = ((attribute, attribute.load(message)) for attribute in OF_COMPUTATIONS.values())
        extras = tuple(Extra(a.key, a.codec.spell(value)) for a, value in values if value not in ("", a.default))
        return Computation(message.name, tuple(by_id.values()), root, extras)

    def in_order(self, computation: Any) -> Any:
        """The computation's instructions, as scheduled if they are."""
        sequences = self.message.schedule.sequences
        if computation.id not in sequences:
            return computation.instructions[:]
        turns = {number & _LOCAL_ID: turn for turn, number in enumerate(sequences[computation.id].instruction_ids)}
        return sorted(computation.instructions, key=lambda each: turns.get(each.id & _LOCAL_ID, len(turns)))

    def instruction(self, message: Any, name: str, by_id: dict[int, Instruction]) -> Instruction:
        try:
            # A slice of a repeated field is a list, which is much faster to go through.
            operands = tuple([by_id[each & _LOCAL_ID] for each in message.operand_ids[:]])
            earlier = message.control_predecessor_ids
            after = tuple([by_id[each & _LOCAL_ID] for each in earlier[:]]) if earlier else ()
        except KeyError as error:
            raise ParseError(f"the instruction with id {error} is not defined before this use") from None
        shape = load_shape(message.shape)
        metadata = self.known_metadata.get(data := message.metadata) or self.metadata(data)
        if message.opcode == "constant" and shape.byte_size > _LARGE:
            op, extras = self.op(message)
        else:
            # Without its own particulars, an instruction is one of a few that the module repeats.
            for field in "name", "id", "operand_ids", "control_predecessor_ids", "shape", "metadata":
                message.ClearField(field)
            key = message.SerializeToString()
            op, extras = self.known_ops.get(key) or self.known_ops.setdefault(key, self.op(message))
        if type(op) is ops.Compare and op.kind:
            op = ops.Compare(op.direction, history.compare_kind(op.kind, operands))
        return Instruction(op, operands, shape, name, metadata, 0, extras, after)

    def metadata(self, data: bytes) -> Metadata:
        message = SCHEMA.parse("OpMetadata", data)
        file, line, caller = message.source_file, message.source_line, ""
        if not file and (frame := message.stack_frame_id):
            file, line, caller = self.source(frame)
        self.known_metadata[data] = Metadata(message.op_type, message.op_name, file, line, None, caller)
        return self.known_metadata[data]

    def source(self, frame: int, depth: int = 0) -> tuple[str, int, str]:
        """The file and line of a stack frame; and if that is a library's, the nearest caller that is not."""
        if frame not in self.sources:
            self.sources[frame], index = ("", 0, ""), self.message.stack_frame_index
            with contextlib.suppress(IndexError):
                found = index.stack_frames[frame - 1]
                location = index.file_locations[found.file_location_id - 1]
                file, caller = index.file_names[location.file_name_id - 1], ""
                if _is_installed(file) and found.parent_frame_id and depth < _DEEPEST_STACK:
                    outer, line, caller = self.source(found.parent_frame_id, depth + 1)
                    caller = f"{outer}:{line}" if outer and not _is_installed(outer) else caller
                self.sources[frame] = file, location.line, caller
        return self.sources[frame]

    def op(self, message: Any) -> tuple[Op, tuple[Extra, ...]]:
        opcode, implied = history.OPCODES.get(message.opcode) or (message.opcode, {})
        if not _OPCODE.fullmatch(opcode) or split_stage(opcode)[1]:
            raise ParseError(f"{opcode[:80]!r} is not an opcode")
        if opcode not in OPS and opcode not in PLANNED_ONLY:
            warnings.warn(f"the opcode {opcode[:80]} is unknown; it can be planned, but not run", stacklevel=2)
        self.normalize(opcode, message)
        try:
            callees = [self.computations[each] for each in message.called_computation_ids[:]]
        except KeyError as error:
            raise ParseError(f"the computation with id {error} is not defined before this use") from None
        kind, fields = OPS.get(opcode, ops.Unknown), dict[str, Any]()
        for attribute in callee_attributes(kind):
            if attribute.codec is CALLEES:
                fields[attribute.field], callees = tuple(callees), []
            elif callees:
                fields[attribute.field] = callees.pop(0)
            else:
                raise ParseError(f"{opcode} needs a computation for {attribute.key}")
        for attribute in attributes_of(kind).values():
            if attribute.field not in fields:
                fields[attribute.field] = attribute.load(message)
        if opcode == "parameter":
            fields["number"] = message.parameter_number
        elif opcode == "constant":
            fields["literal"] = load_literal(message.literal) if message.HasField("literal") else None
            message.ClearField("literal")
        return make_op(opcode, fields | implied), (*_callee_extras(opcode, callees), *_extras(opcode, message))

    def normalize(self, opcode: str, message: Any) -> None:
        """Put what XLA's versions store in different ways into one, and drop what its text would not show."""
        if message.HasField("backend_config_payload"):
            payload, payloads = message.backend_config_payload, self.message.payloads
            if payload.HasField("id") and not 0 <= payload.id < len(payloads):
                raise ParseError(f"the module has no payload {payload.id}")
            message.backend_config = payloads[payload.id] if payload.HasField("id") else payload.value
        if message.HasField("precision_config") and not any(message.precision_config.operand_precision):
            message.precision_config.ClearField("operand_precision")
        if opcode in ("convolution", "custom-call"):
            message.feature_group_count = message.feature_group_count or 1
            message.batch_group_count = message.batch_group_count or 1
        if opcode == "custom-call":
            message.constrain_layout = False  # In text, operand_layout_constraints says so.
        elif opcode == "fusion":
            message.fusion_kind = message.fusion_kind or "kLoop"
        elif opcode == "reshape":
            message.ClearField("dimensions")
        elif opcode == "triangular-solve":
            options = message.triangular_solve_options
            options.transpose_a = options.transpose_a or ENUMS["Transpose"]["NO_TRANSPOSE"]
        elif opcode == "compare":
            message.comparison_type = message.comparison_order or message.comparison_type


def _callee_extras(opcode: str, callees: list[Computation]) -> Iterator[Extra]:
    if len(callees) > 1:
        yield Extra("called_computations", "{}", tuple(callees))
    elif callees and opcode not in ("async-update", "async-done"):
        yield Extra("calls" if opcode == "async-start" else "to_apply", "", tuple(callees))


def _extras(opcode: str, message: Any) -> Iterator[Extra]:
    names = (field.name for field, _ in message.ListFields())
    present = dict.fromkeys("replica_groups" if name in _GROUP_FIELDS else name for name in names)
    carried = carried_by_field(opcode)
    for attribute in [each for name in present if name in carried for each in carried[name]]:
        if (value := attribute.load(message)) != attribute.default:
            if attribute.codec is DICTIONARY:
                value, stowed = _unstow(value)
                yield from stowed
                if not value:
                    continue
            yield Extra(attribute.key, attribute.codec.spell(value))
    # A field from a newer XLA may change the result, so it must stay in sight of the compiler.
    unknown: Any = UnknownFieldSet(message)
    if unknown:
        for number in sorted({each.field_number for each in unknown if each.data} - _IGNORED_FIELDS):
            yield Extra(f"protobuf_field_{number}", "unknown")


def _unstow(attributes: dict[str, str]) -> tuple[dict[str, str], list[Extra]]:
    """The true frontend attributes, and the extras that were kept among them."""
    extras = []
    for key in sorted(attributes):
        if key.startswith(STOWED) and re.fullmatch(NAME, name := key.removeprefix(STOWED)):
            extras.append(Extra(name, Scanner(attributes.pop(key)).value()))
    return attributes, extras
