"""A table in Markdown, which is printed as it grows, and may then replace one on the performance page."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


class Table:
    def __init__(self, *headings: str) -> None:
        self._lines: list[str] = []
        self._width = len(headings)
        self.add(*headings)
        self.add("---", *["---:"] * (len(headings) - 1))

    def add(self, *cells: str) -> None:
        self._lines.append(f"| {' | '.join(cells)} |")
        print(self._lines[-1], flush=True)

    def add_averages(self, title: str, ratios: Sequence[Sequence[float]]) -> None:
        """`ratios` has the last cells of some rows."""
        for name, average in ("geometric mean", statistics.geometric_mean), ("median", statistics.median):
            cells = [f"**{average(column):.2f}**" for column in zip(*ratios, strict=True)]
            self.add(f"**{title}**, {name}", *[""] * (self._width - 1 - len(cells)), *cells)

    def write(self, name: str) -> None:
        block = re.compile(rf"(?s)(?<=<!-- generated: {name} -->\n).*?(?=<!-- end -->)")
        PAGE.write_text(block.sub(lambda _: "\n".join([*self._lines, ""]), PAGE.read_text(), count=1))
