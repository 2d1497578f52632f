"""The text that a reader reads, and errors that point into it."""

from __future__ import annotations

import re

from pyxla.errors import Error, ParseError

_TOKEN = re.compile(r"[%#@!]?[\w$.\-]{1,40}|\S")
_EXCERPT = 60  # characters on each side of the spot
_MAX_REASON = 400  # characters; a tuple's shape can fill pages


class Source:
    """A text, and the name of its file if it has one."""

    def __init__(self, text: str, file: str = "") -> None:
        self.text, self.file = text, file
        self._counted, self._line = 0, 1

    def line(self, position: int) -> int:
        """The line that holds `position`. It costs only the distance from the last one asked for."""
        self._line += self.text.count("\n", self._counted, position) - self.text.count("\n", position, self._counted)
        self._counted = position
        return self._line

    def place(self, position: int) -> str:
        line, column = self.line(position), position - self.text.rfind("\n", 0, position)
        return f"{self.file}:{line}:{column}" if self.file else f"line {line}, column {column}"

    def error(self, reason: str, position: int, kind: type[Error] = ParseError) -> Error:
        """An error that shows the line and points at the spot."""
        text = self.text
        if self.ends_at(position):
            position, reason = len(text.rstrip()), f"the text ends early: {reason}"
        before = text[max(position - _EXCERPT, 0) : position].rpartition("\n")[2].lstrip()
        after = text[position : position + _EXCERPT].partition("\n")[0].rstrip()
        excerpt = "".join(each if each.isprintable() else " " for each in before + after)
        return kind(f"{self.place(position)}: {reason[:_MAX_REASON]}\n    {excerpt}\n    {' ' * len(before)}^")

    def expected(self, what: str, position: int) -> Error:
        """The error for finding another token at `position`."""
        reason = f"expected {what}"
        if found := _TOKEN.match(self.text, position):
            reason += f", found {found[0]!r}"
            if self.ends_at(found.end()):
                reason += " and then the end of the text"
        return self.error(reason, position)

    def ends_at(self, position: int) -> bool:
        return not self.text[position:].strip()
