"""Reads ONNX models. It is a whole front end on pyxla's public interface.

    tensors.py   element types and stored tensors, in the model's file or beside it
    graph.py     the model as plain Python data, and the order of its nodes
    reader.py    from the options of `pyxla.load` to a module
    walk.py      runs a graph's nodes on a tracer, each by its rule or by its function's body
    site.py      what a rule is told about its node
    layout.py    keeps images with their channels last
    weights.py   rearranges constants while loading
    integer.py   matmuls and convolutions of quantized tensors
    rules/       one rule an operator, written with the arrays of `pyxla_tensors`

Every process that uses pyxla loads this module, so it imports the rest, and onnx, only to read a model.
"""

from __future__ import annotations

import importlib.util
import re
from pathlib import Path
from typing import Any

from pyxla import Module, UnsupportedError
from pyxla.plugin import Reader, hookimpl

# Field 1 of a ModelProto is the IR version, 3 or more, and one of the fields 2 to 8 follows.
_START = re.compile(rb"\x08[\x03-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")


@hookimpl
def pyxla_readers() -> list[Reader]:
    return [Reader("onnx", _recognizes, _read)]


def _recognizes(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return path.suffix.lower() == ".onnx" or _START.match(file.read(3)) is not None
    except OSError:
        return False


def _read(path: Path, **options: Any) -> Module:
    if importlib.util.find_spec("onnx") is None:
        raise UnsupportedError(f"{path}: reading ONNX needs the onnx package: pip install 'pyxla-compiler[onnx]'")
    from pyxla_onnx.reader import read

    return read(path, **options)
