"""What the exported files share: templates, comments, and the start and end of a source file."""

from __future__ import annotations

import string
import textwrap
from collections.abc import Iterable
from pathlib import Path

WIDTH = 120
_TEMPLATES = Path(__file__).parent / "templates"


class _Template(string.Template):
    """Placeholders are spelled `@key@`, since make, CMake and JavaScript all have their own use for `$`."""

    pattern = r"@(?P<named>\w+)@"  # type: ignore[assignment]


def template(file: str, /, **values: object) -> str:
    """The text of a template, with its values filled in. A line that only holds an empty value is left out."""
    empty = {f"@{key}@" for key, value in values.items() if value == ""}
    lines = (_TEMPLATES / file).read_text(encoding="utf-8").splitlines(keepends=True)
    return _Template("".join(line for line in lines if line.strip() not in empty)).substitute(values)


def prose(*paragraphs: str) -> str:
    """A comment of several paragraphs. One that starts with a space is a table, and stays as it is."""
    wrapped = [
        each if each.startswith(" ") else textwrap.fill(each, WIDTH - 6, break_on_hyphens=False)
        for each in paragraphs
        if each
    ]
    lines = "\n\n".join(wrapped).splitlines()
    return "/* " + "\n".join([lines[0], *(f" * {line}".rstrip() for line in lines[1:])]) + " */"


def table(rows: Iterable[tuple[str, ...]]) -> str:
    """Rows in aligned columns, as a paragraph for `prose`."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def listed(opening: str, items: Iterable[str], closing: str) -> str:
    """Items between commas: on one line if they fit, and else one a line."""
    items = list(items)
    if len(line := opening + ", ".join(items) + closing) <= WIDTH:
        return line
    indent = " " * (len(opening) - len(opening.lstrip()) + 4)
    return f"{opening}\n" + ",\n".join(indent + each for each in items) + closing


def filled(items: Iterable[str]) -> str:
    """The inside of a long initializer: as many short items as fit on each line."""
    return textwrap.fill(", ".join(items), WIDTH, initial_indent="    ", subsequent_indent="    ")


def source_file(subject: str, code: str) -> str:
    return template("source.c.in", subject=subject, code=code.strip())
