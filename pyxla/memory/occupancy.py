"""Which bytes are taken when: a segment tree over time, whose nodes hold sets of addresses."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable

Addresses = list[int]
"""A set of addresses, as the rising starts and ends of its runs. Runs that touch are one, so the lists stay short."""


def covering_nodes(duration: int, times: Iterable[tuple[int, int]]) -> list[int]:
    """The fewest nodes of the tree over `duration` moments that together cover these half-open stretches.

    The root is node 1, and the children of node n are 2n and 2n + 1.
    """
    first_leaf, found = 1 << duration.bit_length(), []
    for start, stop in times:
        start, stop = start + first_leaf, stop + first_leaf
        while start < stop:
            if start & 1:
                found.append(start)
            if stop & 1:
                found.append(stop - 1)
            start, stop = (start + 1) >> 1, stop >> 1
    return found


class Occupancy:
    """Rectangles of time and addresses. Adding one, or asking about a time, visits a logarithmic number of nodes."""

    def __init__(self) -> None:
        self._always: defaultdict[int, Addresses] = defaultdict(list)  # taken during all of the node's time
        self._ever: defaultdict[int, Addresses] = defaultdict(list)  # taken at some time, by this node or one below

    def taken(self, nodes: list[int]) -> list[Addresses]:
        """Sets whose union is all that is taken at some moment of these nodes' time."""
        ancestors: dict[int, None] = {}
        for node in nodes:
            while (node := node >> 1) and node not in ancestors:
                ancestors[node] = None
        return [*filter(None, map(self._always.get, ancestors)), *filter(None, map(self._ever.get, nodes))]

    def take(self, nodes: list[int], start: int, stop: int) -> None:
        for node in nodes:
            _add(self._always[node], start, stop)
            while node and _add(self._ever[node], start, stop):
                node >>= 1


def _add(addresses: Addresses, start: int, stop: int) -> bool:
    """Add a run, and say whether any of it was new. Adding 4 to 10 turns [0, 6, 8, 9] into [0, 10]."""
    low, high = bisect_left(addresses, start), bisect_right(addresses, stop)
    # An odd index is inside a run, whose own edge then stands.
    edges = [] if low & 1 else [start]
    if not high & 1:
        edges.append(stop)
    if addresses[low:high] == edges:
        return False
    addresses[low:high] = edges
    return True


def skip_taken(sets: list[Addresses], start: int, size: int) -> int:
    """`start` if `size` bytes are free there; else a later address, before which they are not."""
    for addresses in sets:
        at = bisect_right(addresses, start)
        if at & 1:
            start = addresses[at]
        elif at < len(addresses) and addresses[at] < start + size:
            start = addresses[at + 1]
    return start
