"""What a dump tells of the device that it was made for, and of the arrays that it keeps off that device."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pyxla.ir import Computation, Instruction, Module, ops
from pyxla.memory.dataflow import Position

_SIGNS = {
    "a GPU": re.compile(
        r"^(__cu|__gpu|__triton|cu(solver|blas|dnn|sparse|da)?_|hip|te_|triton|mosaic_gpu|xla\.gpu)"
        r"|operation_queue_id|fusion_backend_config|gemm_backend_config"
    ),
    "a TPU": re.compile(r"^tpu_|scoped_memory_configs|flag_configs"),
}
_HOST_MEMORY = re.compile(r"_xla_buffer_placement\W+(un)?pinned_host")
_KEEPS_THE_ARRAY = (
    *(ops.Reshape, ops.Bitcast, ops.Copy, ops.Transpose, ops.Broadcast),
    *(ops.DynamicUpdateSlice, ops.Concatenate, ops.OptimizationBarrier),
)


def accelerator(module: Module) -> str | None:
    """The kind of device that the module's custom calls, settings or layouts speak of, unless that is a CPU."""
    guess = None
    for computation in (*module.computations, *module.unused):
        for each in computation.instructions:
            texts = [extra.text for extra in each.extras if extra.key == "backend_config"]
            texts += [each.op.target, each.op.config] if isinstance(each.op, ops.CustomCall) else []
            for device, signs in _SIGNS.items():
                if any(map(signs.search, texts)):
                    return device
            layout = each.shape.layout
            if _moves_to_host(each) or (layout and layout.tiles):
                guess = "a GPU or a TPU"
    return guess


def offloaded(module: Module) -> set[Instruction]:
    """The instructions whose array the program moves to the host, or gathers there, as a scan stacks its residuals."""
    homes = {each: computation for computation in module.computations for each in computation.instructions}
    callers: dict[Computation, list[Instruction]] = {}
    for each in homes:
        for callee in each.op.callees:
            callers.setdefault(callee, []).append(each)
    moves = [each for each in homes if _moves_to_host(each)]
    found = {operand for each in moves for operand in each.operands}
    pending = [Position(each, path) for each in moves for path, _ in each.shape.leaves()]
    seen = set(pending)
    while pending:
        instruction, path = pending.pop()
        home = homes[instruction]
        reached = [each for user in home.users[instruction] for each in _after(user, instruction, path)]
        for caller in callers.get(home, ()) if instruction is home.root else ():
            if isinstance(caller.op, (ops.While, ops.Conditional, ops.Call, ops.Fusion)):
                reached.append(Position(caller, path))
            if isinstance(caller.op, ops.While) and path and isinstance(caller.operands[0].op, ops.Tuple):
                found.add(caller.operands[0].operands[path[0]])  # what the loop's state starts as
        pending += set(reached) - seen
        seen.update(reached)
    return found | {each.instruction for each in seen if not each.path}


def _moves_to_host(instruction: Instruction) -> bool:
    if not isinstance(op := instruction.op, ops.CustomCall):
        return False
    return op.target == "MoveToHost" or any(_HOST_MEMORY.search(extra.text) for extra in instruction.extras)


def _after(user: Instruction, operand: Instruction, path: tuple[int, ...]) -> Iterator[Position]:
    """Where an array of `operand` is once `user` has passed it on."""
    for number in (number for number, each in enumerate(user.operands) if each is operand):
        match user.op:
            case ops.Tuple():
                yield Position(user, (number, *path))
            case ops.GetTupleElement(index) if path[:1] == (index,):
                yield Position(user, path[1:])
            case ops.While(body=body):
                yield from (Position(body.parameters[0], path), Position(user, path))
            case ops.Call(function=function) | ops.Fusion(function=function):
                yield Position(function.parameters[number], path)
            case ops.Conditional(branches=branches) if number:
                yield Position(branches[number - 1].parameters[0], path)
            case op if isinstance(op, _KEEPS_THE_ARRAY):
                yield Position(user, path)
