"""The report as one HTML file that needs no network: page.html, with its style, script and data inside."""

from __future__ import annotations

import json
from pathlib import Path
from string import Template
from typing import Any

from pyxla.memory.assignment import Space
from pyxla.memory.report.census import Array, Census, Usage
from pyxla.memory.report.document import donations, totals
from pyxla.memory.report.notes import notes
from pyxla.memory.report.text import describe_plan


def as_page(census: Census) -> str:
    texts, sources = _Texts(), census.sources
    origins = {array.origin for usage in census.usages for array in usage.arrays}
    data = {
        "name": census.name,
        "plan": describe_plan(census),
        "notes": list(notes(census)),
        "points": [[texts[each or ""] for each in point] for point in census.points],
        "spaces": [_space(usage, texts) for usage in census.usages],
        "origins": [(each, sources.short(each), sources.code(each)) for each in sorted(origins)],
        "donations": donations(census),
        "texts": list(texts),
    }
    # With no "<" in it, no name can end the script element that holds the data.
    encoded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Template(_read("page.html")).substitute(style=_read("page.css"), script=_read("page.js"), data=encoded)


class _Texts(dict[str, int]):
    """Numbers each text, so that the page holds a long path or shape once."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def _space(usage: Usage, texts: _Texts) -> dict[str, Any]:
    # The map shows the arena, and above it those results that lend their storage to temporaries.
    extents: dict[int, int] = {}
    for array in usage.arrays:
        if array.location.space is Space.RESULT:
            _, result, offset = array.location
            extents[result] = max(extents.get(result, 0), offset + array.bytes)
    lenders = {a.location.index for a in usage.arrays if a.location.space is Space.RESULT and a.kind == "temporary"}
    bases, top = {(Space.ARENA, usage.memory_space): 0}, usage.arena.size
    for result in sorted(lenders):
        bases[Space.RESULT, result] = top
        top += extents[result]

    def row(array: Array) -> list[int]:
        """In the order that `unpack` in page.js reads."""
        base = bases.get((array.location.space, array.location.index))
        words = array.argument or array.label, str(array.shape), array.kind, array.origin, array.operation
        address = -1 if base is None else base + array.location.offset
        return [*(texts[each] for each in words), array.bytes, array.padding_bytes, array.first, array.last, address]

    return {**totals(usage), "peak_point": usage.peak_point, "map_bytes": top, "arrays": list(map(row, usage.arrays))}


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")
