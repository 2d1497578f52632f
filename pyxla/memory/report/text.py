"""The report for a terminal."""

from __future__ import annotations

import posixpath
import textwrap
from collections.abc import Iterator, Sequence

from pyxla.memory.report.census import Census, Usage
from pyxla.memory.report.notes import notes
from pyxla.memory.report.sources import Sources
from pyxla.memory.report.units import spell_bytes

_ROWS = 12
_NOTE_WIDTH = 100


def as_text(census: Census) -> str:
    lines = [f"Memory of {census.name}, {describe_plan(census)}"]
    for note in notes(census):
        lines += ["", *textwrap.wrap(f"Note: {note}", _NOTE_WIDTH, break_on_hyphens=False)]
    for usage in census.usages:
        if len(census.usages) > 1:
            lines += ["", f"== Memory space {usage.memory_space} =="]
        lines += ["", *_totals(usage), "", *_peak(census, usage)]
    if census.donations:
        lines += ["", *_donations(census)]
    return "\n".join(map(_printable, lines))


def describe_plan(census: Census) -> str:
    return "fused and scheduled as pyxla compiles it for a CPU" if census.optimized else "planned as written"


def _totals(usage: Usage) -> Iterator[str]:
    reused = f"{spell_bytes(usage.alias_bytes)} of them in donated arguments" if usage.alias_bytes else ""
    rows = [
        ("arguments", usage.argument_bytes, ""),
        ("results", usage.result_bytes, reused),
        ("temporaries", usage.arena.size, _against_bound(*usage.arena)),
    ]
    if usage.scratch_bytes:
        rows.append(("scratch", usage.scratch_bytes, ""))
    rows.append(("total", usage.total_bytes, ""))
    if usage.constant_bytes:
        rows.append(("constants", usage.constant_bytes, "held by the program, not counted"))
    return _table("<><", [(name, spell_bytes(count), note) for name, count, note in rows])


def _against_bound(size: int, bound: int) -> str:
    if size > bound:
        return f"{spell_bytes(size - bound)} above its lower bound for this order, {spell_bytes(bound)}"
    return "at its lower bound for this order" if size else ""


def _peak(census: Census, usage: Usage) -> Iterator[str]:
    point, peak = census.points[usage.peak_point], usage.peak_bytes
    where = f"%{point.name} ({point.opcode}) in %{point.computation}" if usage.peak_point else "the start"
    source = f", {posixpath.basename(point.source)}" if point.source else ""
    yield f"Peak: {spell_bytes(peak)} alive at {where}{source}"
    if not peak:
        return
    if padding := sum(array.padding_bytes for array in usage.at_peak):
        yield f"Of that, {spell_bytes(padding)} ({padding / peak:.0%}) is padding."
    yield from ("", *_by_source_line(census.sources, usage))
    yield from ("", *_largest_arrays(usage, is_padded=padding > 0))


def _by_source_line(sources: Sources, usage: Usage) -> Iterator[str]:
    yield f"By source line, in {sources.folder}:" if sources.folder else "By source line:"
    rows = []
    for source, size, count in usage.by_origin[:_ROWS]:
        percent = f"{size / usage.peak_bytes:.0%}"
        rows.append((spell_bytes(size), percent, _arrays(count), sources.short(source), sources.code(source)))
    yield from _table(">>><<", rows)
    if rest := usage.by_origin[_ROWS:]:
        yield f"  and {spell_bytes(sum(share.bytes for share in rest))} from {len(rest)} more"


def _largest_arrays(usage: Usage, is_padded: bool) -> Iterator[str]:
    yield "Largest arrays:"
    rows = [("bytes", "padding" if is_padded else "", "shape", "kind", "name", "from")]
    for array in usage.at_peak[:_ROWS]:
        origin = array.argument or posixpath.basename(array.source or "") or array.operation
        sizes = spell_bytes(array.bytes), spell_bytes(array.padding_bytes) if array.padding_bytes else ""
        rows.append((*sizes, str(array.shape), array.kind, array.label, origin))
    yield from _table(">><<<<", rows)
    if rest := usage.at_peak[_ROWS:]:
        yield f"  and {spell_bytes(sum(array.bytes for array in rest))} in {len(rest)} more"


def _donations(census: Census) -> Iterator[str]:
    unused = [each for each in census.donations if not each.used]
    used = [each for each in census.donations if each.used]
    yield f"Donations: {len(used)} of {len(census.donations)} used"
    shown = unused + (used if len(used) <= _ROWS else [])
    yield from _table("<<<", [(each.argument, "used" if each.used else "UNUSED", each.reason) for each in shown])


def _arrays(count: int) -> str:
    return f"{count} array{'s' if count > 1 else ' '}"


def _table(alignments: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """`alignments` has "<" or ">" for each column. An empty column is left out."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        yield "".join(f"  {cell:{alignment}{width}}" for cell, alignment, width in cells if width).rstrip()


def _printable(line: str) -> str:
    """Names are the user's text, which must not be able to steer a terminal."""
    return line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
