"""The C names of a model, of its entry points and of its arrays."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pyxla import ArgumentError

# Keywords of C and C++, lower-case macros of common headers and compilers, and what the entry points use themselves.
_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do
    double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires restrict return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile
    wchar_t while xor xor_eq
    complex imaginary noreturn errno stdin stdout stderr math_errhandling linux unix i386 mips sparc sun near far small
    emit signals slots interface
    size_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t arena args results
"""
# NAME.h would hide a system header from a build that searches the folder, or NAME is a target of CMake's own.
_TAKEN_NAMES = """
    alloca assert complex ctype endian errno features fenv float inttypes limits locale math mpi pthread sched setjmp
    signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings time unistd wchar
    all clean help install
"""
_LONGEST_NAME = 100


def require_names(name: object, entry_points: Iterable[object]) -> None:
    _require_identifier("the name", name)
    if str(name).lower() in _TAKEN_NAMES.split() or name == "pyxla":
        raise ArgumentError(f"the name {name!r} belongs to a C header, a build target or pyxla itself; choose another")
    by_macro: dict[str, object] = {}
    for entry in entry_points:
        _require_identifier("the entry point", entry)
        if (other := by_macro.setdefault(str(entry).upper(), entry)) != entry:
            raise ArgumentError(f"the entry points {other!r} and {entry!r} would have the same macros; rename one")


def _require_identifier(what: str, name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name) and len(name) <= _LONGEST_NAME):
        raise ArgumentError(
            f"{what} {name!r} cannot be part of C names: use a letter, then up to {_LONGEST_NAME - 1} letters, digits "
            "and single underscores between them"
        )


def private_prefix(name: str) -> str:
    """What a model's inner names start with. No model's name has two underscores in a row, so they never clash."""
    return f"{name}__"


def joined(*words: str) -> str:
    return "_".join(filter(None, words))


class Names:
    """Gives out identifiers in lower case, which few macros are. No two arrays of a model get the same macros."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._reserved = {*_RESERVED.split(), *reserved}
        self._counts: dict[str, int] = {}

    def take(self, label: str, kind: str, entry: str = "") -> str:
        """A name for the array that the user calls `label`. `kind` goes in front of one that will not do alone."""
        stem = "_".join(re.findall(r"[a-z0-9]+", label.lower()))[-_LONGEST_NAME:].lstrip("_")
        if not stem[:1].isalpha() or stem in self._reserved:
            stem = joined(kind, stem)
        name, key = stem, joined(entry.lower(), stem)
        while (macro := joined(entry.lower(), name)) in self._counts or not self._reserved.isdisjoint([name, macro]):
            self._counts[key] = self._counts.get(key, 1) + 1
            name = f"{stem}_{self._counts[key]}"
        self._counts[macro] = 1
        return name
