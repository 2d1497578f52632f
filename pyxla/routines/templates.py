"""Instantiates the headers in `c/` for one element type.

A header is ordinary C over the types `scalar` and `real` (the type of a scalar's parts). Macros put around its text
give those types, set its flags, and prefix every name that it declares, so that many instances fit in one file.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path

from pyxla.ir import ElementType

_INCLUDE = re.compile(r'^#include "(\w+)\.h"\n+', re.MULTILINE)
# A header's declarations start in the first column: functions, one-line typedefs, structs and one-constant enums.
_DECLARATION = re.compile(
    r"^(?:(?:static|HELPER) [^(=]*?(\w+)(?:\(| =)|typedef .*?(\w+)(?: __attribute__.*)?;|\} (\w+);|enum \{ (\w+))",
    re.MULTILINE,
)


def instantiate(name: str, kind: ElementType, flags: tuple[str, ...] = ()) -> tuple[str, tuple[str, ...]]:
    """The C name of the function `name`, and the texts of `name.h` and all that it includes."""
    prefix = "_".join(["pyxla", str(kind), *flags]).lower()
    macros = {"scalar": _c_type(kind), "real": _c_type(kind.real_type), "HELPER": "static __attribute__((unused))"}
    macros |= dict.fromkeys([*flags, *["COMPLEX"] * kind.is_complex, *["INTEGER"] * kind.is_integer], "1")
    texts = []
    for header in _with_includes(name):
        text = _INCLUDE.sub("", _read(header))
        macros |= {each: f"{prefix}_{each}" for each in map("".join, _DECLARATION.findall(text))}
        words = set(re.findall(r"\w+", re.sub(r"(?s)/\*.*?\*/", "", text)))
        used = sorted(words & macros.keys())
        before = "".join(f"#define {each} {macros[each]}\n" for each in used)
        texts.append(before + text + "".join(f"#undef {each}\n" for each in used))
    return f"{prefix}_{name}", tuple(texts)


def _c_type(kind: ElementType) -> str:
    if kind.is_integer:
        return f"{'u' * kind.is_unsigned}int{kind.bits}_t"
    return ("float" if kind.real_type is ElementType.F32 else "double") + " _Complex" * kind.is_complex


@functools.cache
def _read(header: str) -> str:
    return (Path(__file__).parent / "c" / f"{header}.h").read_text(encoding="utf-8")


@functools.cache
def _with_includes(header: str) -> tuple[str, ...]:
    needed = [each for included in _INCLUDE.findall(_read(header)) for each in _with_includes(included)]
    return (*dict.fromkeys(needed), header)
