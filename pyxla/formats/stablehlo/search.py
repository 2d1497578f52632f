"""Where MLIR begins and ends in a text that may have a log, prose or a prompt around it."""

from __future__ import annotations

import re

_AT_THE_TOP = re.compile(
    r"(?:\s++|//[^\n]*+)*+"
    r'(?:[#!][\w$.-]++\s*+=|"?(?:builtin\.module|func\.func|sdy\.mesh)\b|module\s*+(?:[@{]|attributes\b))'
)
# Further down, it has to be more than a mention: "module @jit_f is slow" is prose.
_SYMBOL = r'@(?:[\w$.-]++|"[^"\n]*+")'
_AMID_PROSE = re.compile(
    r"(?<![^\s\]>`'\"(])(?:[#!][\w$.-]++\s*+=\s*+(?:loc\(|#|!|tensor<|tuple<|dense<|array<|[fi]\d+\b)"
    rf"|module\s++(?:{_SYMBOL}\s*+)?(?:attributes\s*+)?\{{"
    rf'|"builtin\.module"\(|func\.func\s++(?:\w++\s++)?{_SYMBOL}\()'
)
_MORE_MLIR = re.compile(r'(?m)^[^\S\n]*+(?:%[\w$.-]++(?::\d++)?\s*+[=,]|"?func\.func\b|\})')
_LAST_LINES = re.compile(r"(?m)^[^\S\n]*+(?:\}|#\w++\s*+=|#-\}).*+")


def find_module(text: str) -> int | None:
    if _AT_THE_TOP.match(text):
        return 0
    found = _AMID_PROSE.search(text)
    return found.start() if found else None


def find_end(text: str) -> int:
    """After the last line that closes a region or defines an alias."""
    return max((found.end() for found in _LAST_LINES.finditer(text)), default=len(text))


def only_prose_follows(text: str, position: int) -> bool:
    """Whether what is below a whole operation is neither more of the module nor the rest of a damaged one."""
    return not (_AT_THE_TOP.match(text, position) or _MORE_MLIR.search(text[position:]))
