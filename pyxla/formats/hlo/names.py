"""Names that XLA accepts. Those in a module are for people: they may repeat, be empty, or hold any character."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from pyxla.ir import Computation, Instruction
from pyxla.ir.element_type import BY_SPELLING

Named = TypeVar("Named", Instruction, Computation)

_TYPE_NAMES = frozenset(BY_SPELLING) - {"tuple"}
_LEGAL = re.compile(r"[A-Za-z][A-Za-z0-9_.\-]*")
_ILLEGAL = re.compile(r"[^A-Za-z0-9_.\-]|^(?![A-Za-z_])")
_NUMBERED = re.compile(r"\.[0-9]+$")
_KEYWORDS = {"ENTRY", "ROOT", "HloModule", "true", "false", "inf", "nan", "maximal", "replicated", "manual", "unknown"}
_KEYWORDS |= {"unreduced", "FileNames", "FunctionNames", "FileLocations", "StackFrames"}


def legal_name(name: str) -> str:
    if _LEGAL.fullmatch(name) and name not in _TYPE_NAMES:
        return name
    legal = _ILLEGAL.sub("_", name)
    return f"{legal}_" if legal in _TYPE_NAMES else re.sub(r"^__(?!xla_)", "a_", legal)  # XLA keeps these to itself.


def module_name(name: str) -> str:
    """A module's name has no `%` before it, so it must also differ from every keyword."""
    legal = legal_name(name or "module")
    return f"{legal}_" if legal in _KEYWORDS else legal


def unique_names(items: Iterable[Named]) -> dict[Named, str]:
    """A legal name for each. The first to have a name keeps it, and the others get a number."""
    names = {each: legal_name(each.name or getattr(each, "opcode", "computation")) for each in items}
    taken = set(names.values())
    if len(taken) < len(names):
        kept: set[str] = set()
        counts = Counter[str]()
        for each, name in names.items():
            if name in kept:
                stem = _NUMBERED.sub("", name)
                while name in taken:
                    counts[stem] += 1
                    name = f"{stem}.{counts[stem]}"
                names[each] = name
                taken.add(name)
            kept.add(name)
    return names
