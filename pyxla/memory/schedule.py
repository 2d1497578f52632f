"""The order in which to run a computation's instructions.

Three wishes shape it, the strongest first:

1. Whoever reads an array goes before whoever overwrites or replaces it, which saves a copy.
2. An instruction that frees as much as it takes runs at once, while its operands are in the cache.
3. The rest follow a base order. Two are tried, and the one with the lower peak wins.
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from pyxla.ir import Computation, Instruction, ops
from pyxla.ir.graphs import postorder
from pyxla.memory.copies import Successors
from pyxla.memory.dataflow import VIEWS, Dataflow, Position
from pyxla.memory.sharing import Link, updated_in_place

_SMALL_PEAK = 16 << 10  # bytes, below which a second order is not worth its time
_LONGEST_CYCLE = 1000  # how far to look for the wishes that contradict one another


def schedule(computation: Computation, flow: Dataflow, successors: Successors) -> Sequence[Instruction]:
    """The instructions in a good order. Effects and control predecessors keep theirs."""
    graph = _Graph(computation, flow, successors)
    best = _Run(graph, graph.depth_first())
    if best.peak > _SMALL_PEAK:
        best = min(best, _Run(graph, graph.as_written()), key=lambda run: run.peak)
    return [computation.instructions[node] for node in best.order]


class _Graph:
    """A computation's instructions, by number, with what each needs, reads and makes."""

    def __init__(self, computation: Computation, flow: Dataflow, successors: Successors) -> None:
        self._computation, self._flow = computation, flow
        instructions = computation.instructions
        self._numbers = numbers = {each: node for node, each in enumerate(instructions)}
        self.needs: list[list[int]] = []
        self.needed_by: list[list[int]] = [[] for _ in instructions]
        self.reads: list[list[Position]] = [[] for _ in instructions]
        self.readers: dict[Position, list[int]] = {}
        self.takes = [0] * len(instructions)  # the bytes of its results
        self.frees = {array: array.shape.byte_size for array in successors}  # once the array's last reader has run
        self.overwrites: dict[int, list[Position]] = {}
        self._updates: dict[Position, Position] = {}  # what an array is made from, in place

        last_effect: list[Instruction] = []
        for node, each in enumerate(instructions):
            needs = [*each.operands, *each.after]
            if each.has_effect:
                needs, last_effect = needs + last_effect, [each]
            self.needs.append([numbers[need] for need in dict.fromkeys(needs)])
            for need in self.needs[node]:
                self.needed_by[need].append(node)
            if type(each.op) not in VIEWS and type(each.op) not in (ops.Parameter, ops.Constant):
                self._add_arrays(node, each)

        self._add_replacements(successors)
        for _, origin in flow.origins(computation.root):
            self.frees.pop(origin, None)

    def _add_arrays(self, node: int, instruction: Instruction) -> None:
        flow = self._flow
        self.reads[node] = list(dict.fromkeys(flow.read_by(instruction)))
        for array in self.reads[node]:
            self.readers.setdefault(array, []).append(node)
        made = flow.made_by(instruction)
        for array in made:
            self.frees[array] = size = array.shape.byte_size
            self.takes[node] += size
        if type(instruction.op) is ops.Conditional:
            # Its branches may update any operand that looks like a result.
            sizes = {self.frees[array] for array in made}
            self.overwrites[node] = [array for array in self.reads[node] if array.shape.byte_size in sizes]
            return
        if type(instruction.op) is ops.While:
            links = [Link(array.path, 0, array.path) for array in made]
        else:
            links = updated_in_place(instruction)
        for path, number, inner in links:
            old = flow.origin(instruction.operands[number], inner)
            self._updates[Position(instruction, path)] = old
            self.overwrites.setdefault(node, []).append(old)

    def _add_replacements(self, successors: Successors) -> None:
        """The first instruction to write an array's successor, perhaps long before the last, overwrites that array."""
        for old, path in successors.items():
            new = self._flow.origin(self._computation.root, path)
            while new in self._updates and self._updates[new] in self.frees and self._updates[new] not in successors:
                new = self._updates[new]
            node = self._numbers[new.instruction]
            if self.takes[node]:
                self.overwrites.setdefault(node, []).append(old)

    def depth_first(self) -> list[int]:
        """Each result as late as it can be. Of two operands, the one at the end of the longer chain goes first."""
        heights: list[int] = []
        for needs in self.needs:
            heights.append(1 + max([heights[need] for need in needs], default=0))
        ends = [node for node, users in enumerate(self.needed_by) if not users]
        return postorder(ends, lambda node: sorted(self.needs[node], key=heights.__getitem__, reverse=True))

    def as_written(self) -> list[int]:
        """The program's own order, except that what is made from parameters and constants alone waits for a user."""
        computed: list[bool] = []
        goals = []
        for node, needs in enumerate(self.needs):
            from_computed = any(computed[need] for need in needs)
            computed.append(from_computed or self.takes[node] > 0)
            if (from_computed and self.takes[node]) or not self.needed_by[node]:
                goals.append(node)
        return postorder(goals, self.needs.__getitem__)


