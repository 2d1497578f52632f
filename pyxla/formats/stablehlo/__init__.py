"""StableHLO and CHLO, read into HLO.

`parser` turns MLIR text into the operations of `syntax`; `reader` and `scope` walk them, and hand each to its rule in
`rules`. The reader is imported on first use, so that telling the format of a file stays cheap.
"""

from pyxla.errors import UnsupportedError
from pyxla.formats.stablehlo.bytecode import bytecode_to_text, looks_like_bytecode
from pyxla.formats.stablehlo.search import find_end, find_module
from pyxla.formats.stablehlo.through_jaxlib import Sizes, has_jaxlib, static_text
from pyxla.ir import Module

__all__ = ["looks_like_bytecode", "looks_like_stablehlo", "read_bytecode", "read_text"]


def looks_like_stablehlo(text: str) -> bool:
    return find_module(text) is not None


def read_text(text: str, *, file: str = "", inputs: Sizes | None = None) -> Module:
    """The module that StableHLO text spells, in pretty or generic form. `file` names it in errors.

    `inputs` has the dimensions of arguments, by name, for a module that leaves some of them symbolic.
    """
    from pyxla.formats.stablehlo.reader import read_module

    start = find_module(text) or 0
    try:
        if inputs is None:
            return read_module(text, file, start)
    except UnsupportedError:
        if not (has_jaxlib() and ("@shape_assertion" in text or "jax.uses_shape_polymorphism = true" in text)):
            raise
    # An export that was called on concrete arrays has all its sizes, and any other is told which it lacks.
    return read_module(static_text(text[start : find_end(text)].encode(), file, inputs), file, 0)


def read_bytecode(data: bytes, *, file: str = "", inputs: Sizes | None = None) -> Module:
    """The module in MLIR bytecode, a StableHLO portable artifact, or a serialized `jax.export.Exported`."""
    return read_text(bytecode_to_text(data, file, inputs), file=file)
