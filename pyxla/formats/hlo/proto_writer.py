"""Writing an `HloModuleProto`."""

from __future__ import annotations

from typing import Any

from google.protobuf.message import EncodeError

from pyxla.errors import ParseError, UnsupportedError
from pyxla.formats.hlo import interface
from pyxla.formats.hlo.attributes import (
    CALLEE,
    CALLEES,
    DICTIONARY,
    OF_COMPUTATIONS,
    attributes_of,
    callee_attributes,
    carried_attributes,
)
from pyxla.formats.hlo.literal_proto import store_literal, store_shape
from pyxla.formats.hlo.names import module_name, unique_names
from pyxla.formats.hlo.proto_reader import STOWED
from pyxla.formats.hlo.scanner import Scanner, readable
from pyxla.formats.hlo.schema import ENUMS, SCHEMA
from pyxla.ir import Computation, Extra, Instruction, Module, ops
from pyxla.ir.instruction import callees_first
from pyxla.ir.ops.control import HOST_CALLBACK

_MAX_BYTES = 2**31 - 1


def to_proto(module: Module) -> bytes:
    """The module as a serialized `HloModuleProto`, which reads back as the same program."""
    try:
        data = bytes(_Writer(module).write().SerializeToString(deterministic=True))
    except EncodeError:
        data = b""
    if not 0 < len(data) <= _MAX_BYTES:
        raise UnsupportedError(f"{module.name} is too large for a protobuf, which holds 2 GiB; save it as text")
    return data


class _Writer:
    def __init__(self, module: Module) -> None:
        self.module = module
        computations = callees_first([*module.unused, module.entry])
        instructions = [each for computation in computations for each in computation.instructions]
        self.computation_names = unique_names(computations)
        self.computation_ids = {each: number for number, each in enumerate(computations, 1)}
        self.fused = {each.op.function for each in instructions if isinstance(each.op, ops.Fusion)}
        # XLA wants names and ids unique in the whole module, and computations may share an `Instruction`.
        self.names = iter(unique_names(each.with_operands(()) for each in instructions).values())
        self.last_id = 0

    def write(self) -> Any:
        module = self.module
        message = SCHEMA["HloModuleProto"](
            name=module_name(module.name),
            entry_computation_name=self.computation_names[module.entry],
            entry_computation_id=self.computation_ids[module.entry],
        )
        for computation, number in self.computation_ids.items():
            ids = self.computation(computation, message.computations.add(id=number))
            if module.is_scheduled and computation not in self.fused:
                message.schedule.sequences[number].instruction_ids.extend(ids)
        _store_signature(interface.signature_of(module), message.host_program_shape)
        for alias in module.aliases:
            entries = (message.buffer_donor if alias.output is None else message.input_output_alias).entries
            entry = entries.add(parameter_number=alias.parameter, parameter_shape_index=alias.path)
            if alias.output is not None:
                entry.output_shape_index.extend(alias.output)
                entry.kind = ENUMS["AliasKind"]["MUST_ALIAS" if alias.must else "MAY_ALIAS"]
        DICTIONARY.store(message, "frontend_attributes", interface.frontend_attributes(module))
        for extra in interface.other_extras(module):
            _stow(extra, message)
        return message

    def computation(self, computation: Computation, message: Any) -> list[int]:
        """Fill in `message`, and give the ids of the instructions."""
        ids = {each: number for number, each in enumerate(computation.instructions, self.last_id + 1)}
        self.last_id += len(ids)
        message.name, message.root_id = self.computation_names[computation], ids[computation.root]
        message.is_fusion_computation = computation in self.fused
        for extra in computation.extras:
            if extra.key not in OF_COMPUTATIONS:
                raise UnsupportedError(f"a protobuf cannot keep the attribute {extra.key} of %{computation.name}")
            attribute = OF_COMPUTATIONS[extra.key]
            attribute.store(message, attribute.codec.read(Scanner(extra.text)))
        _store_signature(interface.own_signature(computation), message.program_shape)
        for instruction, number in ids.items():
            written = message.instructions.add(
                name=next(self.names),
                id=number,
                opcode=instruction.opcode,
                shape=store_shape(instruction.shape),
                operand_ids=[ids[each] for each in instruction.operands],
                control_predecessor_ids=[ids[each] for each in instruction.after],
            )
            try:
                self.instruction(instruction, written)
            except (ValueError, KeyError) as error:
                raise UnsupportedError(f"{instruction.place}: an attribute does not fit a protobuf: {error}") from None
        return list(ids.values())

    def instruction(self, instruction: Instruction, message: Any) -> None:
        op, metadata = instruction.op, instruction.metadata
        message.metadata = SCHEMA["OpMetadata"](
            op_type=readable(metadata.op_type),
            op_name=readable(metadata.op_name),
            source_file=readable(metadata.source_file),
            source_line=metadata.source_line,
        ).SerializeToString()
        match op:
            case ops.Parameter(number):
                message.parameter_number = number
            case ops.Constant(literal) if literal is not None:
                store_literal(literal, message.literal, instruction.shape)
            case ops.TopK():
                message.is_stable = True
            case ops.CustomCall(target) if target == HOST_CALLBACK and self.module.callbacks:
                raise UnsupportedError(f"{instruction.place}: a host callback is a Python function; it cannot be saved")
            case ops.CustomCall():
                message.custom_call_api_version = ENUMS["CustomCallApiVersion"]["API_VERSION_ORIGINAL"]
        callees: list[Computation] = []
        for attribute in callee_attributes(type(op)):
            value = getattr(op, attribute.field)
            callees += [value] if attribute.codec is CALLEE else value
        for attribute in attributes_of(type(op)).values():
            if attribute.codec not in (CALLEE, CALLEES):
                attribute.store(message, getattr(op, attribute.field))
        for extra in instruction.extras:
            callees += extra.callees
            if not extra.callees:
                _store_extra(instruction.opcode, extra, message)
        message.called_computation_ids.extend(self.computation_ids[each] for each in callees)


def _store_signature(signature: interface.Signature, message: Any) -> None:
    parameters, result = signature
    message.parameters.extend(map(store_shape, parameters))
    message.parameter_names.extend(f"p{number}" for number in range(len(parameters)))
    message.result = store_shape(result)


def _store_extra(opcode: str, extra: Extra, message: Any) -> None:
    if attribute := carried_attributes(opcode).get(extra.key):
        try:
            return attribute.store(message, attribute.codec.read(Scanner(extra.text)))
        except ParseError:
            pass  # It has a spelling that is newer than the codec.
    _stow(extra, message)


def _stow(extra: Extra, message: Any) -> None:
    DICTIONARY.store(message, "frontend_attributes", {STOWED + extra.key: extra.text})
