"""Checks that a module's shapes and attributes fit together."""

from __future__ import annotations

from pyxla.errors import VerifyError
from pyxla.ir import require
from pyxla.ir.instruction import Computation, Instruction, Parameter
from pyxla.ir.limits import MAX_CALL_DEPTH
from pyxla.ir.module import Module
from pyxla.ir.op import Op, Shapes
from pyxla.ir.shape import Shape
from pyxla.ir.traits import Fusible

_KEPT = 400  # characters at each end of a long message


def infer(op: Op, operands: Shapes, declared: Shape) -> Shape:
    """The shape of `op` on these operands, or a `VerifyError` without a place."""
    if op.arity is not None and op.arity != len(operands):
        raise VerifyError(f"{op.opcode} takes {op.arity} operand(s), not {len(operands)}")
    if len(operands) < op.at_least:
        raise VerifyError(f"{op.opcode} takes at least {op.at_least} operand(s), not {len(operands)}")
    if isinstance(op, Fusible):
        require.arrays(operands)
    return op.infer(operands, declared)


def check_shape(instruction: Instruction) -> None:
    """Raise a `VerifyError` without a place, unless the instruction has the shape that its operation gives."""
    inferred = infer(instruction.op, [each.shape for each in instruction.operands], instruction.shape)
    if not inferred.compatible(instruction.shape):
        raise VerifyError(f"the shape is declared as {instruction.shape}, but {instruction.opcode} gives {inferred}")


def check_instruction(instruction: Instruction) -> None:
    """Like `check_shape`, but it lets pass the irregular instructions that XLA allows."""
    try:
        check_shape(instruction)
    except VerifyError:
        from pyxla.ir.irregular import has_regular_form  # It builds instructions, and the builder verifies them.

        if not has_regular_form(instruction):
            raise


def verify(module: Module) -> Module:
    """Give `module` back, or raise a `VerifyError` that names its first fault and the place."""
    depths: dict[Computation, int] = {}
    for computation in module.computations:
        depths[computation] = 1 + max(map(depths.__getitem__, computation.callees), default=0)
        if depths[computation] > MAX_CALL_DEPTH:
            place = _place(module, computation, computation.root)
            raise VerifyError(f"{place}: calls, loops and branches may nest at most {MAX_CALL_DEPTH} deep")
        _verify_computation(module, computation)
    return module


def _verify_computation(module: Module, computation: Computation) -> None:
    defined: set[Instruction] = set()
    for instruction in computation.instructions:
        try:
            if not defined.issuperset(instruction.operands):
                early = next(each for each in instruction.operands if each not in defined)
                raise VerifyError(f"%{early.name} is used before it is defined")
            check_instruction(instruction)
        except VerifyError as error:
            raise VerifyError(f"{_place(module, computation, instruction)}: {_shortened(str(error))}") from None
        defined.add(instruction)
    if computation.root not in defined:
        raise VerifyError(f"{_place(module, computation, computation.root)}: the root belongs to another computation")
    numbers = sorted(each.op.number for each in computation.instructions if isinstance(each.op, Parameter))
    if numbers != list(range(len(numbers))):
        place = _place(module, computation, computation.parameters[-1])
        raise VerifyError(f"{place}: the parameters must be numbered from 0, without a gap or a repeat")


def _shortened(message: str) -> str:
    """A tuple's shape can fill pages."""
    return message if len(message) <= 2 * _KEPT else f"{message[:_KEPT]} ... {message[-_KEPT:]}"


def _place(module: Module, computation: Computation, instruction: Instruction) -> str:
    place = f"in %{computation.name[:200]}, %{(instruction.name or instruction.opcode)[:200]}"
    if not instruction.line:
        return place
    return f"{module.file}:{instruction.line}: {place}" if module.file else f"line {instruction.line}: {place}"
