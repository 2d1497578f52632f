"""Gives every value an address: in an argument, a constant, a result or the arena.

Values that share storage form a block. The blocks are placed largest first, each at the lowest address that is free
for all its life. The results' own arrays count as addresses below the arena, since most of them are idle until the
program nears its end.
"""

from __future__ import annotations

import enum
import random
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from pyxla.ir import Instruction, Shape
from pyxla.memory.coalescing import Group, Groups, Span
from pyxla.memory.liveness import Role, Timeline, Value
from pyxla.memory.occupancy import Occupancy, covering_nodes, skip_taken

ALIGNMENT = 64

# The search for gaps may take this many probes, and some more for each block; then blocks go on top of the others.
_PROBES, _PROBES_PER_BLOCK = 200_000, 20
# Other orders are tried only for an arena that is above its lower bound by this many bytes, and by this share of it.
_BYTES_WORTH_RETRYING, _SHARE_WORTH_RETRYING = 4 << 10, 1 / 200
_MOST_ATTEMPTS = 100


class Space(enum.Enum):
    """The kinds of memory that a program works in."""

    ARENA = "arena"
    ARGUMENT = "argument"
    RESULT = "result"
    CONSTANT = "constant"


class Location(NamedTuple):
    """Where an array starts. `index` is an argument's or result's flat leaf number, or the arena's memory space."""

    space: Space
    index: int = 0  # type: ignore[assignment]  # hides tuple.index
    offset: int = 0


