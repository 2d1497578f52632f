"""Instantiates the headers in `c/` for one element type.

A header is ordinary C over the types `scalar`, `real` (the type of a scalar's parts) and `lane_bits` (an integer as
wide as a real). Macros put around its text give those types, set its flags, and prefix every name that it declares, so
that many instances fit in one file.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path

from pyxla.ir import ElementType

_INCLUDE = re.compile(r'^#include "(\w+)\.h"\n+', re.MULTILINE)
# A header's declarations start in the first column: functions, one-line typedefs, structs and one-constant enums.
_DECLARATION = re.compile(
    r"^(?:(?:HELPER|INLINED) [^(=]*?(\w+)(?:\(|\[| =)|typedef .*?(\w+)(?: __attribute__.*)?;|\} (\w+);|enum \{ (\w+))",
    re.MULTILINE,
)
_KEYWORDS = {
    "HELPER": "static __attribute__((unused))",
    "INLINED": "static inline __attribute__((always_inline, unused))",
}


@functools.cache
def instantiate(header: str, kind: ElementType, flags: tuple[str, ...] = ()) -> tuple[str, tuple[str, ...]]:
    """The C name by which to call the function that is named like its header, and the texts that this needs."""
    macros = _KEYWORDS | {"scalar": _c_type(kind), "real": _c_type(kind.real_type)}
    macros["lane_bits"] = f"int{kind.real_type.bits}_t"
    macros |= dict.fromkeys(flags, "1")
    if kind.is_complex:
        macros["IS_COMPLEX"] = "1"
    if kind.is_integer:
        macros["IS_INTEGER"] = "1"
    texts = []
    for each in _with_includes(header):
        # Only the flags that can change a header are in its names, so that more routines share it.
        seen = frozenset().union(*map(_words, _with_includes(each)))
        prefix = "_".join(["pyxla", str(kind), *(flag for flag in flags if flag in seen)]).lower()
        text = _INCLUDE.sub("", _read(each))
        macros |= {name: f"{prefix}_{name}" for name in map("".join, _DECLARATION.findall(text))}
        used = sorted(_words(each) & macros.keys())
        before = "".join(f"#define {name} {macros[name]}\n" for name in used)
        texts.append(before + text + "".join(f"#undef {name}\n" for name in used))
    name = macros[header]
    return f"{name}_entry", (*texts, _read("entry").replace("ROUTINE", name))


def _c_type(kind: ElementType) -> str:
    if kind.is_integer:
        return f"uint{kind.bits}_t" if kind.is_unsigned else f"int{kind.bits}_t"
    real = "float" if kind.real_type is ElementType.F32 else "double"
    return f"{real} _Complex" if kind.is_complex else real


@functools.cache
def _read(header: str) -> str:
    return (Path(__file__).parent / "c" / f"{header}.h").read_text(encoding="utf-8")


@functools.cache
def _words(header: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r"(?s)/\*.*?\*/", "", _INCLUDE.sub("", _read(header)))))


@functools.cache
def _with_includes(header: str) -> tuple[str, ...]:
    needed = [each for included in _INCLUDE.findall(_read(header)) for each in _with_includes(included)]
    return (*dict.fromkeys(needed), header)
