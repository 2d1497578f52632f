"""Reads TensorFlow graphs and SavedModels, without TensorFlow.

    files/       GraphDef, SavedModel and checkpoint, as plain Python data
    reader.py    what to run: from the options of `pyxla.load` to a module
    main_op.py   what a SavedModel runs as it is loaded
    walk.py      runs a graph's nodes on a tracer; `frames.py` finds the loops of old graphs for it
    rules/       one rule an operation, written with the arrays of `pyxla_tensors` and the lists of `lists.py`
    validity/    what TensorFlow refuses, checked before each rule
    resources/   the operations on variables, stacks and tensor arrays

Every process that uses pyxla loads this module, so it imports the rest only when there is work for it.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pyxla import Module
from pyxla.plugin import Reader, ResourceOp, hookimpl


@hookimpl
def pyxla_readers() -> list[Reader]:
    return [Reader("tensorflow", _recognizes, _read)]


@hookimpl
def pyxla_resource_ops() -> list[ResourceOp]:
    from pyxla_tensorflow.resources import table

    return table()


def _recognizes(path: Path) -> bool:
    from pyxla_tensorflow.files import kind_of

    return kind_of(path) is not None


def _read(path: Path, **options: Any) -> Module:
    from pyxla_tensorflow.reader import read

    return read(path, **options)
