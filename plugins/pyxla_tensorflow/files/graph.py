"""A GraphDef as Python data: nodes, the edges between them, and functions."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyxla
from pyxla import ParseError
from pyxla_tensorflow.files import tensors
from pyxla_tensorflow.files.schema import data_type

CONTROL = -1
"""The port of an edge that carries no value, only order."""

VARIABLE_OPS = ("VarHandleOp", "VariableV2", "Variable")

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # the shared name that asks for a variable of its own
_DEFAULT_CONTAINER = "localhost"

# An edge in a function names its port, and the order of an operation's ports is not in the file.
_PORTS = {
    op: ports.split()
    for ops, ports in [
        ("BroadcastGradientArgs", "r0 r1"),
        (
            "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
            "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3",
        ),
        (
            "FusedBatchNormGrad FusedBatchNormGradV2",
            "x_backprop scale_backprop offset_backprop reserve_space_3 reserve_space_4",
        ),
        ("FusedBatchNormGradV3", "x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5"),
        ("ListDiff", "out idx"),
        ("LogMatrixDeterminant", "sign log_abs_determinant"),
        ("Merge RefMerge", "output value_index"),
        ("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", "loss backprop"),
        ("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", "key counter alg"),
        ("Switch RefSwitch", "output_false output_true"),
        ("TensorListConcat TensorListConcatV2", "tensor lengths"),
        ("TensorListPopBack", "output_handle tensor"),
        ("TopK TopKV2", "values indices"),
        ("Unique", "y idx"),
    ]
    for op in ops.split()
}

# These need no more than so many of their inputs; the others only make text.
_NEEDED_INPUTS = {"Assert": 1, "Print": 1, "PrintV2": 0}


class Edge(NamedTuple):
    node: str
    port: int = 0

    @staticmethod
    def parse(text: str) -> Edge:
        """Read "node", "node:1" or "^node"."""
        if text.startswith("^"):
            return Edge(text[1:], CONTROL)
        node, _, port = text.rpartition(":")
        return Edge(node, int(port)) if node and port.isdecimal() and len(port) < 10 else Edge(text)

    def __str__(self) -> str:
        return f"{self.node}:{self.port}"


class Attributes(Mapping[str, Any]):
    """A node's attributes as Python values, decoded when they are asked for.

    A type is an `ElementType`, a shape a tuple, a tensor a NumPy array, and a function its name. A file leaves out an
    attribute that has its default value.
    """

    def __init__(self, messages: Mapping[str, Any]) -> None:
        self._messages = messages

    def __getitem__(self, key: str) -> Any:
        if (field := self.kind(key)) is None:
            raise KeyError(key)
        value = getattr(self._messages[key], field)
        if field == "list":
            return tuple(_decoded(kind.name, each) for kind, values in value.ListFields() for each in values)
        return _decoded(field, value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._messages)

    def __len__(self) -> int:
        return len(self._messages)

    def kind(self, key: str) -> str | None:
        """The field that holds an attribute, such as "shape" or "list"; None if there is no such attribute."""
        return self._messages[key].WhichOneof("value") if key in self._messages else None

    def functions(self) -> Iterator[str]:
        """The names of the functions that the attributes hold."""
        for message in self._messages.values():
            yield from (each.name for each in (message.func, *message.list.func) if each.name)


def _decoded(field: str, value: Any) -> Any:
    match field:
        case "s":
            return value.decode(errors="replace")
        case "type":
            return data_type(value)
        case "shape":
            return tensors.declared_shape(value)
        case "tensor":
            return tensors.decode(value)
        case "func":
            return value.name
    return value


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str
    inputs: tuple[Edge, ...]
    controls: tuple[Edge, ...]
    attributes: Attributes

    @property
    def needs(self) -> tuple[Edge, ...]:
        """The edges that must be there before the node can run."""
        return self.inputs[: _NEEDED_INPUTS.get(self.op)] + self.controls

    def shape(self, default: tensors.Declared) -> tensors.Declared:
        """The shape that an input or a variable declares."""
        if self.attributes.kind("shape") not in ("shape", None):
            raise ParseError(f"the attribute 'shape' of the node {self.name!r} does not hold a shape")
        shape: tensors.Declared = self.attributes.get("shape", default)
        return shape


class Graph:
    """The nodes of a GraphDef in the file's order, and its library."""

    def __init__(self, message: Any) -> None:
        self.nodes = _nodes(message.node, Edge.parse)
        self.functions = {each.signature.name: Function(each, self) for each in message.library.function}

    def variable_nodes(self) -> list[Node]:
        bodies = [self.nodes, *(each.nodes for each in self.functions.values() if each.has_variables)]
        return [node for nodes in bodies for node in nodes.values() if node.op in VARIABLE_OPS]

    def variable_name(self, node: Node) -> str:
        """Handles with one shared name and container are one variable. A container shows only to tell two apart."""
        container, name = _identity(node)
        is_plain = container == _DEFAULT_CONTAINER or self._container_counts[name] < 2
        return name if is_plain else f"{container}/{name}"

    @functools.cached_property
    def _container_counts(self) -> Counter[str]:
        return Counter(name for _, name in set(map(_identity, self.variable_nodes())))


