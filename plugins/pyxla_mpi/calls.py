"""Calls of MPI as custom calls, and the C that carries them out."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path

from pyxla import Builder, ElementType, Shape, UnsupportedError
from pyxla.plugin import CFunction, Instruction, ops
from pyxla_mpi import PREFIX

RUNTIME = Path(__file__).parent / "runtime"

# In the order of runtime/standin/mpi.h.
TYPES = {
    ElementType.U8: "BYTE",
    ElementType.S32: "INT32_T",
    ElementType.S64: "INT64_T",
    ElementType.F32: "FLOAT",
    ElementType.F64: "DOUBLE",
}
OPERATORS = {
    "add": "SUM",
    "multiply": "PROD",
    "maximum": "MAX",
    "minimum": "MIN",
    "and": "BAND",
    "or": "BOR",
    "xor": "BXOR",
}

_MOST_ITEMS = 2**31 - 1  # MPI counts in ints


@dataclass(frozen=True)
class Call:
    """One use of a function in runtime/collectives.h."""

    function: str
    communicator: int = 0  # its number; 0 has all the ranks in their order
    parts: int = 1  # that the operand is dealt out in
    operator: str = ""  # a key of OPERATORS, for a reduction
    peers: Sequence[int] = ()  # of a permutation: each rank's target and source, or -1

    @staticmethod
    def of(instruction: Instruction) -> Call | None:
        op = instruction.op
        if not (isinstance(op, ops.CustomCall) and op.target.startswith(PREFIX)):
            return None
        try:
            communicator, parts, operator, peers = json.loads(op.config)
            return Call(op.target[len(PREFIX) :], int(communicator), int(parts), operator, tuple(map(int, peers)))
        except (ValueError, TypeError):
            raise UnsupportedError(f"{instruction.place}: {op.target!r} is the mpi backend's own call") from None

    def emit(self, build: Builder, operands: Sequence[Instruction], shape: Shape, name: str = "") -> Instruction:
        config = json.dumps(astuple(self)[1:])
        op = ops.CustomCall(PREFIX + self.function, config, side_effect=self.function != "rank")
        return build.emit(op, *operands, shape=shape, name=name)


def own_rank(build: Builder) -> Instruction:
    return Call("rank").emit(build, [], Shape(ElementType.S32))


def look_up(build: Builder, table: Sequence[int]) -> Instruction:
    """This rank's entry in a table that has one for each."""
    if len(set(table)) == 1:
        return build.constant(table[0], ElementType.S32)
    return build.reshape(build.dynamic_slice(build.constant(table, ElementType.S32), [own_rank(build)], (1,)), ())


def c_function(instruction: Instruction) -> CFunction:
    """A function of one line, which names the datatype and the operator that the shared C is to use."""
    call = Call.of(instruction)
    assert call is not None
    shared, operands = PREFIX + call.function, [each.shape for each in instruction.operands]
    if not operands:
        return CFunction(shared, (_shared_text(),))
    lengths = [each.size * each.element_type.byte_width // call.parts for each in operands]
    unit = operands[0].element_type if call.operator else _unit_for_moving(lengths[0])
    count = sum(lengths) // unit.byte_width
    if count > _MOST_ITEMS:
        raise UnsupportedError(f"{instruction.place}: {sum(lengths):,} bytes are too many for one message of MPI")
    if is_packed := len(operands) > 1:
        shared += "_packed"
    words = [TYPES[unit], *([OPERATORS[call.operator]] if call.operator else [])]
    name = "_".join([shared, *words]).lower()
    arguments = ", ".join(f"MPI_{word}" for word in words)
    text = f"static int {name}(const pyxla_call *call) {{ return {shared}(call, {arguments}); }}\n"
    sizes = (call.communicator, count, sum(lengths), *(lengths if is_packed else call.peers))
    return CFunction(name, (_shared_text(), text), sizes, scratch_bytes=sum(lengths) if is_packed else 0)


def _unit_for_moving(length: int) -> ElementType:
    """Bytes, unless they are too many to count."""
    units = [each for each in (ElementType.U8, ElementType.S32, ElementType.S64) if length % each.byte_width == 0]
    return units[0] if length <= _MOST_ITEMS else units[-1]


@cache
def _shared_text() -> str:
    return (RUNTIME / "collectives.h").read_text(encoding="utf-8")
