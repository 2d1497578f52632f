"""Printing HLO text."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from pyxla.formats.hlo import interface
from pyxla.formats.hlo.attributes import CALLEE, CALLEES, DICTIONARY, attributes_of
from pyxla.formats.hlo.literal_text import spell_elided, spell_literal
from pyxla.formats.hlo.names import module_name, unique_names
from pyxla.formats.hlo.scanner import quote
from pyxla.ir import Computation, ElementType, Instruction, Metadata, Module, Op, Shape, ops
from pyxla.ir.instruction import callees_first
from pyxla.ir.op import braces

_ALWAYS_PRINTED = {
    ("broadcast", "dimensions"),
    ("collective-permute", "source_target_pairs"),
    ("triangular-solve", "transpose_a"),
    ("topk", "largest"),
}
_LARGE = 64  # elements


def to_text(module: Module, *, brief: bool = False) -> str:
    """The module as HLO text, which reads back as the same program.

    A `brief` print is for people: it leaves out large constants, the variables' values, and metadata.
    """
    computations = callees_first([*module.unused, module.entry])
    printer = _Printer(unique_names(computations), brief)
    parts = [", ".join(_header(module, brief))]
    parts += (printer.computation(each, is_entry=each is module.entry) for each in computations)
    return "\n\n".join(parts) + "\n"


def _header(module: Module, brief: bool) -> Iterator[str]:
    yield f"HloModule {module_name(module.name)}"
    if module.is_scheduled:
        yield "is_scheduled=true"
    aliases = [
        f"{braces(a.output)}: ({a.parameter}, {braces(a.path)}, {'must' if a.must else 'may'}-alias)"
        for a in module.aliases
        if a.output is not None
    ]
    if aliases:
        yield f"input_output_alias={{ {', '.join(aliases)} }}"
    if donors := [f"({a.parameter}, {braces(a.path)})" for a in module.aliases if a.output is None]:
        yield f"buffer_donor={{ {', '.join(donors)} }}"
    parameters, result = signature = interface.signature_of(module)
    if signature != interface.own_signature(module.entry) or not all(s.is_row_major for s in (*parameters, result)):
        yield f"{interface.SIGNATURE_KEY}={interface.spell_signature(signature)}"
    for extra in module.extras:
        if extra.key not in (interface.SIGNATURE_KEY, "frontend_attributes"):
            yield f"{extra.key}={extra.text}"
    if attributes := interface.frontend_attributes(module, with_values=not brief):
        yield f"frontend_attributes={DICTIONARY.spell(attributes)}"


def _is_always_printed(op: Op, key: str) -> bool:
    """Whether XLA needs the attribute even where it has its default."""
    if key == "channel_id":
        return isinstance(op, ops.GroupCollective) and op.use_global_device_ids
    return (op.opcode, key) in _ALWAYS_PRINTED


def _spell_metadata(metadata: Metadata) -> str:
    texts = {"op_type": metadata.op_type, "op_name": metadata.op_name, "source_file": metadata.source_file}
    fields = [f"{key}={quote(text)}" for key, text in texts.items() if text]
    if metadata.source_line > 0:
        fields.append(f"source_line={metadata.source_line}")
    return f", metadata={{{' '.join(fields)}}}" if fields else ""


class _Printer:
    def __init__(self, names: dict[Computation, str], brief: bool) -> None:
        self.names = names
        self.brief = brief
        self.spelled_metadata: dict[Metadata, str] = {}
        self.shape: Callable[[Shape], str] = functools.cache(str)

    def computation(self, computation: Computation, is_entry: bool) -> str:
        names = unique_names(computation.instructions)
        parameters = ", ".join(f"{names[each]}: {each.shape.without_layout()}" for each in computation.parameters)
        result = computation.root.shape.without_layout()
        lines = [f"{'ENTRY ' * is_entry}%{self.names[computation]} ({parameters}) -> {result} {{"]
        for each in computation.instructions:
            lines.append(f"  {'ROOT ' * (each is computation.root)}{self.instruction(each, names)}")
        lines.append("}" + "".join(f", {extra.key}={extra.text}" for extra in computation.extras))
        return "\n".join(lines)

    def instruction(self, instruction: Instruction, names: dict[Instruction, str]) -> str:
        match instruction.op:
            case ops.Parameter(number):
                inside = str(number)
            case ops.Constant(literal) if literal and not (self.brief and literal.element_count > _LARGE):
                inside = spell_literal(literal)
            case ops.Constant():
                inside = spell_elided(instruction.shape)
            case _:
                inside = ", ".join(["%" + names[each] for each in instruction.operands])
        text = f"%{names[instruction]} = {self.shape(instruction.shape)} {instruction.opcode}({inside})"
        text += "".join(f", {key}={value}" for key, value in self.attributes(instruction))
        if instruction.after:
            text += f", control-predecessors={{{', '.join('%' + names[each] for each in instruction.after)}}}"
        if self.brief:
            return text
        if instruction.metadata not in self.spelled_metadata:
            self.spelled_metadata[instruction.metadata] = _spell_metadata(instruction.metadata)
        return text + self.spelled_metadata[instruction.metadata]

    def attributes(self, instruction: Instruction) -> Iterator[tuple[str, str]]:
        op = instruction.op
        selector = instruction.operands[0].shape.element_type if instruction.operands else None
        if isinstance(op, ops.Conditional) and len(op.branches) == 2 and selector is ElementType.PRED:
            yield "true_computation", self.callees(op.branches[:1])
            yield "false_computation", self.callees(op.branches[1:])
        else:
            for key, attribute in attributes_of(type(op)).items():
                value = getattr(op, attribute.field)
                if value == attribute.default and not _is_always_printed(op, key):
                    continue
                if attribute.codec is CALLEE:
                    yield key, self.callees((value,))
                elif attribute.codec is CALLEES:
                    yield key, f"{{{self.callees(value)}}}"
                else:
                    yield key, attribute.codec.spell(value)
        for extra in instruction.extras:
            if not extra.callees:
                yield extra.key, extra.text
            else:
                callees = self.callees(extra.callees)
                yield extra.key, f"{{{callees}}}" if extra.key.endswith("_computations") else callees

    def callees(self, computations: tuple[Computation, ...]) -> str:
        return ", ".join("%" + self.names[each] for each in computations)
