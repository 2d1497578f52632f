"""A model as plain Python data: graphs and functions, their nodes, and the order to run those in."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError

from pyxla import ArgumentError, ParseError, UnsupportedError
from pyxla_onnx.tensors import Stored

OLDEST_OPSET = 9
"""The rules know the operators from this opset on. The onnx package converts older models to it."""


class Reference(NamedTuple):
    """In a function's body, an attribute that has the value of one of the function's own."""

    name: str


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str  # with its domain and a dot in front, unless that is the default one
    inputs: Sequence[str]  # "" for one that is left out
    outputs: Sequence[str]
    attributes: Mapping[str, Any]

    @property
    def subgraphs(self) -> list[Graph]:
        return [each for each in self.attributes.values() if isinstance(each, Graph)]

    @functools.cached_property
    def needs(self) -> list[str]:
        """Its inputs, and what its subgraphs take from around them."""
        return [*filter(None, self.inputs), *(name for graph in self.subgraphs for name in graph.captures)]

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op})"


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: Mapping[str, onnx.TypeProto | None]
    outputs: Sequence[str]
    nodes: Sequence[Node]
    initializers: Mapping[str, Stored]

    @functools.cached_property
    def producers(self) -> dict[str, Node]:
        producers: dict[str, Node] = {}
        for node in self.nodes:
            for name in filter(None, node.outputs):
                if producers.setdefault(name, node) is not node:
                    raise ParseError(f"both {producers[name]} and {node} give the tensor {name!r}")
        return producers

    @functools.cached_property
    def captures(self) -> list[str]:
        """The tensors that it uses and does not define."""
        used = dict.fromkeys([*(name for node in self.nodes for name in node.needs), *self.outputs])
        return [name for name in used if not self.defines(name)]

    def defines(self, name: str) -> bool:
        return name in self.producers or name in self.inputs or name in self.initializers

    def nodes_for(self, wanted: Iterable[str]) -> list[Node]:
        """The nodes that those tensors need, in the file's order. Where an editor has spoiled that, it is mended."""
        needed = set(self._after_their_needs(self._producers_of(wanted)))
        return list(self._after_their_needs(node for node in self.nodes if node in needed))

    def _producers_of(self, names: Iterable[str]) -> Iterator[Node]:
        return (self.producers[name] for name in names if name in self.producers)

    def _after_their_needs(self, roots: Iterable[Node]) -> Iterator[Node]:
        is_done: dict[Node, bool] = {}
        path: list[Node] = []
        pending = [iter(roots)]
        while pending:
            if (node := next(pending[-1], None)) is None:
                pending.pop()
                if path:
                    is_done[path[-1]] = True
                    yield path.pop()
            elif node not in is_done:
                is_done[node] = False
                path.append(node)
                pending.append(self._producers_of(node.needs))
            elif not is_done[node]:
                raise ParseError(f"{node} depends on its own output")


class Function(NamedTuple):
    body: Graph
    opsets: Mapping[str, int]
    defaults: Mapping[str, Any]  # of its attributes


class Model:
    def __init__(self, path: Path) -> None:
        self._path = path
        message = _parse(path)
        self.opsets = _opsets(message)
        self.graph = self._graph(message.graph)
        self.functions = {_op(each.domain, each.name, each.overload): self.function(each) for each in message.functions}

    def function(self, message: onnx.FunctionProto) -> Function:
        body = Graph(dict.fromkeys(message.input), list(message.output), list(map(self._node, message.node)), {})
        return Function(body, _opsets(message), {each.name: self.attribute(each) for each in message.attribute_proto})

    def attribute(self, message: onnx.AttributeProto) -> Any:
        return Reference(message.ref_attr_name) if message.ref_attr_name else self._plain(_value(message))

    def _plain(self, value: Any) -> Any:
        match value:
            case bytes():
                return value.decode(errors="replace")
            case list():
                return tuple(map(self._plain, value))
            case onnx.GraphProto():
                return self._graph(value)
            case onnx.TensorProto() | onnx.SparseTensorProto():
                return Stored(value, self._path)
        return value

    def _graph(self, message: onnx.GraphProto) -> Graph:
        stored = {each.name: Stored(each, self._path) for each in message.initializer}
        stored |= {each.values.name: Stored(each, self._path) for each in message.sparse_initializer}
        inputs = {_text(each.name): each.type for each in message.input}
        return Graph(inputs, [_text(each.name) for each in message.output], list(map(self._node, message.node)), stored)

    def _node(self, message: onnx.NodeProto) -> Node:
        inputs, outputs = list(map(_text, message.input)), list(map(_text, message.output))
        name = _text(message.name) or next(filter(None, outputs), "")
        op = _op(message.domain, message.op_type, message.overload)
        return Node(name, op, inputs, outputs, {_text(each.name): self.attribute(each) for each in message.attribute})


def _parse(path: Path) -> onnx.ModelProto:
    try:
        message = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise ArgumentError(f"cannot read it: {error.strerror}") from None
    except DecodeError:
        message = None
    if message is None or not message.graph.output or not message.opset_import:
        with path.open("rb") as file:
            if file.read(23) == b"version https://git-lfs":
                raise ParseError("it is a Git LFS pointer, not the model; fetch that with `git lfs pull`")
        raise ParseError("it is not an ONNX model, or it is cut short or damaged")
    version = _opsets(message).get("", OLDEST_OPSET)
    if version > (newest := onnx.defs.onnx_opset_version()):
        raise UnsupportedError(f"it has the opset {version}, but the onnx package ends at {newest}; upgrade that")
    try:
        return message if version >= OLDEST_OPSET else onnx.version_converter.convert_version(message, OLDEST_OPSET)
    except Exception as error:  # The converter raises whatever its C++ does.
        raise UnsupportedError(f"it has the opset {version}, and onnx cannot convert it to a newer: {error}") from None


def _value(attribute: onnx.AttributeProto) -> Any:
    if not attribute.type:
        raise ParseError(f"the attribute {attribute.name!r} has no type")
    return onnx.helper.get_attribute_value(attribute)


def _opsets(message: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in message.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else _text(name)


def _op(domain: str, name: str, overload: str) -> str:
    return ".".join(filter(None, [_domain(domain), _text(name)])) + (f":{overload}" if overload else "")


def _text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if isinstance(name, bytes):
        raise ParseError(f"it is damaged: the name {name[:60]!r} is not text")
    return name
