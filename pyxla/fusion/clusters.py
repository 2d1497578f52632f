"""A dependency graph whose nodes can be merged, as long as it stays free of cycles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from pyxla.fusion.locality import POINTWISE, Reads
from pyxla.ir import Computation, Instruction, Module, map_computations, ops

_LONGEST_SEARCH = 256  # giving up on a merge is safe, and keeps the pass linear


@dataclass(eq=False)
class Cluster:
    """Instructions that will run as one. `position` rises along every dependency."""

    members: list[Instruction]
    position: int
    producers: dict[Cluster, int] = field(default_factory=dict)  # each with the dependency's locality
    consumers: dict[Cluster, int] = field(default_factory=dict)


class Clusters:
    """Starts with a cluster for each instruction in `reads`, which lists them in program order."""

    def __init__(self, reads: Mapping[Instruction, Reads]) -> None:
        self.of = {each: Cluster([each], position) for position, each in enumerate(reads)}
        last_effect = None
        for each, cluster in self.of.items():
            for source, rows in reads[each].items():
                _connect(self.of[source], cluster, rows)
            if each.has_effect:
                if last_effect:
                    _connect(last_effect, cluster, 1)
                last_effect = cluster

    def __iter__(self) -> Iterator[Cluster]:
        """In an order that they can run in."""
        return iter(sorted(dict.fromkeys(self.of.values()), key=lambda cluster: cluster.position))

    def read_from_outside(self, reads: Mapping[Instruction, Reads]) -> set[Instruction]:
        """The instructions that another cluster reads."""
        return {source for each in reads for source in reads[each] if self.of[source] is not self.of[each]}

    def merge(self, one: Cluster, other: Cluster) -> Cluster | None:
        """Merge two clusters, unless a path through a third leads from one to the other."""
        first, last = sorted((one, other), key=lambda cluster: cluster.position)
        later = _reached(first, last, lambda cluster: cluster.consumers)
        earlier = _reached(last, first, lambda cluster: cluster.producers) if later is not None else None
        if later is None or earlier is None:
            return None
        kept, gone = (first, last) if len(first.members) >= len(last.members) else (last, first)
        # What lay between the two moves to either side, as in Pearce and Kelly's dynamic topological sort.
        positions = sorted(cluster.position for cluster in (*earlier, *later, first, last))
        for cluster, position in zip([*earlier, kept, gone, *later], positions, strict=True):
            cluster.position = position
        return self.absorb(kept, gone)

    def absorb(self, kept: Cluster, gone: Cluster) -> Cluster:
        """Move the members of `gone` to where `kept` stands. All that they read must stand before that."""
        kept.members += gone.members
        self.of.update(dict.fromkeys(gone.members, kept))
        for producer, rows in gone.producers.items():
            del producer.consumers[gone]
            _connect(producer, kept, rows)
        for consumer, rows in gone.consumers.items():
            del consumer.producers[gone]
            _connect(kept, consumer, rows)
        return kept


def locality_between(one: Cluster, other: Cluster) -> int:
    """That of the dependency in either direction; with none, nothing stands in the way."""
    return one.producers.get(other, other.producers.get(one, POINTWISE))


def _connect(producer: Cluster, consumer: Cluster, rows: int) -> None:
    if producer is not consumer:
        rows = math.gcd(consumer.producers.get(producer, POINTWISE), rows)
        consumer.producers[producer] = producer.consumers[consumer] = rows


def _reached(start: Cluster, end: Cluster, edges: Callable[[Cluster], dict[Cluster, int]]) -> list[Cluster] | None:
    """The clusters between the two that `start` reaches, in order; None if one of them leads on to `end`."""
    low, high = sorted((start.position, end.position))
    seen: set[Cluster] = set()
    stack = [start]
    while stack:
        following = edges(cluster := stack.pop())
        if (cluster is not start and end in following) or len(seen) + len(following) > _LONGEST_SEARCH:
            return None
        found = [each for each in following if low < each.position < high and each not in seen]
        seen.update(found)
        stack += found
    return sorted(seen, key=lambda cluster: cluster.position)


def map_sequences(module: Module, change: Callable[[Computation], Computation]) -> Module:
    """`map_computations` over the entry, loops and branches, leaving out what runs inside one instruction."""
    inner = {
        callee
        for computation in module.computations
        for each in (computation.instructions if computation.callees else ())
        if each.op._callee_fields and not isinstance(each.op, (ops.While, ops.Conditional))
        for callee in each.callees
    }
    return map_computations(module, lambda each: each if each in inner else change(each))
