"""NAME.weights, and the C that binds it to an arena. docs/export.md has the format, which later versions keep."""

from __future__ import annotations

import hashlib
import re
import struct

from pyxla_cpu.export.constants import Packed, distinct
from pyxla_cpu.export.interface import Interface
from pyxla_cpu.export.text import filled, template

FORMAT_VERSION = 1
_MAGIC = b"PYXLAWTS"
_HEADER = struct.Struct("<8sIIQ32s8x")  # magic, format version, header bytes, file bytes, model id
_COMMENT = re.compile(r"/\*.*?\*/")


class WeightsFile:
    def __init__(self, interface: Interface) -> None:
        stored = distinct(interface.constants)
        packed = Packed(dict.fromkeys(stored.values()))
        self.size = _HEADER.size + packed.size
        self._offsets = [_HEADER.size + packed.offsets[stored[each]] for each in interface.constants]
        self._model_id = _model_id(interface, self._offsets)
        header = _HEADER.pack(_MAGIC, FORMAT_VERSION, _HEADER.size, self.size, self._model_id)
        self.chunks = [memoryview(header), *packed.chunks]

    def binding_text(self, name: str) -> str:
        offsets = self._offsets or [0]  # C has no empty arrays
        return template(
            "binding.c.in",
            name=name,
            NAME=name.upper(),
            magic=_MAGIC.decode(),
            version=FORMAT_VERSION,
            model_id=filled(f"0x{each:02x}" for each in self._model_id),
            count=len(self._offsets),
            offsets=filled(map(str, offsets)),
        )


def _model_id(interface: Interface, offsets: list[int]) -> bytes:
    """A digest of the code, and of where it expects each array. The arrays' values are no part of it, so the file of
    a model that was trained further fits the program that was built before. Nor are comments, which have paths."""
    layout = [(str(each.shape), offset) for each, offset in zip(interface.constants, offsets, strict=True)]
    digest = hashlib.sha256(repr((interface.name, layout)).encode())
    for function in (each for entry in interface.entries for each in entry.program.functions):
        digest.update(_COMMENT.sub("", "\n".join([function.name, *function.lines])).encode())
    return digest.digest()
