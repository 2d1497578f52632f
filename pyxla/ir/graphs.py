"""Walks over acyclic graphs. None recurses, since a chain can be many thousands of nodes long."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import TypeAlias, TypeVar

Node = TypeVar("Node", bound=Hashable)
Walk: TypeAlias = "Iterator[Walk]"


def postorder(
    roots: Iterable[Node], children: Callable[[Node], Iterable[Node]], known: Container[Node] = ()
) -> list[Node]:
    """All that `roots` reach, each once and after its children. The walk stops short of `known` nodes."""
    order: dict[Node, None] = {}
    path: list[Node] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in order and node not in known:
                path.append(node)
                pending.append(iter(children(node)))
                break
        else:
            pending.pop()
            if path:
                order[path.pop()] = None
    return list(order)


def run_nested(walk: Walk) -> None:
    """Run a generator that yields each walk which it would call, so that deep nesting needs no deep Python stack."""
    walks = [walk]
    while walks:
        if inner := next(walks[-1], None):
            walks.append(inner)
        else:
            walks.pop()


def components(nodes: Iterable[Node], edges: Iterable[tuple[Node, Node]]) -> list[list[Node]]:
    """The nodes in the groups that the edges connect, all in the order given. A path may lead through other nodes."""
    leaders: dict[Node, Node] = {}

    def leader(node: Node) -> Node:
        while node in leaders:
            leaders[node] = leaders.get(leaders[node], leaders[node])
            node = leaders[node]
        return node

    for one, other in edges:
        if (one := leader(one)) != (other := leader(other)):
            leaders[other] = one
    groups: dict[Node, list[Node]] = {}
    for node in nodes:
        groups.setdefault(leader(node), []).append(node)
    return list(groups.values())
