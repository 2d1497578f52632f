"""Binary StableHLO. Its encoding changes with MLIR, so jaxlib is asked to spell it as text."""

from __future__ import annotations

import importlib.util
import struct
import subprocess
import sys
from pathlib import Path

from pyxla.errors import ParseError, UnsupportedError

_MAGIC = b"ML\xefR"
_MODULE_FIELD = 13  # `mlir_module_serialized`, in the FlatBuffers table of an `Exported`
_SECONDS = 300


def looks_like_bytecode(data: bytes) -> bool:
    """Whether `data` is MLIR bytecode, or a serialized `jax.export.Exported` with some inside."""
    return data.startswith(_MAGIC) or _exported_module(data) is not None


def _exported_module(data: bytes) -> bytes | None:
    """The file points to a table, that back to a list of its fields' offsets, and the field on to a vector of bytes."""

    def number(code: str, offset: int) -> int:
        if offset < 0:
            raise struct.error  # it would count from the end
        return int(struct.unpack_from(code, data, offset)[0])

    try:
        table = number("<I", 0)
        offsets = table - number("<i", table)
        field = table + number("<H", offsets + 4 + 2 * _MODULE_FIELD)
        vector = field + number("<I", field)
        size = number("<I", vector)
    except struct.error:
        return None
    return data[vector + 4 : vector + 4 + size] if data.startswith(_MAGIC, vector + 4) else None


def bytecode_to_text(data: bytes, file: str) -> str:
    place = f"{file}: " if file else ""
    if importlib.util.find_spec("jaxlib") is None:
        raise UnsupportedError(f"{place}reading StableHLO bytecode needs jaxlib: pip install 'pyxla-compiler[jax]'")
    # MLIR's reader trusts its input, and may abort on a damaged file, so it gets a process of its own.
    command = [sys.executable, "-P", str(Path(__file__).with_name("print_bytecode.py"))]
    try:
        done = subprocess.run(command, input=_exported_module(data) or data, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise ParseError(f"{place}jaxlib did not finish reading this bytecode in {_SECONDS} s") from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise ParseError(f"{place}this StableHLO bytecode is damaged, or newer than the installed jaxlib: {reason}")
    return done.stdout.decode(errors="replace")
