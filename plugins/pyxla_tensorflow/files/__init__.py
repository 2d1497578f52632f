"""TensorFlow's files. This module tells them apart by their first bytes."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal

from pyxla.provisional import clean, decode

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")

_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
# Field 1 is a node, whose fields 1 and 2 are a name and the name of an operation.
_BINARY_GRAPH = re.compile(rb"\x0a%b\x0a%b[\w.][\w./>-]*\x12%b[A-Z_a-z]" % (_LENGTH, _LENGTH, _LENGTH))
# Field 1 is the version, 1, and field 2 a meta graph that begins with its information or its graph.
_BINARY_MODEL = re.compile(rb"\x08\x01\x12%b[\x0a\x12]" % _LENGTH)
# After any comments, a field of a GraphDef, which is group 1, or a SavedModel's first.
_TEXT = re.compile(r"(?:\s|#[^\n]*\n)*+(?:(node|library|versions)\s*:?\s*[{<]|saved_model_schema_)")
_START_BYTES = 1 << 14


def kind_of(path: Path) -> Literal["GraphDef", "SavedModel"] | None:
    """What a file or a folder holds, if it is TensorFlow's."""
    try:
        if path.is_dir():
            return "SavedModel" if any((path / name).is_file() for name in SAVED_MODEL_FILES) else None
        if not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    except OSError:
        return None
    if text := _TEXT.match(clean(decode(start))):
        return "GraphDef" if text[1] else "SavedModel"
    if _BINARY_GRAPH.match(start):
        return "GraphDef"
    return "SavedModel" if _BINARY_MODEL.match(start) else None


def is_text(content: bytes) -> bool:
    """Whether it is in protobuf's text format."""
    return _TEXT.match(clean(decode(content[:_START_BYTES]))) is not None
