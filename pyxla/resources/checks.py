"""A built-in plugin: the custom call that stops a program if its operand is true. Its `config` is the message."""

from __future__ import annotations

from typing import Any

from pyxla.errors import ExecutionError, VerifyError
from pyxla.ir import Instruction, ops
from pyxla.plugin import CFunction, CustomCall, hookimpl

FAIL_IF = "pyxla_fail_if"

_SOURCE = """
static int pyxla_fail_if(const pyxla_call *call) { return *(const unsigned char *)call->operands[0] != 0; }
"""


@hookimpl
def pyxla_custom_calls() -> list[CustomCall]:
    return [CustomCall(FAIL_IF, evaluate=_evaluate, c_source=_c_source)]


def _message(call: Instruction) -> str:
    assert isinstance(call.op, ops.CustomCall)
    if [str(each.shape.without_layout()) for each in call.operands] != ["pred[]"] or call.shape.leaves():
        raise VerifyError(f"{call.place}: {FAIL_IF} must take one pred[] and give ()")
    return call.op.config


def _evaluate(call: Instruction, *operands: Any) -> list[Any]:
    message = _message(call)
    if operands[0]:
        raise ExecutionError(message)
    return []


def _c_source(call: Instruction) -> CFunction:
    return CFunction("pyxla_fail_if", (_SOURCE,), failure=_message(call))
