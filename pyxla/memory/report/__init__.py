"""The report that explains a program's memory."""

from __future__ import annotations

import html
import json
from typing import TYPE_CHECKING

from pyxla.memory.report.census import Census
from pyxla.memory.report.document import as_document
from pyxla.memory.report.page import as_page
from pyxla.memory.report.text import as_text

if TYPE_CHECKING:
    from pyxla.memory.plan import Plan

__all__ = ["MemoryReport"]


class MemoryReport:
    """The peak of a plan, the arrays alive then with their source lines, and what became of each donation.

    `str` gives it as text, and a notebook shows it as the interactive page.
    """

    def __init__(self, plan: Plan) -> None:
        self._census = Census(plan)

    def __repr__(self) -> str:
        return as_text(self._census)

    def to_json(self) -> str:
        """The totals and every array at the peak, with a `format_version`."""
        return json.dumps(as_document(self._census), indent=1)

    def to_html(self) -> str:
        """One page that works offline: live bytes over time, a map of the arena, and the arrays at any point."""
        return as_page(self._census)

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script apart from the notebook's.
        size = 'style="width: 100%; height: 900px; border: 0"'
        return f'<iframe sandbox="allow-scripts" {size} srcdoc="{html.escape(self.to_html())}"></iframe>'
