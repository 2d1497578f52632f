"""StableHLO and CHLO, read into HLO.

`parser` turns MLIR text into the operations of `syntax`; `reader` and `scope` walk them, and hand each to its rule in
`rules`. The reader is imported on first use, so that telling the format of a file stays cheap.
"""

from pyxla.formats.stablehlo.bytecode import bytecode_to_text, looks_like_bytecode
from pyxla.formats.stablehlo.search import find_module
from pyxla.ir import Module

__all__ = ["looks_like_bytecode", "looks_like_stablehlo", "read_bytecode", "read_text"]


def looks_like_stablehlo(text: str) -> bool:
    return find_module(text) is not None


def read_text(text: str, *, file: str = "") -> Module:
    """The module that StableHLO text spells, in pretty or generic form. `file` names it in errors."""
    from pyxla.formats.stablehlo.reader import read_module

    return read_module(text, file, find_module(text) or 0)


def read_bytecode(data: bytes, *, file: str = "") -> Module:
    """The module in MLIR bytecode, a StableHLO portable artifact, or a serialized `jax.export.Exported`."""
    return read_text(bytecode_to_text(data, file), file=file)
