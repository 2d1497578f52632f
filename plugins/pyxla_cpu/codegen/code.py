"""The text of one C function. Each value is defined once, in the outermost scope that has all its operands."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from pyxla import ElementType
from pyxla.provisional import Array

_UNSAFE = re.compile(r"[^A-Za-z0-9 _.,:;()<>=+%#@'\[\]{}/-]")
_LONGEST_COMMENT = 300


@dataclass(slots=True, eq=False, repr=False)
class Value:
    """A name or literal in C. A vector of pred is held as a mask: signed integers that are 0 or -1."""

    text: str
    type: ElementType
    width: int = 1
    depth: int = 0  # of the scope that defines it
    volatile: bool = False  # it read something that may be written while that scope is open

    def spelled(self, text: str) -> Value:
        return Value(text, self.type, self.width, self.depth, self.volatile)

    def tied(self, depth: int, volatile: bool) -> Value:
        return Value(self.text, self.type, self.width, depth, volatile)


class _Scope(NamedTuple):
    indent: str
    lines: list[str]
    known: list[Hashable]
    pointers: dict[tuple[ElementType, str, int], str]  # their names, by type, start and stride


class Code:
    """`known` has the values that can be used here, by their text and by the scalars that they stand for."""

    def __init__(self) -> None:
        self.known: dict[Hashable, Value] = {}
        self.floor = 0  # nothing is defined further out than this
        self.depth = 0  # of the innermost open scope
        self._scopes = [_Scope("", [], [], {})]
        self._volatile: list[Hashable] = []
        self._names = 0

    @property
    def lines(self) -> list[str]:
        return self._scopes[0].lines

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def line(self, text: str, depth: int = -1) -> None:
        scope = self._scopes[depth]
        scope.lines.append(scope.indent + text)

    def define(self, spelling: str, text: str, element_type: ElementType, width: int, uses: Sequence[Value]) -> Value:
        """A name for the expression `text` of the C type `spelling`."""
        key = spelling, text
        if (found := self.known.get(key)) is None:
            depth, volatile = self.floor, False
            for each in uses:
                depth, volatile = each.depth if each.depth > depth else depth, volatile or each.volatile
            found = Value(self.name("t"), element_type, width, depth, volatile)
            self.line(f"{spelling}{'' if spelling[-1] == '*' else ' '}{found.text} = {text};", depth)
            self.remember(key, found)
        return found

    def moving(self, start: Value, stride: int, depth: int) -> Value:
        """The pointer `start + stride * i`, for the counter of the loop at `depth`, which is left to define it."""
        name = self._scopes[depth].pointers.setdefault((start.type, start.text, stride), self.name("p"))
        return Value(name, start.type, 1, depth)

    def remember(self, key: Hashable, value: Value) -> None:
        """Keep `value` in `known` for as long as it holds."""
        self.known[key] = value
        self._scopes[value.depth if value.depth > self.floor else self.floor].known.append(key)
        if value.volatile:
            self._volatile.append(key)

    def now(self) -> Value:
        """Something to use that ties a definition to this point of the program."""
        return Value("", ElementType.PRED, 1, self.depth, True)

    def forget_volatile(self) -> None:
        for key in self._volatile:
            self.known.pop(key, None)
        self._volatile.clear()

    @contextmanager
    def scope(self, head: str | Callable[[_Scope], str]) -> Iterator[None]:
        """Braces. They join the text when they close, so what leaves them meanwhile comes before them."""
        self.forget_volatile()
        self._scopes.append(scope := _Scope("    " * (self.depth + 1), [], [], {}))
        self.depth += 1
        yield
        self.depth -= 1
        self._scopes.pop()
        for key in scope.known:
            self.known.pop(key, None)
        self.line(f"{head if isinstance(head, str) else head(scope)} {{".lstrip())
        self._scopes[-1].lines.extend(scope.lines)
        self.line("}")

    def loop(self, counter: str, first: str, limit: str, pragma: str) -> AbstractContextManager[None]:
        """Each step adds to its `moving` pointers: strength reduction, on which gcc would spend a tenth of its time."""

        def head(scope: _Scope) -> str:
            test, steps = f"{counter} < {limit}", [f"{counter}++"]
            for (dtype, start, stride), name in scope.pointers.items():
                self.line(f"any_{dtype} *{name} = {_moved(start, first, stride)};")
                test, steps = f"{name} < {_moved(start, limit, stride)}", [*steps, f"{name} += {stride}"]
            return f"{pragma}for (ptrdiff_t {counter} = {first}; {test}; {', '.join(steps)})"

        return self.scope(head)


def _moved(start: str, steps: str, stride: int) -> str:
    return start if steps == "0" else f"{start} + {int(steps) * stride if steps.isdigit() else f'({steps}) * {stride}'}"


def pointer(array: Array, address: str) -> str:
    """The declaration of an array that is stored at `address`."""
    return f"any_{array.type} *{array.name} = (void *){address};"


def harmless(text: str) -> str:
    """Any text, fit to stand anywhere in a comment that keeps a space around it."""
    return _UNSAFE.sub("_", text)[:_LONGEST_COMMENT]


def comment(text: str) -> str:
    return f"/* {harmless(text)} */"
