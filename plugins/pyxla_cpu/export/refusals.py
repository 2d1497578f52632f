"""What cannot be exported: Python. A host callback is let through where a call may avoid it, and then fails there."""

from __future__ import annotations

import numpy as np

from pyxla import UnsupportedError
from pyxla.plugin import Computation, Instruction, ops
from pyxla.provisional import HOST_CALLBACK, Value, evaluate_instruction
from pyxla_cpu.codegen.program import CProgram

_LARGEST_FOLLOWED = 16  # elements; loop counters and conditions are scalars

Known = Value | tuple["Known", ...] | None


def require_exportable(program: CProgram) -> None:
    module = program.plan.module
    where = f"{module.file}: " if module.file else ""
    for call in (program.calls[number] for number in program.host_calls):
        assert isinstance(call.op, ops.CustomCall)
        if call.op.target != HOST_CALLBACK:
            raise UnsupportedError(
                f"{where}{call.place}: the custom call {call.op.target!r} cannot be exported, "
                "since its plugin gives neither C nor an expansion for it"
            )
    if program.host_calls and (certain := _certain_callback(module.entry, [None] * len(module.entry.parameters))):
        raise UnsupportedError(
            f"{where}{certain.place}: every call would reach this host callback (such as jax.debug.print, "
            "jax.pure_callback or io_callback), and exported C cannot call Python"
        )


def _certain_callback(computation: Computation, arguments: list[Known]) -> Instruction | None:
    """A callback that runs whatever the unknown arguments are. Of a loop, only the first trip is looked at."""
    known = _known_values(computation, arguments)
    for each in computation.instructions:
        operands, found = [known[operand] for operand in each.operands], None
        match each.op:
            case ops.CustomCall(target=target) if target == HOST_CALLBACK:
                found = each
            case ops.While(condition, body):
                found = _certain_callback(condition, operands)
                if not found and _known_values(condition, operands)[condition.root]:
                    found = _certain_callback(body, operands)
            case ops.Conditional(branches):
                reached = [_certain_callback(branch, [x]) for branch, x in zip(branches, operands[1:], strict=True)]
                found = reached[0] if all(reached) else None
        if found:
            return found
    return None


def _known_values(computation: Computation, arguments: list[Known]) -> dict[Instruction, Known]:
    """The small values that follow from constants and the known arguments; None for the others.

    Constant folding cannot tell these: they hold for a loop's first step alone, and the module is fused by now.
    """
    known: dict[Instruction, Known] = {}
    for each in computation.instructions:
        known[each] = _known_value(each, [known[operand] for operand in each.operands], arguments)
    return known


def _known_value(instruction: Instruction, operands: list[Known], arguments: list[Known]) -> Known:
    match instruction.op:
        case ops.Parameter(number):
            return arguments[number]
        case ops.Tuple():
            return tuple(operands)
        case ops.GetTupleElement(index):
            return operands[0][index] if isinstance(operands[0], tuple) else None
        case ops.Fusion(function=function):
            return _known_values(function, operands)[function.root]
        case ops.While() | ops.Conditional() | ops.CustomCall():
            return None
    arrays = [each for each in operands if isinstance(each, np.ndarray)]
    if len(arrays) < len(operands) or not instruction.shape.is_array or instruction.shape.size > _LARGEST_FOLLOWED:
        return None
    return np.asarray(evaluate_instruction(instruction, arrays))
