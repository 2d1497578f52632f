"""From a file as someone saved it to the bytes or the text that a program wrote."""

from __future__ import annotations

import ast
import codecs
import importlib
import io
import re
import warnings

from pyxla.errors import ParseError
from pyxla.ir.limits import MAX_UNPACKED_BYTES

_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_COMPRESSED = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9]1AY)|(?P<xz>\xfd7zXZ)")
_LIBRARIES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}
_CONTROL_BYTE = re.compile(rb"[\x00-\x06\x10-\x19]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LINE_PREFIX = r"(?:> ?)++|(?:[IWE]\d{4} |\d{4}-\d\d-\d\d )[^\]\n]{1,120}:\d+\] ?"
_PREFIXED_BRACE = re.compile(rf"(?m)^(?:{_LINE_PREFIX})\}}")
_PYTHON_STRING = re.compile(r"""(?m)^(?:Out\[\d+\]: )?((['"])(?:HloModule |module |#loc).*\\n.*\2)[ \t]*$""")


def decompress(data: bytes) -> bytes:
    """What gzip, bzip2 or xz data holds; any other data as it is."""
    if data.startswith(b"PK\x03\x04"):
        raise ParseError("this is a zip archive; unpack it, and name the module's file")
    if not (found := _COMPRESSED.match(data)):
        return data
    name, unpacked = found.lastgroup or "", io.BytesIO()
    try:
        with importlib.import_module(_LIBRARIES[name]).open(io.BytesIO(data)) as stream:
            while unpacked.tell() <= MAX_UNPACKED_BYTES and unpacked.write(stream.read(1 << 24)):
                pass
    except Exception as error:  # Each library has its own errors, and Python may have been built without one.
        raise ParseError(f"the {name} data is cut short or damaged: {error}") from None
    if unpacked.tell() > MAX_UNPACKED_BYTES:
        raise ParseError(f"the {name} data unpacks to more than {MAX_UNPACKED_BYTES:,} bytes; unpack it first")
    return unpacked.getvalue()


def decode(data: bytes) -> str | None:
    """The text in `data`, or None if it is binary."""
    encoding = next((name for mark, name in _ENCODINGS.items() if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and _CONTROL_BYTE.search(data, 0, 1 << 16):
        return None
    return data.decode(encoding, "replace")


def clean(text: str) -> str:
    """The text without what a terminal, a logger or a quotation added to it. Lines keep their numbers."""
    text = text.removeprefix("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = _COLOUR.sub("", text.encode("utf-8", "replace").decode())
    if _PREFIXED_BRACE.search(text):
        text = re.sub(rf"(?m)^(?:{_LINE_PREFIX})", "", text)
    if shown := _PYTHON_STRING.search(text):  # An interpreter showed the string, and did not print it.
        try:
            with warnings.catch_warnings(action="ignore"):
                return str(ast.literal_eval(shown[1]))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass
    return text
