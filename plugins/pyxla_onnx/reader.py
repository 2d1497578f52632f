"""From the options of `pyxla.load` to a module: the shapes of the inputs, and which tensors are the outputs."""

from __future__ import annotations

import difflib
import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from pyxla import ArgumentError, ElementType, Error, Module, Shape, UnsupportedError
from pyxla.plugin import Metadata
from pyxla_onnx.graph import Graph, Model
from pyxla_onnx.layout import ChannelsLastTracer
from pyxla_onnx.tensors import element_type
from pyxla_onnx.walk import Walk
from pyxla_tensors.tensor import Tensor, checked_shape

Declared = list[int | str] | None
"""A shape as the file gives it: each open dimension has a name or "?", and None leaves even the rank open."""


def read(path: Path, inputs: Any = None, outputs: Any = None, **others: Any) -> Module:
    """The module that runs a model; `docs/onnx.md` explains the options."""
    if unknown := [name for name, value in others.items() if value is not None]:
        raise ArgumentError(f"an ONNX model has no option {unknown[0]!r}; it has inputs and outputs")
    if not isinstance(inputs, Mapping | None):
        raise ArgumentError(f"inputs must be a mapping from names to shapes, not a {type(inputs).__name__}")
    outputs = [outputs] if isinstance(outputs, str) else outputs
    if not isinstance(outputs, list | tuple | None) or not all(isinstance(name, str) for name in outputs or ()):
        raise ArgumentError(f"outputs must be a sequence of names, not {outputs!r}")
    try:
        return _read(path, inputs or {}, outputs or ())
    except Error as error:
        raise type(error)(f"{path}: {error}") from None


def _read(path: Path, given: Mapping[str, Any], outputs: Sequence[str]) -> Module:
    model = Model(path)
    graph = model.graph
    _require_known(given, graph.inputs, "the model has no input")
    _require_known(outputs, [*graph.producers, *graph.inputs, *graph.initializers], "the model has no tensor")
    outputs = outputs or graph.outputs

    build = ChannelsLastTracer(re.sub(r"\W", "_", path.stem))
    fed = {}
    for name, shape in _input_shapes(graph, given).items():
        build.metadata = Metadata("Input", name)
        fed[name] = Tensor(build, build.input(name, shape))
    results = []
    for name, result in zip(outputs, Walk(build, model).run(fed, outputs), strict=True):
        if not isinstance(result, Tensor):
            raise UnsupportedError(f"the output {name!r} is a sequence or an empty optional, but must be a tensor")
        results.append(result.instruction)
    return build.program(results, outputs)


def _input_shapes(graph: Graph, given: Mapping[str, Any]) -> dict[str, Shape]:
    """An input that has an initializer is a constant, unless its shape is given."""
    types = {name: each for name, each in graph.inputs.items() if name in given or name not in graph.initializers}
    dtypes = {name: _dtype(name, each) for name, each in types.items()}
    declared = {name: _declared(each) for name, each in types.items()}
    sizes = {name: _given_sizes(name, declared[name], each) for name, each in given.items()}

    # A dimension's name carries its size over to the inputs that are not given, unless it has several.
    named: dict[int | str, set[int]] = {}
    for name, each in sizes.items():
        for dimension, size in zip(declared[name] or (), each, strict=False):
            named.setdefault(dimension, set()).add(size)
    bound = {dimension: min(each) for dimension, each in named.items() if len(each) == 1 and dimension != "?"}
    missing = {}
    for name, dimensions in declared.items():
        if name not in sizes:
            found = [bound.get(each, each) for each in (["?"] if dimensions is None else dimensions)]
            sizes[name] = tuple(each if isinstance(each, int) else 1 for each in found)
            if list(sizes[name]) != found:
                missing[name] = dimensions
    if missing:
        example = {name: sizes[name] for name in (*given, *missing)}
        flags = " ".join(f"{name}={','.join(map(str, each))}" for name, each in example.items())
        facts = " and ".join(f"the input {name!r} is {_spell(each)}" for name, each in missing.items())
        raise ArgumentError(f"{facts}, but every dimension must be known; give inputs={example} or --shapes {flags}")
    return {name: checked_shape(dtypes[name], sizes[name]) for name in types}


def _dtype(name: str, declared: onnx.TypeProto) -> ElementType:
    if not declared.HasField("tensor_type"):
        raise UnsupportedError(f"the input {name!r} is not a dense tensor, which is all that a program can take")
    try:
        return element_type(declared.tensor_type.elem_type)
    except Error as error:
        raise type(error)(f"the input {name!r}: {error}") from None


def _declared(declared: onnx.TypeProto) -> Declared:
    if not declared.tensor_type.HasField("shape"):
        return None
    return [
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else str(each.dim_param or "?")
        for each in declared.tensor_type.shape.dim
    ]


def _given_sizes(name: str, declared: Declared, given: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, given.dimensions if isinstance(given, Shape) else given))
    except TypeError:
        raise ArgumentError(f"the shape of the input {name!r} must be a sequence of integers, not {given!r}") from None
    fits = declared is None or (
        len(declared) == len(sizes) and all(isinstance(a, str) or a == b for a, b in zip(declared, sizes, strict=True))
    )
    if not fits or min(sizes, default=0) < 0:
        raise ArgumentError(f"the input {name!r} is {_spell(declared)}, so it cannot be {list(sizes)}")
    return sizes


def _spell(declared: Declared) -> str:
    return "of any rank" if declared is None else f"[{', '.join(map(str, declared))}]"


def _require_known(names: Iterable[str], known: Collection[str], complaint: str) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known) if len(known) > 8 else known
            raise ArgumentError(f"{complaint} {name!r}" + (f"; it has {', '.join(close)}" if close else ""))
