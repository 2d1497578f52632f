"""From a file as someone saved it to the bytes or the text that a program wrote."""

from __future__ import annotations

import ast
import io
import json
import re
import warnings
from typing import IO

from pyxla.errors import ParseError
from pyxla.ir.limits import MAX_UNPACKED_BYTES

_COMPRESSED = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9]1AY)|(?P<xz>\xfd7zXZ)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LINE_PREFIX = r"(?:> ?)++|(?:[IWE]\d{4} |\d{4}-\d\d-\d\d )[^\]\n]{1,120}:\d+\] ?"
_PREFIXED_BRACE = re.compile(rf"(?m)^(?:{_LINE_PREFIX})\}}")
_PYTHON_STRING = re.compile(r"""(?m)^(?:Out\[\d+\]: )?((['"])(?:HloModule |module |#loc).*\\n.*\2)[ \t]*$""")


def decompress(data: bytes) -> bytes:
    """What gzip, bzip2 or xz data holds; any other data as it is."""
    if not (found := _COMPRESSED.match(data)):
        return data
    name, unpacked = found.lastgroup or "", io.BytesIO()
    try:
        with _unpacking(name, io.BytesIO(data)) as stream:
            while unpacked.tell() <= MAX_UNPACKED_BYTES and unpacked.write(stream.read(1 << 24)):
                pass
    except Exception as error:  # Each library has its own errors, and Python may have been built without one.
        raise ParseError(f"the {name} data is cut short or damaged: {error}") from None
    if unpacked.tell() > MAX_UNPACKED_BYTES:
        raise ParseError(f"the {name} data unpacks to more than {MAX_UNPACKED_BYTES:,} bytes; unpack it first")
    return unpacked.getvalue()


def _unpacking(name: str, packed: IO[bytes]) -> io.BufferedIOBase:
    """Each library is imported only for a file that needs it, since Python can be built without any of them."""
    if name == "gzip":
        import gzip

        return gzip.GzipFile(fileobj=packed)
    if name == "bzip2":
        import bz2

        return bz2.BZ2File(packed)
    import lzma

    return lzma.LZMAFile(packed)


def decode(data: bytes) -> str:
    """The text in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. A stray byte becomes U+FFFD."""
    return data.decode(json.detect_encoding(data), "replace")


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
