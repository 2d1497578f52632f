"""Where HLO begins and ends in a text that may have a log, prose or a prompt around it."""

from __future__ import annotations

import re

from pyxla.formats.hlo.scanner import NAME
from pyxla.ir.cursor import COMMENT, SPACE, Cursor

SHAPE_START = r"[a-z][a-z0-9]*+\[|b?\("

# A computation is a name, and then either a signature or a brace and a definition.
_FIRST_PARAMETER = rf"\({SPACE}(?:\){SPACE}->|%?{NAME}\s*+(?::|{SHAPE_START}))"
_FIRST_DEFINITION = rf"\{{{SPACE}(?:ROOT\s++)?%?{NAME}{SPACE}="
_COMPUTATION = rf"(?:ENTRY\s++)?%?{NAME}:?{SPACE}(?:{_FIRST_PARAMETER}|{_FIRST_DEFINITION})"
COMPUTATION_AHEAD = re.compile(rf"ENTRY\b|{_COMPUTATION}")

MODULE_NAME = re.compile(rf"HloModule\b{SPACE}%?((?:[^\s,:/]|/(?![/*]))++):?")
# Unlike "this HloModule is slow", a header ends after its name, or goes on with a comma.
_HEADER = r"(?<![^\s\]>`])HloModule[ \t]+%?[\w.\-]++:?[ \t]*+(?:[,\r\n`/]|ENTRY|\Z)"

# These two also match comments and strings, so that a search passes over them. A true find has the group `start`.
_SOME_HEADER = re.compile(rf'(?P<start>{_HEADER})|(?<!\S)(?:{COMMENT})|"[^"\n]*+"')
_SOME_COMPUTATION = re.compile(rf"(?m)^[ \t]*+(?P<start>ENTRY\s|{_COMPUTATION})|(?<!\S)(?:{COMMENT})")
_SOME_INSTRUCTION = re.compile(r"=\s*+[(\s]*+[a-z][a-z0-9]*+\[")


def find_module(text: str) -> int | None:
    """Where the first module starts: at its header, or else at its first computation."""
    if at_the_top := Cursor(text).peek(MODULE_NAME):
        return at_the_top.start()
    if (header := find_header(text, 0)) is not None:
        return header
    start = _first(_SOME_COMPUTATION, text, 0)
    return start if start is not None and _SOME_INSTRUCTION.search(text, start) else None


def find_header(text: str, position: int) -> int | None:
    return _first(_SOME_HEADER, text, position)


def more_instructions_follow(text: str, position: int) -> bool:
    """Whether the rest is damaged HLO, and not just prose or a log below the module."""
    rest = re.sub(COMMENT, "", text[position:]).partition("HloModule")[0]
    return bool(_SOME_INSTRUCTION.search(rest) or re.search(r"\bENTRY\b", rest))


def _first(pattern: re.Pattern[str], text: str, position: int) -> int | None:
    return next((found.start("start") for found in pattern.finditer(text, position) if found["start"]), None)
