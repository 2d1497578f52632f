"""What the exported files share: templates, comments, and the start and end of a source file."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

WIDTH = 120
_TEMPLATES = Path(__file__).parent / "templates"


def template(file: str, /, **values: object) -> str:
    """The text of a template, with each `@key@` replaced. A line that only holds an empty value is left out."""
    text = (_TEMPLATES / file).read_text(encoding="utf-8")
    text = re.sub(r"(?m)^ *@(\w+)@\n", lambda match: match[0] if values[match[1]] else "", text)
    return re.sub(r"@(\w+)@", lambda match: str(values[match[1]]), text)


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


def source_file(subject: str, code: str) -> str:
    return template("source.c.in", subject=subject, code=code.strip())
