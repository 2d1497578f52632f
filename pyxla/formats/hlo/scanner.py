"""The tokens of HLO text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from pyxla.errors import Error
from pyxla.formats.source import Source
from pyxla.ir.cursor import COMMENT, SPACE, Cursor
from pyxla.ir.shape import Shape
from pyxla.ir.shape_text import ShapeSyntaxError, read_shape

T = TypeVar("T")

NAME = r"[A-Za-z_][\w.\-]*+"
STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'

_NAME = re.compile(rf"%?({NAME})")
_KEY = re.compile(rf",{SPACE}({NAME})\s*+=")
_INTEGER = re.compile(r"-?[0-9]++")
_STRING = re.compile(STRING)
# A string, a run of space and comments, a run of plain characters, or one that may end a value.
_PIECE = re.compile(rf'{STRING}|(?:\s++|{COMMENT})++|[^"\s/,()\[\]{{}}]++|[^"]')
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|[0-7]{1,2}|x[0-9a-fA-F]{1,2}|.)", re.DOTALL)
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
_SHORT_ESCAPES = {b"\n": rb"\n", b"\t": rb"\t", b'"': rb"\"", b"\\": rb"\\"}


class Scanner(Cursor):
    """A position in a text. Each method skips space and comments, then reads one thing or raises a `ParseError`."""

    def __init__(self, text: str, file: str = "", position: int = 0) -> None:
        super().__init__(text, position)
        self.source = Source(text, file)

    def name(self) -> str:
        return self.require(_NAME, "a name")[1]

    def key(self) -> re.Match[str] | None:
        """The `, key=` that starts another attribute, with the key as its group."""
        return self.match(_KEY)

    def integer(self) -> int:
        return self.to_integer(self.require(_INTEGER, "an integer")[0])

    def to_integer(self, digits: str) -> int:
        """The value of digits that were just read."""
        if len(digits) > 20 or not -(2**63) <= int(digits) < 2**63:
            raise self.error("this number is too large for 64 bits", self.position - 1)
        return int(digits)

    def integers(self, opening: str = "{", closing: str = "}") -> tuple[int, ...]:
        return self.items(self.integer, opening, closing)

    def items(self, item: Callable[[], T], opening: str = "{", closing: str = "}") -> tuple[T, ...]:
        """A list with commas, in brackets."""
        self.expect(opening)
        found = []
        while not self.take(closing):
            found.append(item())
            if not self.take(",") and not self.ahead(closing):
                raise self.expected(f"',' or {closing!r}")
        return tuple(found)

    def string(self) -> str:
        if found := self.match(_STRING):
            return unquote(found[0])
        raise self._unclosed() if self.ahead('"') else self.expected("a string in double quotes")

    def shape(self) -> Shape:
        try:
            shape, self.position = read_shape(self.text, self.position)
        except ShapeSyntaxError as error:
            raise self.error(error.reason, error.offset) from None
        return shape

    def value(self) -> str:
        """Any attribute's value, on one line: all up to a comma, a space or a closing bracket outside brackets."""
        start = self.skip_space()
        # A dictionary holds another language, in which only braces are sure to pair up.
        openers, closers = ("{", "}") if self.ahead("{") else ("{[(", "}])")
        pieces, depth = [], 0
        while found := _PIECE.match(self.text, self.position):
            piece = found[0]
            is_space = piece[0].isspace() or piece.startswith(("//", "/*"))
            if not depth and (is_space or piece in ",}])"):
                break
            depth += (piece in openers) - (piece in closers)
            pieces.append(" " if is_space else piece)
            self.position = found.end()
        if depth or self.text.startswith('"', self.position):
            raise self._unclosed(self.position if self.position < len(self.text) else start)
        if not pieces:
            raise self.expected("a value")
        return "".join(pieces)

    def error(self, reason: str, position: int | None = None) -> Error:
        return self.source.error(reason, self.position if position is None else position)

    def expected(self, what: str) -> Error:
        return self.source.expected(what, self.skip_space())

    def _unclosed(self, position: int | None = None) -> Error:
        return self.error("this is still unclosed where the text ends", position)


def unquote(spelling: str) -> str:
    """The value of a string with C's escapes. Bytes that are not UTF-8 become surrogates, as in `os.fsdecode`."""
    if "\\" not in spelling:
        return spelling[1:-1]
    return decode(_ESCAPE.sub(_unescape, encode(spelling[1:-1])))


def quote(value: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda found: _SHORT_ESCAPES.get(found[0], b"\\%03o" % found[0][0]), encode(value))
    return f'"{escaped.decode()}"'


def encode(value: str) -> bytes:
    return value.encode("utf-8", "surrogateescape")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def readable(value: str) -> str:
    """`value` with no stray bytes in it, for names that reports and protobuf strings will hold."""
    return value if value.isascii() else encode(value).decode("utf-8", "replace")


def _unescape(found: re.Match[bytes]) -> bytes:
    code = found[1]
    if code[0] in b"01234567":
        return bytes([int(code, 8)])
    return bytes([int(code[1:], 16) if len(code) > 1 else _CONTROLS.get(code[0], code[0])])