class _Run:
    """List scheduling over one base order. It leaves the `order`, and the `peak` of live bytes under it."""

    def __init__(self, graph: _Graph, base: list[int]) -> None:
        self._graph, self._ranks = graph, {node: rank for rank, node in enumerate(base)}
        self.order: list[int] = []
        self.peak = self._live = 0
        self._done = [False] * len(base)
        self._missing = [len(needs) for needs in graph.needs]
        self._unread = {array: len(readers) for array, readers in graph.readers.items()}
        self._growth = graph.takes.copy()  # of the live bytes, if the node ran now
        for array, readers in graph.readers.items():
            if len(readers) == 1:
                self._growth[readers[0]] -= graph.frees.get(array, 0)
        self._urgent: list[int] = []  # a stack, so that consumers follow producers
        self._ready: list[tuple[int, int]] = []
        self._held: list[int] = []  # ready, but for readers of what they overwrite

        self._overwriters: dict[Position, set[int]] = {}
        for node, arrays in graph.overwrites.items():
            for array in arrays:
                self._overwriters.setdefault(array, set()).add(node)
        # As ordered sets: the readers that each array's overwriters wait for, and the arrays that hold each up.
        self._bystanders = {
            array: {reader: None for reader in graph.readers.get(array, ()) if reader not in overwriters}
            for array, overwriters in self._overwriters.items()
        }
        self._awaited = {
            node: {array: None for array in arrays if self._bystanders[array]}
            for node, arrays in graph.overwrites.items()
        }

        for node in reversed(range(len(base))):
            self._offer(node)
        while len(self.order) < len(base):
            if self._urgent:
                self._emit(self._urgent.pop())
            elif self._ready:
                self._emit(heapq.heappop(self._ready)[1])
            else:
                self._emit(self._give_up_a_wish())

    def _offer(self, node: int) -> None:
        if self._missing[node]:
            return
        if self._awaited.get(node):
            self._held.append(node)
        elif self._growth[node] <= 0:
            self._urgent.append(node)
        else:
            heapq.heappush(self._ready, (self._ranks[node], node))

    def _emit(self, node: int) -> None:
        if self._done[node]:
            return
        graph = self._graph
        self._done[node] = True
        self.order.append(node)
        self.peak = max(self.peak, self._live + graph.takes[node])
        self._live += self._growth[node]
        for array in graph.reads[node]:
            self._unread[array] -= 1
            if self._unread[array] == 1 and array in graph.frees:
                last = next(reader for reader in graph.readers[array] if not self._done[reader])
                self._growth[last] -= graph.frees[array]
                self._offer(last)
            if node in (bystanders := self._bystanders.get(array, {})):
                del bystanders[node]
                if not bystanders:
                    for overwriter in sorted(self._overwriters[array]):
                        del self._awaited[overwriter][array]
                        self._offer(overwriter)
        for user in reversed(graph.needed_by[node]):
            self._missing[user] -= 1
            self._offer(user)

    def _give_up_a_wish(self) -> int:
        """All that could run is held. Follow who waits for whom to a cycle, and pick its cheapest to copy."""
        while self._done[self._held[-1]]:
            self._held.pop()
        node = self._held[-1]
        trail: dict[int, int] = {}
        while node not in trail and len(trail) < _LONGEST_CYCLE:
            trail[node] = len(trail)
            if self._missing[node]:
                node = next(need for need in self._graph.needs[node] if not self._done[need])
            else:
                node = next(iter(self._bystanders[next(iter(self._awaited[node]))]))
        cycle = list(trail)[trail.get(node, 0) :]  # or the whole trail, if it was cut off
        held = [each for each in cycle if not self._missing[each]]
        return min(held, key=lambda each: (self._graph.takes[each], each))
