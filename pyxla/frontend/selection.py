"""Options such as `static_argnums` and `static_argnames`, which pick arguments however they are passed."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from pyxla.donation import argument_numbers
from pyxla.errors import ArgumentError


@dataclass(frozen=True)
class Selection:
    """Some of a function's arguments: by position, where a negative one counts from the end, and by keyword."""

    numbers: frozenset[int]
    names: frozenset[str]

    def __bool__(self) -> bool:
        return bool(self.numbers or self.names)

    def has(self, position: int, count: int) -> bool:
        """Whether it picks this one of `count` positional arguments."""
        return position in self.numbers or position - count in self.numbers


def positional_names(fn: Callable[..., Any]) -> list[str]:
    """The names of the function's first parameters, as far as it has any."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def select(
    fn: Callable[..., Any], option: str, argnums: int | Iterable[int] | None, argnames: str | Iterable[str] | None
) -> Selection:
    """What `OPTION_argnums` and `OPTION_argnames` pick. As in JAX, either one alone implies the other."""
    numbers = set(argument_numbers(f"{option}_argnums", argnums))
    names = {argnames} if isinstance(argnames, str) else set(argnames or ())
    if not (numbers or names):
        return Selection(frozenset(), frozenset())
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        return Selection(frozenset(numbers), frozenset(names))

    kinds = {each.kind for each in parameters}
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    keywords = {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    unknown: list[object] = []
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        unknown += sorted(number for number in numbers if not -len(positional) <= number < len(positional))
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        unknown += sorted(names - keywords)
    if unknown:
        raise ArgumentError(f"{getattr(fn, '__name__', fn)} has no argument {unknown[0]!r} to treat as {option}")

    either = {number: each.name for number, each in enumerate(positional) if each.name in keywords}
    if not names:
        names = {name for number, name in either.items() if number in numbers}
    elif not numbers:
        numbers = {number for number, name in either.items() if name in names}
    return Selection(frozenset(numbers), frozenset(names))
