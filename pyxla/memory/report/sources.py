"""The user's line behind an array, and how to show it."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterable, Iterator

from pyxla.ir import Instruction, Metadata, ops
from pyxla.ir.op import Ints

_LONGEST_TRAIL = 50
_LONGEST_CODE = 100  # characters


def own_metadata(instruction: Instruction, path: Ints | None = None) -> Metadata | None:
    """The metadata with a source line that best explains an instruction or, with a `path`, that array of its result."""
    return next((each.metadata for each in _explainers(instruction, path) if each.metadata.source_file), None)


def _explainers(instruction: Instruction, path: Ints | None) -> Iterator[Instruction]:
    """The instructions that could be said to make the array, the best first."""
    if path:
        yield from reversed(list(_trail(instruction, path)))
    yield instruction
    if isinstance(instruction.op, ops.Fusion):
        yield from reversed(instruction.op.function.instructions)
    elif isinstance(instruction.op, ops.Copy):
        yield instruction.operands[0]


def makers(instruction: Instruction, path: Ints) -> list[Instruction]:
    """What writes an array, and then the fusions, loops and branches around that."""
    return [*reversed(list(_trail(instruction, path, through_control_flow=True))), instruction]


def _trail(instruction: Instruction, path: Ints, through_control_flow: bool = False) -> Iterator[Instruction]:
    """From a fusion with several results down to what computes one of them."""
    for _ in range(_LONGEST_TRAIL):
        match instruction.op:
            case ops.Fusion(function=function):
                instruction = function.root
            case ops.While(body=function) | ops.Conditional(branches=[function, *_]) if through_control_flow:
                instruction = function.root
            case ops.Tuple() if path:
                instruction, path = instruction.operands[path[0]], path[1:]
            case ops.GetTupleElement(index):
                instruction, path = instruction.operands[0], (index, *path)
            case ops.Bitcast():
                instruction = instruction.operands[0]
            case _:
                return
        if not isinstance(instruction.op, ops.Parameter):
            yield instruction


class Sources:
    """Spells `file:line` for people: without the folders that all the files share, and with the code if it is here."""

    def __init__(self, sources: Iterable[str]) -> None:
        self._known = set(sources)
        # The paths may be another system's, so they are compared as text.
        shared = os.path.commonprefix(list(self._known))  # noqa: RUF071
        is_absolute = shared.startswith("/") or shared[1:3] == ":\\"
        self.folder = shared[: max(shared.rfind("/"), shared.rfind("\\")) + 1] if is_absolute else ""
        # A dump can name any file, so only code that this process has loaded may be quoted.
        self._loaded = {getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())}

    def short(self, source: str) -> str:
        return source.removeprefix(self.folder) if source in self._known else source

    def code(self, source: str) -> str:
        file, _, line = source.rpartition(":")
        if not line.isdecimal() or not (file in self._loaded or file in linecache.cache):
            return ""
        code = linecache.getline(file, int(line)).strip()
        return code if len(code) <= _LONGEST_CODE else f"{code[:_LONGEST_CODE]}..."