def _identity(variable: Node) -> tuple[str, str]:
    container, shared = (str(variable.attributes.get(key, "")) for key in ("container", "shared_name"))
    return container or _DEFAULT_CONTAINER, variable.name if shared in ("", _ANONYMOUS) else shared


class Function:
    """A function of the library. Its arguments are edges with no node behind them."""

    def __init__(self, message: Any, graph: Graph) -> None:
        self._message, self._graph = message, graph
        self.name: str = message.signature.name
        self.arguments = [Edge(each.name) for each in message.signature.input_arg]
        self.output_names = [each.name for each in message.signature.output_arg]
        self.targets = [Edge(name, CONTROL) for name in message.control_ret.values()]

    @functools.cached_property
    def nodes(self) -> dict[str, Node]:
        return _nodes(self._message.node_def, self._edge)

    @property
    def has_variables(self) -> bool:
        return any(op in VARIABLE_OPS for op in self._ops.values())

    @functools.cached_property
    def results(self) -> list[Edge]:
        return [self._edge(self._message.ret.get(name, name)) for name in self.output_names]

    @functools.cached_property
    def _ops(self) -> dict[str, str]:
        return {each.name: each.op for each in self._message.node_def}

    def _edge(self, text: str) -> Edge:
        """Read "node:port_name:index" too. A port may be a list, but only the last of an operation's is."""
        edge = Edge.parse(text)
        node, _, port_name = edge.node.partition(":")
        op = self._ops.get(node, "")
        if op in self._graph.functions:
            ports = self._graph.functions[op].output_names
        else:
            ports = _PORTS.get(op) or list(getattr(pyxla.resource_ops().get(op), "outputs", ()))
        return Edge(node, edge.port + (ports.index(port_name) if port_name in ports else 0))


def _nodes(messages: Iterable[Any], parse_edge: Callable[[str], Edge]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for message in messages:
        if message.name in nodes:
            raise ParseError(f"two nodes are named {message.name!r}")
        edges = list(map(parse_edge, message.input))
        inputs = tuple(each for each in edges if each.port != CONTROL)
        controls = tuple(each for each in edges if each.port == CONTROL)
        nodes[message.name] = Node(message.name, message.op, inputs, controls, Attributes(message.attr))
    return nodes


def prune(nodes: Mapping[str, Node], wanted: Iterable[Edge], fed: Collection[Edge]) -> list[Node]:
    """The nodes that must run to give `wanted`, in the file's order."""
    given = {*fed, *(Edge(each.node, CONTROL) for each in fed)}
    needed: set[str] = set()
    pending = [(each, "the result") for each in wanted]
    while pending:
        edge, user = pending.pop()
        if edge in given or edge.node in needed:
            continue
        if edge.node not in nodes:
            raise ParseError(f"{user} needs the node {edge.node!r}, which is not in the graph")
        needed.add(edge.node)
        pending += [(each, repr(edge.node)) for each in nodes[edge.node].needs]
    return [node for name, node in nodes.items() if name in needed]
