"""Asynchronous pairs such as `copy-start` and `copy-done`, in a program that does one thing at a time.

A start may as well do all the work. It gives a tuple (operands, results, context...), and its end picks the results.
"""

from __future__ import annotations

import json
import re
from typing import Any

from pyxla.errors import VerifyError
from pyxla.ir import ops
from pyxla.ir.builder import Builder
from pyxla.ir.instruction import Instruction
from pyxla.ir.limits import MAX_DEVICES
from pyxla.ir.op import Op
from pyxla.ir.shape import Shape
from pyxla.ir.verifier import check_instruction

_STARTS = ("async-start", "copy-start", "all-reduce-start", "all-gather-start", "collective-permute-start")
_ENDS = tuple(each.replace("-start", "-done") for each in _STARTS)
OPCODES = frozenset({*_STARTS, *_ENDS, "async-update", "domain"})
"""Those that `in_one_step` replaces. A `domain` only fences off shardings."""


def in_one_step(build: Builder, instruction: Instruction) -> Instruction | None:
    """The ordinary instructions that stand for an asynchronous one. One that is malformed stays."""
    opcode, operands, shape = instruction.opcode, instruction.operands, instruction.shape
    if opcode not in OPCODES:
        return None
    if opcode in _STARTS:
        return _start(build, instruction)
    if len(operands) != 1:
        return None
    (x,) = operands
    if opcode in ("domain", "async-update", "all-reduce-done"):
        return x if x.shape.compatible(shape) else None
    if len(x.shape.elements) < 2 or not x.shape.elements[1].compatible(shape):
        return None
    return build.keep(_in_place_of(instruction, ops.GetTupleElement(1), shape))


def _start(build: Builder, start: Instruction) -> Instruction | None:
    op, operands = _work(start), start.operands
    if op is None:
        return None
    if isinstance(op, ops.AllReduce):  # it gives its results alone
        return _append_if_valid(build, _in_place_of(start, op, start.shape))
    if len(start.shape.elements) < 2:
        return None
    first, result, *context = start.shape.elements
    # A copy alone puts its result first, but there the two have the same value.
    given = operands[0] if len(operands) == 1 and first.compatible(operands[0].shape) else build.pack(operands)
    if not given.shape.compatible(first) or not all(each.is_array for each in context):
        return None
    work = _append_if_valid(build, _in_place_of(start, op, result))
    return work and build.pack([given, work, *(build.full(each, 0) for each in context)])


def _in_place_of(old: Instruction, op: Op, shape: Shape) -> Instruction:
    """It has the operands and the name of `old`, and the declared layout, which a bitcast of it would need."""
    return Instruction(op, old.operands, shape, old.name, old.metadata, old.line)


def _append_if_valid(build: Builder, work: Instruction) -> Instruction | None:
    """The verifier knows nothing of a start, so this is the first check of what it does."""
    try:
        check_instruction(work)
    except VerifyError:
        return None
    return build.append(work)


def _work(start: Instruction) -> Op | None:
    """The ordinary operation that `start` begins."""
    texts = {extra.key: extra.text for extra in start.extras}
    groups = _groups(texts.get("replica_groups") or texts.get("source_target_pairs") or "{}")
    channel_id = int(bool(re.fullmatch(r"0*[1-9]\d*", texts.get("channel_id", ""))))  # only having one matters
    exchange: dict[str, Any] = {"groups": groups, "channel_id": channel_id}
    exchange["use_global_device_ids"] = texts.get("use_global_device_ids") == "true"
    match start.opcode, start.callees:
        case "async-start", [function]:
            return ops.Call(function)
        case "copy-start", []:
            return ops.Copy()
        case "all-reduce-start", [reducer] if groups is not None:
            return ops.AllReduce(reducer=reducer, **exchange)
        case "all-gather-start", [] if groups is not None:
            dimension = re.fullmatch(r"\{(\d{1,2})\}", texts.get("dimensions", ""))
            return dimension and ops.AllGather(dimension=int(dimension[1]), **exchange)
        case "collective-permute-start", [] if groups is not None:
            return ops.CollectivePermute(pairs=groups, channel_id=channel_id)
    return None


def _groups(text: str) -> ops.Groups | None:
    """From braces, or from one of the two short spellings that the readers give to many devices."""
    if short := re.fullmatch(r"\[(\d{1,7}),(\d{1,7})\]<=\[[\d,]+\](T\(1,0\))?", text):
        count, members = int(short[1]), int(short[2])
        if count * members > MAX_DEVICES:
            return None
        apart, step = (1, count) if short[3] else (members, 1)
        return tuple(tuple(group * apart + member * step for member in range(members)) for group in range(count))
    try:
        return tuple(tuple(map(int, group)) for group in json.loads(text.translate(str.maketrans("{}", "[]"))))
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
