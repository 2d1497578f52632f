"""Checks that a module's shapes and attributes fit together."""

from __future__ import annotations

from pyxla.errors import VerifyError
from pyxla.ir.instruction import Computation, Instruction, Parameter
from pyxla.ir.module import Module
from pyxla.ir.op import Op, Shapes
from pyxla.ir.shape import Shape


def infer(op: Op, operands: Shapes, declared: Shape) -> Shape:
    """The shape of `op` on these operands, or a `VerifyError` without a place."""
    if op.arity is not None and op.arity != len(operands):
        raise VerifyError(f"{op.opcode} takes {op.arity} operand(s), not {len(operands)}")
    return op.infer(operands, declared)


def verify(module: Module) -> Module:
    """Give `module` back, or raise a `VerifyError` that names its first fault and the place."""
    for computation in module.computations:
        defined: set[Instruction] = set()
        for instruction in computation.instructions:
            try:
                _verify_instruction(instruction, defined)
            except VerifyError as error:
                raise VerifyError(f"{_place(module, computation, instruction)}: {error}") from None
            defined.add(instruction)
        numbers = sorted(each.op.number for each in computation.instructions if isinstance(each.op, Parameter))
        if numbers != list(range(len(numbers))):
            place = _place(module, computation, computation.parameters[-1])
            raise VerifyError(f"{place}: the parameters must be numbered from 0, without a gap or a repeat")
    return module


def _verify_instruction(instruction: Instruction, defined: set[Instruction]) -> None:
    for operand in instruction.operands:
        if operand not in defined:
            raise VerifyError(f"%{operand.name} is used before it is defined")
    inferred = infer(instruction.op, [each.shape for each in instruction.operands], instruction.shape)
    if not inferred.compatible(instruction.shape):
        raise VerifyError(f"the shape is declared as {instruction.shape}, but {instruction.opcode} gives {inferred}")


def _place(module: Module, computation: Computation, instruction: Instruction) -> str:
    line = f"{module.file}:{instruction.line}: " if module.file else f"line {instruction.line}: "
    return f"{line if instruction.line else ''}in %{computation.name}, %{instruction.name}"
