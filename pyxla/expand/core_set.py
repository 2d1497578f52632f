"""The core set: the instructions that remain after expansion, and so all that later passes and backends know."""

from __future__ import annotations

from pyxla import registry
from pyxla.errors import UnsupportedError
from pyxla.ir import ElementType, Instruction, Module, ops
from pyxla.ir.ops.control import HOST_CALLBACK
from pyxla.machine import CORE_TYPES

COMPOSED_FUNCTIONS = frozenset(
    {"sign", "is-finite", "round-nearest-afz", "real", "imag", "complex", "mulhi", "exp2", "log2"}
    | {"clamp", "stochastic-convert"}
)
"""The pointwise operations that are spelled with others."""


def is_structure(instruction: Instruction) -> bool:
    """Whether `lower` keeps it whole, though the core set would spell it out, because kernels can do better."""
    result = instruction.shape.element_type
    if isinstance(instruction.op, ops.Contraction):
        operands = {each.shape.element_type for each in instruction.operands}
        if result is ElementType.F32:
            return operands <= {ElementType.BF16, result}
        return (
            result.is_integer
            and result.bits >= 32
            and all(x.is_integer and 8 <= x.bits <= result.bits for x in operands)
        )
    return instruction.opcode == "logistic" and result in CORE_TYPES


def require_core(module: Module) -> None:
    """Raise an UnsupportedError that names the first instruction outside the core set."""
    for computation in module.computations:
        for instruction in computation.instructions:
            if reason := _objection(instruction):
                raise UnsupportedError(f"{module.file + ': ' if module.file else ''}{instruction.place}: {reason}")


def has_core_types(instruction: Instruction) -> bool:
    """Whether kernels can compute in the types of its operands and, unless that is a tuple, its result."""
    if instruction.shape.element_type not in CORE_TYPES and not instruction.shape.is_tuple:
        return False
    return CORE_TYPES.issuperset([each.shape.element_type for each in instruction.operands])


def _objection(instruction: Instruction) -> str | None:
    op = instruction.op
    if isinstance(op, ops.CustomCall) and op.target != HOST_CALLBACK:
        meaning = registry.custom_call(op.target)
        if not (meaning and (meaning.c_source or meaning.evaluate)):
            return f"the custom call {op.target!r} is not defined for {_signature(instruction)}"
    if isinstance(op, (ops.Storage, ops.While, ops.Conditional, ops.CustomCall)):  # any type will do
        return None
    if isinstance(op, ops.Fusible) and op.opcode not in COMPOSED_FUNCTIONS and has_core_types(instruction):
        return None
    if is_structure(instruction) or _converts_half(instruction):
        return None
    return f"pyxla cannot compile {op.opcode} for {_signature(instruction)}"


def _converts_half(instruction: Instruction) -> bool:
    """What `lower` leaves of 16-bit floats: the operands of contractions, and a machine's own conversions."""
    halves = (x.shape.element_type in (ElementType.F16, ElementType.BF16) for x in (instruction, *instruction.operands))
    return isinstance(instruction.op, (ops.Convert, ops.BitcastConvert)) and any(halves)


def _signature(instruction: Instruction) -> str:
    text = f"({', '.join(str(each.shape) for each in instruction.operands)}) -> {instruction.shape}"
    return text if len(text) <= 300 else text[:300] + "..."
