"""Instantiates the headers in `c/` for one element type.

A header is ordinary C over the types `scalar`, `real` (the type of a scalar's parts) and `lane_bits` (an integer as
wide as a real). Macros put around its text give those types, set its flags, and prefix every name that it declares, so
that many instances fit in one file. The C preprocessor does the filling in. Whole headers go in, whereas a kernel
needs single vector functions at several widths, which the cpu backend's `codegen/library.py` spells out itself.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path

from pyxla.ir import ElementType

_INCLUDE = re.compile(r'^#include "(\w+)\.h"\n+', re.MULTILINE)
# What a flag turns off is cut out here, so that the headers which it includes are left out too.
_UNLESS_FLAG = re.compile(r"^#ifndef (\w+)\n((?:#include .*\n)+)#endif\n", re.MULTILINE)
# A header's declarations start in the first column: functions, one-line typedefs, structs and one-constant enums.
_DECLARATION = re.compile(
    r"^(?:(?:HELPER|INLINED|CONSTANT) [^(=]*?(\w+)(?:\(|\[| =)|typedef .*?(\w+)(?: __attribute__.*)?;"
    r"|\} (\w+);|enum \{ (\w+))",
    re.MULTILINE,
)
_KEYWORDS = {
    "CONSTANT": "static __attribute__((unused)) const",
    "HELPER": "static __attribute__((noinline, unused))",  # so that it is compiled once
    "INLINED": "static inline __attribute__((always_inline, unused))",
}


@functools.cache
def instantiate(header: str, dtype: ElementType, flags: tuple[str, ...] = ()) -> tuple[str, tuple[str, ...]]:
    """The C name by which to call the function that is named like its header, and the texts that this needs."""
    macros = _KEYWORDS | {"scalar": _c_type(dtype), "real": _c_type(dtype.real_type)}
    macros["lane_bits"] = f"int{dtype.real_type.bits}_t"
    macros |= dict.fromkeys(flags, "1")
    if dtype.is_complex:
        macros["IS_COMPLEX"] = "1"
    if dtype.is_integer:
        macros["IS_INTEGER"] = "1"
    texts = []
    for each in _with_includes(header, flags):
        # Only the flags that can change a header are in its names, so that more routines share it.
        seen = frozenset().union(*map(_words, _with_includes(each, flags)))
        prefix = "_".join(["pyxla", str(dtype), *(flag for flag in flags if flag in seen)]).lower()
        text = _INCLUDE.sub("", _UNLESS_FLAG.sub("", _read(each)))
        macros |= {name: f"{prefix}_{name}" for name in map("".join, _DECLARATION.findall(text))}
        used = sorted(_words(each) & macros.keys())
        before = "".join(f"#define {name} {macros[name]}\n" for name in used)
        texts.append(before + text + "".join(f"#undef {name}\n" for name in used))
    name = macros[header]
    return f"{name}_entry", (*texts, _read("entry").replace("ROUTINE", name))


def _c_type(dtype: ElementType) -> str:
    if dtype.is_integer:
        return f"uint{dtype.bits}_t" if dtype.is_unsigned else f"int{dtype.bits}_t"
    real = "float" if dtype.real_type is ElementType.F32 else "double"
    return f"{real} _Complex" if dtype.is_complex else real


@functools.cache
def _read(header: str) -> str:
    return (Path(__file__).parent / "c" / f"{header}.h").read_text(encoding="utf-8")


@functools.cache
def _words(header: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r"(?s)/\*.*?\*/", "", _INCLUDE.sub("", _read(header)))))


@functools.cache
def _with_includes(header: str, flags: tuple[str, ...]) -> tuple[str, ...]:
    text = _UNLESS_FLAG.sub(lambda found: "" if found[1] in flags else found[2], _read(header))
    needed = [each for included in _INCLUDE.findall(text) for each in _with_includes(included, flags)]
    return (*dict.fromkeys(needed), header)
