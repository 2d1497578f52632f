"""Printing HLO text."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from pyxla.formats.hlo.attributes import CALLEE, CALLEES, attributes_of
from pyxla.formats.hlo.header import spell_header
from pyxla.formats.hlo.literal_text import spell_elided, spell_literal
from pyxla.formats.hlo.metadata import spell_metadata
from pyxla.formats.hlo.names import unique_names
from pyxla.ir import Computation, ElementType, Instruction, Metadata, Module, Op, Shape, ops
from pyxla.ir.instruction import callees_first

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
    parts = [spell_header(module, brief)]
    parts += (printer.computation(each, is_entry=each is module.entry) for each in computations)
    return "\n\n".join(parts) + "\n"


def _is_always_printed(op: Op, key: str) -> bool:
    """Whether XLA needs the attribute even where it has its default."""
    if key == "channel_id":
        return isinstance(op, ops.GroupCollective) and op.use_global_device_ids
    return (op.opcode, key) in _ALWAYS_PRINTED


class _Printer:
    def __init__(self, names: dict[Computation, str], brief: bool) -> None:
        self.names = names
        self.brief = brief
        self.metadata: Callable[[Metadata], str] = functools.cache(spell_metadata)
        self.shape: Callable[[Shape], str] = functools.cache(str)

    def computation(self, computation: Computation, is_entry: bool) -> str:
        names = unique_names(computation.instructions)
        parameters = ", ".join(f"{names[each]}: {each.shape.without_layout()}" for each in computation.parameters)
        result = computation.root.shape.without_layout()
        head = f"%{self.names[computation]} ({parameters}) -> {result} {{"
        lines = [f"ENTRY {head}" if is_entry else head]
        for each in computation.instructions:
            lines.append(("  ROOT " if each is computation.root else "  ") + self.instruction(each, names))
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
        return text + self.metadata(instruction.metadata)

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
