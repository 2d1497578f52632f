"""A cursor over MLIR text, and errors that point into it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TypeVar

from pyxla.errors import Error, ParseError

MAX_NESTING = 100
"""Regions, lists, dictionaries and tuple types inside one another."""

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
WORD = re.compile(r"[A-Za-z_][\w$.]*+")

_STRING = re.compile(STRING)
_SPACE = re.compile(r"(?:\s++|//[^\n]*+)*+")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_BRACKET = re.compile(rf'{STRING}|->|[()<>\[\]{{}}"]')
_NEXT = re.compile(r"[\w$.%#@!]{1,30}|\S")
_SHOWN = 50  # characters of a line on each side of the pointer

E = TypeVar("E", bound=Error)


def unquote(quoted: str) -> str:
    """The text of a string literal, whose escapes spell UTF-8 bytes."""
    if "\\" not in quoted:
        return quoted[1:-1]

    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)

    return _ESCAPE.sub(unescape, quoted[1:-1].encode(errors="replace")).decode(errors="backslashreplace")


class Scanner:
    """`offset` always rests on the start of a token: space and comments are passed as soon as they are met."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        self._depth = 0
        self._counted, self._line = 0, 1
        self.move_to(0)

    def move_to(self, offset: int) -> None:
        space = _SPACE.match(self.text, offset)
        assert space
        self.offset = space.end()

    def line(self) -> int:
        """The number of the present line."""
        self._line += self.text.count("\n", self._counted, self.offset)
        self._counted = self.offset
        return self._line

    def at(self, token: str | tuple[str, ...]) -> bool:
        return self.text.startswith(token, self.offset)

    def accept(self, token: str) -> bool:
        found = self.text.startswith(token, self.offset)
        if found:
            self.move_to(self.offset + len(token))
        return found

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                raise self.expected(f"'{token}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.offset)
        if found:
            self.move_to(found.end())
        return found

    def require(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        found = self.match(pattern)
        if not found:
            raise self.expected(what)
        return found

    def word(self, what: str = "a name") -> str:
        """A bare or a quoted name."""
        return unquote(self.require(_STRING, "a closed string")[0]) if self.at('"') else self.require(WORD, what)[0]

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stop at each item of a bracketed list, for the caller to read it."""
        self.descend(opening)
        while not self.accept(closing):
            yield
            if not self.accept(",") and not self.at(closing):
                raise self.expected(f"',' or '{closing}'")
        self.ascend()

    def descend(self, opening: str) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.error(f"brackets may nest at most {MAX_NESTING} deep")
        self.expect(opening)

    def ascend(self) -> None:
        self._depth -= 1

    def bracketed(self) -> str:
        """The text from the bracket here to its partner, unread."""
        start, depth = self.offset, 0
        if not self.at(("(", "<", "[", "{")):
            raise self.expected("a bracket")
        for found in _BRACKET.finditer(self.text, start):
            if found[0] == '"':
                raise self.error("this string is never closed", found.start())
            depth += (found[0] in "(<[{") - (found[0] in ")>]}")
            if not depth:
                self.move_to(found.end())
                return self.text[start : found.end()]
        raise self.error("this bracket is never closed")

    def expected(self, what: str) -> ParseError:
        found = _NEXT.match(self.text, self.offset)
        return self.error(f"expected {what}, found {repr(found[0]) if found else 'the end of the text'}")

    def error(self, message: str, offset: int | None = None) -> ParseError:
        return self.located(ParseError, message, self.offset if offset is None else offset)

    def located(self, kind: type[E], message: str, offset: int) -> E:
        """An error that shows the line at `offset`, and points at the spot."""
        text, offset = self.text, min(offset, len(self.text.rstrip()))
        start, line = text.rfind("\n", 0, offset) + 1, text.count("\n", 0, offset) + 1
        before = text[max(start, offset - _SHOWN) : offset].lstrip()
        excerpt = before + text[offset : offset + _SHOWN].partition("\n")[0]
        shown = "".join(each if each.isprintable() else " " for each in excerpt)
        place = f"{self.file}:{line}:{offset - start + 1}" if self.file else f"line {line}:{offset - start + 1}"
        return kind(f"{place}: {message[:400]}\n    {shown}\n    {' ' * len(before)}^")
