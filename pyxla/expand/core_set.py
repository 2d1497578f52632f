"""The core set: the instructions that remain after expansion, and so all that later passes and backends know."""

from __future__ import annotations

from pyxla import registry
from pyxla.errors import UnsupportedError
from pyxla.ir import Instruction, Module, ops
from pyxla.ir.ops.control import HOST_CALLBACK
from pyxla.machine import CORE_TYPES

COMPOSED_FUNCTIONS = frozenset(
    {"sign", "is-finite", "round-nearest-afz", "real", "imag", "complex", "mulhi", "exp2", "log2"}
    | {"clamp", "stochastic-convert"}
)
"""The pointwise operations that are spelled with others."""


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
    return all(each.shape.element_type in CORE_TYPES for each in instruction.operands)


def _objection(instruction: Instruction) -> str | None:
    op = instruction.op
    if isinstance(op, ops.CustomCall) and op.target != HOST_CALLBACK:
        meaning = registry.custom_call(op.target)
        if not (meaning and (meaning.c_source or meaning.evaluate)):
            return f"the custom call {op.target!r} is not defined for {_signature(instruction)}"
    if isinstance(op, ops.Storage | ops.While | ops.Conditional | ops.CustomCall):  # any type will do
        return None
    if isinstance(op, ops.Fusible) and op.opcode not in COMPOSED_FUNCTIONS and has_core_types(instruction):
        return None
    return f"pyxla cannot compile {op.opcode} for {_signature(instruction)}"


def _signature(instruction: Instruction) -> str:
    text = f"({', '.join(str(each.shape) for each in instruction.operands)}) -> {instruction.shape}"
    return text if len(text) <= 300 else text[:300] + "..."
