"""The tokens of MLIR text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pyxla.errors import Error, ParseError
from pyxla.formats.source import Source
from pyxla.ir.limits import MAX_BRACKET_DEPTH

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
WORD = re.compile(r"[A-Za-z_][\w$.]*+")

_STRING = re.compile(STRING)
_SPACE = re.compile(r"(?:\s++|//[^\n]*+)*+")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_BRACKET = re.compile(rf'{STRING}|->|[()<>\[\]{{}}"]')


def unquote(quoted: str) -> str:
    """The text of a string literal, whose escapes spell UTF-8 bytes."""
    if "\\" not in quoted:
        return quoted[1:-1]

    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)

    return _ESCAPE.sub(unescape, quoted[1:-1].encode(errors="replace")).decode(errors="backslashreplace")


class Scanner:
    """`position` always rests on the start of a token: space and comments are passed as soon as they are met.

    HLO's scanner skips them before each look instead. MLIR's grammar tries many tokens at one spot, so this is faster.
    """

    def __init__(self, text: str, file: str) -> None:
        self.text, self.source = text, Source(text, file)
        self._depth = 0
        self.move_to(0)

    def move_to(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        assert space
        self.position = space.end()

    def ahead(self, token: str | tuple[str, ...]) -> bool:
        return self.text.startswith(token, self.position)

    def take(self, token: str) -> bool:
        found = self.text.startswith(token, self.position)
        if found:
            self.move_to(self.position + len(token))
        return found

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.take(token):
                raise self.expected(f"'{token}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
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
        return unquote(self.require(_STRING, "a closed string")[0]) if self.ahead('"') else self.require(WORD, what)[0]

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stop at each item of a bracketed list, for the caller to read it."""
        self.descend(opening)
        while not self.take(closing):
            yield
            if not self.take(",") and not self.ahead(closing):
                raise self.expected(f"',' or '{closing}'")
        self.ascend()

    def descend(self, opening: str) -> None:
        self._depth += 1
        if self._depth > MAX_BRACKET_DEPTH:
            raise self.error(f"brackets may nest at most {MAX_BRACKET_DEPTH} deep")
        self.expect(opening)

    def ascend(self) -> None:
        self._depth -= 1

    def bracketed(self) -> str:
        """The text from the bracket here to its partner, unread."""
        start, depth = self.position, 0
        if not self.ahead(("(", "<", "[", "{")):
            raise self.expected("a bracket")
        for found in _BRACKET.finditer(self.text, start):
            if found[0] == '"':
                raise self.error("this string is never closed", found.start())
            depth += (found[0] in "(<[{") - (found[0] in ")>]}")
            if not depth:
                self.move_to(found.end())
                return self.text[start : found.end()]
        raise self.error("this bracket is never closed")

    def error(self, reason: str, position: int | None = None, kind: type[Error] = ParseError) -> Error:
        return self.source.error(reason, self.position if position is None else position, kind)

    def expected(self, what: str) -> Error:
        return self.source.expected(what, self.position)
