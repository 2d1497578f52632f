"""MLIR's `loc(...)`, reduced to what an instruction's metadata holds: a name, a file and a line."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pyxla.formats.stablehlo.scanner import STRING, Scanner, unquote
from pyxla.ir.instruction import NO_METADATA, Metadata

Location = str
"""The text between the brackets. It is resolved late, since it may use aliases that come after it."""

_ALIAS_ONLY = re.compile(r"loc\((#\w++)\)")
_START = re.compile(r"loc\s*+(?=\()")
_PART = re.compile(rf"({STRING})(?::(\d{{1,9}}))?|#[\w$.]++")


def read_location(scanner: Scanner) -> Location:
    """The location here, if there is one."""
    if not scanner.ahead("loc"):
        return ""
    if alias := scanner.match(_ALIAS_ONLY):
        return alias[1]
    return scanner.bracketed() if scanner.match(_START) else ""


def resolve(location: Location, aliases: Mapping[str, Metadata]) -> Metadata:
    """The first name and the first file in a location. Call sites list the innermost frame first, so that one wins."""
    if not location or location in aliases:
        return aliases.get(location, NO_METADATA)
    op_type, name, file, line = "", "", "", 0
    for part in _PART.finditer(location):
        if not part[1]:
            found = aliases.get(part[0], NO_METADATA)
        elif part[2]:
            found = Metadata(source_file=unquote(part[1]), source_line=int(part[2]))
        else:
            text = unquote(part[1])  # JAX marks the name of a primitive with a colon
            found = Metadata(op_type=text[:-1]) if text.endswith(":") else Metadata(op_name=text)
        op_type, name = op_type or found.op_type, name or found.op_name
        if not file:
            file, line = found.source_file, found.source_line
    return Metadata(op_type, name, file, line)
