"""Several small all-reduces as one, since a small message costs its latency and little else.

A small all-reduce is put off, with all that depends on it, until an effect needs its result or the computation ends.
Those that are then waiting, and that agree in communicator, operator and type, go together.
"""

from __future__ import annotations

from pyxla import Builder, Module, Shape
from pyxla.plugin import Computation, Instruction
from pyxla.provisional import map_computations
from pyxla_mpi.calls import Call

_SMALL_BYTES = 64 << 10  # a larger array takes longer to copy in and out than a message of its own takes to start
_MESSAGE_BYTES = 512 << 10  # it is put together in scratch


def combine_all_reduces(module: Module) -> Module:
    """A pass for `lower`, which expands the module first, so that no call keeps two of them apart."""
    return map_computations(module, _combine)


def _combine(computation: Computation) -> Computation:
    if sum(map(_is_small_all_reduce, computation.instructions)) < 2:
        return computation
    build = Builder(computation.name)
    copies: dict[Instruction, Instruction] = {}
    messages: dict[object, list[Instruction]] = {}
    dependents: list[Instruction] = []

    def copy(old: Instruction) -> None:
        copies[old] = build.keep(old.with_operands(tuple(copies[each] for each in old.operands)))

    def send() -> None:
        for members in messages.values():
            for batch in _batches(members):
                call, first = Call.of(batch[0]), batch[0]
                assert call is not None
                build.metadata, build.line = first.metadata, first.line
                operands, shape = [copies[x.operands[0]] for x in batch], Shape.tuple(x.shape for x in batch)
                copies.update(zip(batch, build.unpack(call.emit(build, operands, shape, first.name)), strict=True))
        for each in dependents:
            copy(each)
        messages.clear()
        dependents.clear()

    for old in computation.instructions:
        if not all(each in copies for each in old.operands):
            if not old.has_effect:
                dependents.append(old)
                continue
            send()
        if _is_small_all_reduce(old):
            messages.setdefault((Call.of(old), old.shape.element_type), []).append(old)
        else:
            copy(old)
    send()
    return build.finish(copies[computation.root])


def _is_small_all_reduce(instruction: Instruction) -> bool:
    call = Call.of(instruction)
    return call is not None and call.function == "all_reduce" and instruction.shape.byte_size <= _SMALL_BYTES


def _batches(members: list[Instruction]) -> list[list[Instruction]]:
    batches: list[list[Instruction]] = []
    room = 0
    for each in members:
        if each.shape.byte_size > room:
            batches.append([])
            room = _MESSAGE_BYTES
        batches[-1].append(each)
        room -= each.shape.byte_size
    return batches
