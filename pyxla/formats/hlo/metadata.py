"""An instruction's `metadata={...}` in HLO text, and the tables in which its stack frame is looked up."""

from __future__ import annotations

import re
from typing import Any

from pyxla.formats.hlo.scanner import NAME, STRING, Scanner, quote, readable, unquote
from pyxla.ir import Metadata

PLAIN_METADATA = re.compile(rf"\{{(?: ?\w++=(?:{STRING}|[0-9]{{1,9}}+))*+\}}")
"""As XLA prints it, with only strings and numbers."""

_PLAIN_FIELD = re.compile(rf"(\w++)=({STRING}|[0-9]++)")
_KEY = re.compile(rf"({NAME})\s*+=")
_TABLE = re.compile(r"(FileNames|FunctionNames|FileLocations|StackFrames)(?=\s)(?!\s*[({])")
_ROW = re.compile(r"[0-9]{1,18}(?=\s+[\"{])")


class MetadataReader:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._rows: dict[tuple[str, int], Any] = {}  # a string or a record, by its table and its number
        self._known: dict[str, Metadata] = {}

    def read_tables(self) -> None:
        """Those that come next, if any do."""
        scanner = self._scanner
        while table := scanner.match(_TABLE):
            while row := scanner.match(_ROW):
                self._rows[table[1], int(row[0])] = scanner.string() if scanner.ahead('"') else self._record()

    def read(self) -> Metadata:
        plain = self._scanner.match(PLAIN_METADATA)
        return self.of_text(plain[0]) if plain else self._resolve(self._record())

    def of_text(self, plain: str) -> Metadata:
        """For a match of `PLAIN_METADATA`. The same text gives the same object."""
        if plain not in self._known:
            self._known[plain] = self._resolve(dict(_PLAIN_FIELD.findall(plain)))
        return self._known[plain]

    def _record(self) -> dict[str, str]:
        """`{key=value key=value}`"""
        scanner, found = self._scanner, {}
        scanner.expect("{")
        while not scanner.take("}"):
            key = scanner.require(_KEY, "key=value or '}'")[1]
            found[key] = scanner.value()
            scanner.take(",")
        return found

    def _resolve(self, record: dict[str, str]) -> Metadata:
        """A frame's number stands for the innermost frame of the user's code. What does not resolve is left out."""
        op_type, op_name, file = (unquote(record.get(key, '""')) for key in ("op_type", "op_name", "source_file"))
        line = _number(record, "source_line")
        if not file:
            frame = self._rows.get(("StackFrames", _number(record, "stack_frame_id")))
            location = self._rows.get(("FileLocations", _number(frame, "file_location_id")))
            if isinstance(name := self._rows.get(("FileNames", _number(location, "file_name_id"))), str):
                file, line = name, _number(location, "line")
        return Metadata(readable(op_type), readable(op_name), readable(file), line)


def _number(record: object, key: str) -> int:
    digits = record.get(key, "") if isinstance(record, dict) else ""
    return int(digits) if digits.isdecimal() and len(digits) < 10 else 0


def spell_metadata(metadata: Metadata) -> str:
    """The attribute with its comma, or nothing."""
    texts = {"op_type": metadata.op_type, "op_name": metadata.op_name, "source_file": metadata.source_file}
    fields = [f"{key}={quote(text)}" for key, text in texts.items() if text]
    if metadata.source_line > 0:
        fields.append(f"source_line={metadata.source_line}")
    return f", metadata={{{' '.join(fields)}}}" if fields else ""