@dataclass(slots=True, eq=False)
class Block:
    """One piece of storage, and the values that take turns in it."""

    values: list[Value]
    spans: list[Span]  # sorted
    size: int
    memory_space: int
    alignment: int  # what its elements need; for a result, also all that the caller promises
    is_temporary: bool
    location: Location

    @property
    def padded_size(self) -> int:
        """A multiple of the alignment; or, for a small temporary, a power of two."""
        if self.size < ALIGNMENT and self.is_temporary:
            return 1 << (self.size - 1).bit_length()
        return -(-self.size // ALIGNMENT) * ALIGNMENT


class Arena(NamedTuple):
    """The size of one memory space's arena, and a size below which no placement of its blocks could go."""

    size: int
    lower_bound: int


@dataclass(frozen=True)
class Assignment:
    """Every block with its location, and the arena of each memory space."""

    blocks: list[Block]
    locations: dict[Value, Location]
    arenas: dict[int, Arena]


def memory_space(shape: Shape) -> int:
    return shape.layout.memory_space if shape.layout else 0


def assign(timeline: Timeline, effort: int) -> Assignment:
    """Place the values of a module that has all the copies it needs. Further attempts may make `effort` probes."""
    groups = Groups(timeline)
    for tie in timeline.ties:
        if not groups.join(tie.source, tie.target):
            raise AssertionError(f"{tie.source} needs a copy to become {tie.target}")
    _overwrite_dying_operands(timeline, groups)

    homes = {value: Location(Space.ARGUMENT, number) for number, value in enumerate(timeline.arguments)}
    homes |= {value: Location(Space.RESULT, number) for number, value in enumerate(timeline.results)}
    blocks = [_block(group, homes) for group in groups.all()]
    by_space: dict[int, list[Block]] = {0: []}
    for block in blocks:
        by_space.setdefault(block.memory_space, []).append(block)
    arenas = {space: _place(by_space[space], space, effort) for space in sorted(by_space)}
    return Assignment(blocks, {value: block.location for block in blocks for value in block.values}, arenas)


def _overwrite_dying_operands(timeline: Timeline, groups: Groups) -> None:
    """Let each result take the storage of an operand that it reads for the last time, where that is safe."""
    dying: dict[int, list[Value]] = {}
    for value in timeline.values:
        if not groups.of(value).read_only:
            for _, last in value.spans:
                dying.setdefault(last, []).append(value)
    for step, instruction in enumerate(timeline.steps):
        if step not in dying or not isinstance(instruction, Instruction):
            continue
        for position in timeline.flow.made_by(instruction):
            new = timeline.value(*position)
            for old in dying[step]:
                fits = old.shape.byte_size == new.shape.byte_size and memory_space(old.shape) == memory_space(new.shape)
                if fits and old is not new and groups.join(old, new):
                    dying[step].remove(old)
                    break


def _block(group: Group, homes: dict[Value, Location]) -> Block:
    owned = [value for value in group.values if value.role not in (Role.TEMPORARY, Role.DONATED)]
    shapes = [value.shape for value in owned or group.values]
    space = memory_space(shapes[0])
    location = homes.get(owned[0], Location(Space.CONSTANT)) if owned else Location(Space.ARENA, space)
    size = max([shape.byte_size for shape in shapes])
    alignment = max([shape.element_type.real_type.byte_width for shape in shapes])
    return Block(group.values, group.spans, size, space, alignment, not owned, location)


def _largest_then_longest(block: Block) -> tuple[int, int]:
    (first, _, _), (_, last, _) = block.spans[0], block.spans[-1]
    return -block.size, first - last


def _largest_then_earliest(block: Block) -> tuple[int, int]:
    first, _, _ = block.spans[0]
    return -block.size, first


def _place(blocks: list[Block], space: int, effort: int) -> Arena:
    """Set the locations of one memory space's temporaries. A host is a result that is large enough to hold some."""
    temporaries = [block for block in blocks if block.is_temporary and block.size]
    if not temporaries:
        return Arena(0, 0)
    results = [block for block in blocks if block.location.space is Space.RESULT]
    bound = _lower_bound(temporaries, results)
    hosts = sorted((block for block in results if block.size >= ALIGNMENT), key=lambda block: block.size)
    # Two lives overlap only if one starts during the other, so no other step matters.
    moments = sorted({first for block in hosts + temporaries for first, _, _ in block.spans})
    nodes = {block: _nodes(block, moments) for block in hosts + temporaries}

    def pack(order: list[Block], probes: int) -> _Packing:
        packing = _Packing(hosts, nodes, space, probes)
        packing.add(order)
        return packing

    large = [block for block in temporaries if block.size >= ALIGNMENT]
    padding = sum(block.padded_size - block.size for block in large)  # which no order can be sure to save
    best = _search(pack, large, bound + padding, effort)
    # Small blocks go last and by falling size, which aligns each to its padded size.
    best.add(sorted((block for block in temporaries if block.size < ALIGNMENT), key=_largest_then_longest))
    for block, location in best.locations.items():
        block.location = location
    return Arena(best.size, bound)


def _search(pack: Callable[[list[Block], int], _Packing], blocks: list[Block], goal: int, effort: int) -> _Packing:
    """The best of some orders. In each new one, the blocks that stuck out above the goal move towards the front."""
    order = sorted(blocks, key=_largest_then_longest)
    best = packing = pack(order, _PROBES)
    tolerance = max(_BYTES_WORTH_RETRYING, int(goal * _SHARE_WORTH_RETRYING))
    generator = random.Random(0)
    for attempt in range(_MOST_ATTEMPTS):
        if best.size - goal < tolerance or effort < packing.probes_made:
            break
        if attempt:
            # A few others move too, or the same blocks might only take turns at sticking out.
            moved = {*packing.above(goal), *generator.choices(order, k=2)}
            ranks = {block: n * generator.random() if block in moved else n for n, block in enumerate(order)}
            order.sort(key=ranks.__getitem__)
        else:
            order.sort(key=_largest_then_earliest)
        packing = pack(order, effort)
        effort -= packing.probes_made
        best = min(best, packing, key=lambda each: each.size)
    return best


def _lower_bound(temporaries: list[Block], results: list[Block]) -> int:
    """What is live must fit in the arena and the results; what is larger than every result, in the arena alone."""
    largest = max((block.size for block in results), default=0)
    room = sum(block.size for block in results)
    return max(_peak(temporaries + results) - room, _peak([block for block in temporaries if block.size > largest]))


def _peak(blocks: list[Block]) -> int:
    changes: dict[int, int] = {}
    for block in blocks:
        counted = 0  # two spans may meet in one step
        for first, last, _ in block.spans:
            first, counted = max(first, counted), last + 1
            changes[first] = changes.get(first, 0) + block.size
            changes[counted] = changes.get(counted, 0) - block.size
    return max(accumulate(changes[step] for step in sorted(changes)), default=0)


def _nodes(block: Block, moments: list[int]) -> list[int]:
    """The nodes of the occupancy tree that cover the moments of a block's life."""
    times: list[tuple[int, int]] = []
    for first, last, _ in block.spans:
        start, stop = bisect_left(moments, first), bisect_right(moments, last)
        if times and start <= times[-1][1]:
            start = times.pop()[0]
        times.append((start, stop))
    return covering_nodes(len(moments), times)


class _Packing:
    """First fit, in the order given, in one line of addresses: the hosts from small to large, and then the arena."""

    def __init__(self, hosts: list[Block], nodes: dict[Block, list[int]], space: int, probes: int) -> None:
        self._hosts, self._nodes, self._space = hosts, nodes, space
        self._host_sizes = [host.size for host in hosts]
        self._starts = list(accumulate((host.padded_size for host in hosts), initial=0))
        self._arena = self._starts[-1]
        self._occupancy = Occupancy()
        self._probes, self.probes_made = probes, len(hosts)
        self.size = 0
        self.locations: dict[Block, Location] = {}
        for host, start in zip(hosts, self._starts, strict=False):
            self._occupancy.take(nodes[host], start, start + host.padded_size)

    def add(self, blocks: list[Block]) -> None:
        for block in blocks:
            nodes = self._nodes[block]
            address = self._first_fit(block, nodes)
            self._occupancy.take(nodes, address, address + block.padded_size)
            if address >= self._arena:
                self.locations[block] = Location(Space.ARENA, self._space, address - self._arena)
                self.size = max(self.size, address - self._arena + block.size)
            else:
                number = bisect_right(self._starts, address) - 1
                self.locations[block] = self._hosts[number].location._replace(offset=address - self._starts[number])

    def above(self, size: int) -> list[Block]:
        """The blocks that an arena of that size would not hold."""
        placed = self.locations.items()
        return [block for block, at in placed if at.space is Space.ARENA and at.offset + block.size > size]

    def _first_fit(self, block: Block, nodes: list[int]) -> int:
        taken, size = self._occupancy.taken(nodes), block.padded_size
        address = self._starts[bisect_left(self._host_sizes, block.size)] if block.size >= ALIGNMENT else self._arena
        self._probes += _PROBES_PER_BLOCK
        while self.probes_made < self._probes:
            self.probes_made += 1
            later = self._skip_unfit_host(skip_taken(taken, address, size), block)
            if later == address:
                return address
            address = later
        return max([self._arena, *(addresses[-1] for addresses in taken)])

    def _skip_unfit_host(self, address: int, block: Block) -> int:
        """`address`, unless the block would overhang the host there or needs more alignment; then the next start."""
        if address >= self._arena:
            return address
        number = bisect_right(self._starts, address) - 1
        host = self._hosts[number]
        fits = address + block.size <= self._starts[number] + host.size and block.alignment <= host.alignment
        return address if fits else self._starts[number + 1]
