"""What the readers of shapes and of whole HLO files share: a place in a text that has C's comments."""

from __future__ import annotations

import re

COMMENT = r"//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
SPACE = rf"\s*+(?:(?>{COMMENT})\s*+)*+"

_SPACE = re.compile(SPACE)


class Cursor:
    """Each method skips space and comments before it looks."""

    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position = position

    def skip_space(self) -> int:
        self.position = _SPACE.match(self.text, self.position).end()  # type: ignore[union-attr]
        return self.position

    def ahead(self, token: str) -> bool:
        return self.text.startswith(token, self.skip_space())

    def take(self, token: str) -> bool:
        found = self.ahead(token)
        if found:
            self.position += len(token)
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.expected(repr(token))

    def peek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.skip_space())

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.skip_space())
        if found:
            self.position = found.end()
        return found

    def require(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if found := self.match(pattern):
            return found
        raise self.expected(what)

    def expected(self, what: str) -> Exception:
        """The error for finding something else here."""
        raise NotImplementedError
