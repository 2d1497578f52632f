"""The order in which to run nodes, and the loops of old graphs.

Before TensorFlow had `While`, a loop was a cycle of nodes called a frame. Each of its values goes

    Enter -> Merge -> Switch -> (the body) -> NextIteration -> the same Merge
                        `-> Exit

where every Switch turns on the frame's LoopCond. Seen from outside, a whole frame is one step.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pyxla import UnsupportedError, VerifyError
from pyxla_tensorflow.files.graph import Edge, Node

_MOST_NESTED = 32


class Carried(NamedTuple):
    """The edges that bring a Merge of a loop its values."""

    first: Edge
    next: Edge


@dataclass(eq=False)
class Frame:
    """A loop, or the whole graph. `steps` holds its nodes and inner frames, without those that are named here."""

    name: str = ""
    parent: Frame | None = None
    steps: list[Node | Frame] = field(default_factory=list)
    enters: list[Node] = field(default_factory=list)
    merges: dict[Node, Carried] = field(default_factory=dict)
    exits: list[Node] = field(default_factory=list)
    condition: Node | None = None
    _step_of: dict[str, Node | Frame] = field(default_factory=dict)

    @property
    def needs(self) -> list[Edge]:
        return [edge for enter in self.enters for edge in enter.needs]

    def steps_for(self, edges: Iterable[Edge]) -> list[Node | Frame]:
        """The steps that those edges depend on within one turn of the loop, in order."""
        needed = set(self._in_order(self._producers(edges)))
        return [step for step in self.steps if step in needed]

    def _producers(self, edges: Iterable[Edge]) -> Iterator[Node | Frame]:
        return (self._step_of[edge.node] for edge in edges if edge.node in self._step_of)

    def _in_order(self, steps: Iterable[Node | Frame]) -> list[Node | Frame]:
        """Those steps and what they need, changing their order only to put each after what it needs.

        Where no edge orders a read and a write, they so run in the order that they were written.
        """
        is_done: dict[Node | Frame, bool] = {}
        order: list[Node | Frame] = []
        path: list[tuple[Node | Frame, Iterator[Node | Frame]]] = [(self, iter(steps))]
        while path:
            step, needed = path[-1]
            if (producer := next(needed, None)) is None:
                is_done[step] = True
                order.append(path.pop()[0])
            elif producer not in is_done:
                is_done[producer] = False
                path.append((producer, self._producers(producer.needs)))
            elif not is_done[producer]:
                raise VerifyError(f"the node {producer.name!r} depends on itself")
        return order[:-1]


def plain_op(node: Node) -> str:
    """The operations of a loop have twins for references to variables, which mean the same."""
    return node.op.removeprefix("Ref")


def organize(nodes: Sequence[Node]) -> Frame:
    """The outermost frame of those nodes."""
    by_name = {node.name: node for node in nodes}
    root = Frame()
    inside = _frames_of(nodes, root)
    frames = dict.fromkeys([root, *inside.values()])
    for node in nodes:
        frame, op = inside.get(node.name, root), plain_op(node)
        sources = {plain_op(by_name[edge.node]): edge for edge in node.inputs if edge.node in by_name}
        if op == "Enter":
            assert frame.parent
            if not frame.enters:
                frame.parent.steps.append(frame)
            frame.enters.append(node)
        elif op == "Merge" and "NextIteration" in sources and "Enter" in sources:
            frame.merges[node] = Carried(sources["Enter"], sources["NextIteration"])
        elif op == "LoopCond":
            frame.condition = node
        elif op == "Exit" and frame.parent:
            frame.exits.append(node)
            frame.parent._step_of[node.name] = frame
        else:
            frame.steps.append(node)
            frame._step_of[node.name] = node
    for frame in frames:
        frame.steps = frame._in_order(frame.steps)
    return root


def _frames_of(nodes: Sequence[Node], root: Frame) -> dict[str, Frame]:
    """The frame of each node that is in a loop. An Enter and an Exit count as inside."""
    users: dict[str, list[Node]] = {node.name: [] for node in nodes}
    pending: list[tuple[Node, Frame, int]] = []
    for node in nodes:
        producers = [edge.node for edge in node.needs if edge.node in users]
        for producer in producers:
            users[producer].append(node)
        if not producers:
            pending.append((node, root, 0))
    named: dict[tuple[Frame, str], Frame] = {}
    inside: dict[str, Frame] = {}
    while pending:
        node, frame, depth = pending.pop()
        if node.name in inside:
            continue
        if plain_op(node) == "Enter":
            name = str(node.attributes.get("frame_name"))
            frame, depth = named.setdefault((frame, name), Frame(name, frame)), depth + 1
            if depth > _MOST_NESTED:
                raise UnsupportedError(f"the loop {name!r} is inside more than {_MOST_NESTED} others")
        inside[node.name] = frame
        if plain_op(node) == "Exit" and frame.parent:
            frame, depth = frame.parent, depth - 1
        pending += [(user, frame, depth) for user in users[node.name]]
    if lost := [node.name for node in nodes if node.name not in inside]:
        raise VerifyError(f"the node {lost[0]!r} depends on itself")
    return inside
