"""The main op of a SavedModel from TensorFlow 1, which runs once after its variables are restored.

It often fills lookup tables and stores the names of files too. Only what decides the variables in use is run.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from pyxla_tensorflow.files.graph import CONTROL, VARIABLE_OPS, Edge, Graph, Node, prune
from pyxla_tensorflow.frames import plain_op
from pyxla_tensorflow.rules.variables import may_change

_PASSING = ("Identity", "Switch", "Enter")


def nodes_to_run(graph: Graph, main_op: Edge, variables: Iterable[str]) -> list[Node]:
    """The main op's nodes, with a NoOp in place of each that has no bearing on `variables`; none if all are such."""
    nodes = {node.name: node for node in prune(graph.nodes, [main_op], ())}
    writers: dict[str, list[Node]] = {}
    for node in nodes.values():
        for edge in node.inputs if may_change(node.op) or node.op in graph.functions else ():
            if (source := _source(nodes, edge)).op in VARIABLE_OPS:
                writers.setdefault(graph.variable_name(source), []).append(node)

    needed: set[Node] = set()
    pending = [node for name in variables for node in writers.get(name, ())]
    for node in pending:
        if node not in needed:
            needed.add(node)
            pending += [nodes[edge.node] for edge in node.needs if edge.port != CONTROL or _is_pivot(nodes, edge)]
            pending += writers.get(graph.variable_name(node), ()) if node.op in VARIABLE_OPS else ()
    return [node if node in needed else _only_order(node) for node in nodes.values()] if needed else []


def _source(nodes: Mapping[str, Node], edge: Edge) -> Node:
    """The node whose value, or handle, is passed along to an edge."""
    node = nodes[edge.node]
    for _ in nodes:  # A damaged graph may go round in a circle.
        if plain_op(node) not in _PASSING or not node.inputs:
            break
        node = nodes[node.inputs[0].node]
    return node


def _is_pivot(nodes: Mapping[str, Node], edge: Edge) -> bool:
    """Whether a control edge puts its user into a branch or a loop."""
    node = nodes[edge.node]
    around = [node, *(nodes[each.node] for each in node.inputs if node.op == "Identity")]
    return any(plain_op(each) in ("Switch", "Merge") for each in around)


def _only_order(node: Node) -> Node:
    edges = () if plain_op(node) == "NextIteration" else node.needs
    return replace(node, op="NoOp", inputs=(), controls=tuple(Edge(each.node, CONTROL) for each in edges))
