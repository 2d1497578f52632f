"""Binary StableHLO. Its encoding changes with MLIR, so jaxlib is asked to spell it as text."""

from __future__ import annotations

import struct

from pyxla.formats.stablehlo.through_jaxlib import Sizes, static_text

_MAGIC = b"ML\xefR"
_MODULE_FIELD = 13  # `mlir_module_serialized`, in the FlatBuffers table of an `Exported`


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


def bytecode_to_text(data: bytes, file: str, inputs: Sizes | None = None) -> str:
    return static_text(_exported_module(data) or data, file, inputs)
