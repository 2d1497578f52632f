"""Which rank is which replica and partition, and so whom each collective joins.

XLA numbers a process in three ways: by replica, by partition, and by both at once. The last is its rank here:
`replica * partitions + partition`. A collective's attributes say in which of the three its groups are written.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from pyxla import ArgumentError, Module, VerifyError
from pyxla.plugin import Instruction, ops
from pyxla.provisional import MAX_DEVICES

Groups = tuple[tuple[int, ...], ...]

_COUNTS = ("replica_count", "num_partitions")


class _Numbering(enum.Enum):
    REPLICAS = enum.auto()  # and each partition has groups of its own
    PARTITIONS = enum.auto()  # and each replica has groups of its own
    WHOLE_REPLICAS = enum.auto()  # each with all its partitions
    RANKS = enum.auto()


@dataclass(frozen=True)
class Grid:
    replicas: int
    partitions: int

    @property
    def size(self) -> int:
        return self.replicas * self.partitions

    def groups(self, instruction: Instruction) -> Groups:
        """A collective's groups, or its pairs, in ranks."""
        op = instruction.op
        assert isinstance(op, ops.Collective)
        numbering, listed, width = _numbering(op), _listed(op), self.partitions
        count = {_Numbering.PARTITIONS: width, _Numbering.RANKS: self.size}.get(numbering, self.replicas)
        if not listed and not isinstance(op, ops.CollectivePermute):
            listed = (tuple(range(count)),)
        self._check(instruction, listed, count)
        match numbering:
            case _Numbering.REPLICAS:
                return tuple(tuple(r * width + p for r in group) for group in listed for p in range(width))
            case _Numbering.PARTITIONS:
                return tuple(tuple(r * width + p for p in group) for group in listed for r in range(self.replicas))
            case _Numbering.WHOLE_REPLICAS:
                # The order of XLA's runtimes. StableHLO's specification has the partitions outermost.
                return tuple(tuple(r * width + p for r in group for p in range(width)) for group in listed)
        return listed

    def _check(self, instruction: Instruction, listed: Groups, count: int) -> None:
        op, place = instruction.op, instruction.place
        members = [member for group in listed for member in group]
        if isinstance(op, ops.CollectivePermute):
            is_pairs = all(len(pair) == 2 for pair in listed)
            if not is_pairs or any(len(set(side)) < len(side) for side in (members[::2], members[1::2])):
                raise VerifyError(f"{place}: source_target_pairs must be pairs, with no source or target twice")
        elif len(set(members)) < len(members) or not all(listed):
            raise VerifyError(f"{place}: no replica group may be empty, and no process may be in two")
        if min(members, default=0) < 0:
            raise VerifyError(f"{place}: processes are numbered from 0, so there is no process {min(members)}")
        highest = max(members, default=0)
        may_leave_out = isinstance(op, ops.CollectivePermute | ops.CollectiveBroadcast)
        if highest >= count or (highest < count - 1 and not may_leave_out):
            needed = (highest + 1) * (self.size // count)
            wanted = f"at least {needed}" if may_leave_out else needed
            raise ArgumentError(f"{place}: this {op.opcode} is for {wanted} rank(s), not {self.size}")
        if len(members) < count and not may_leave_out:
            raise VerifyError(f"{place}: its replica groups leave out process {min({*range(count)} - {*members})}")


def declared_counts(module: Module) -> dict[str, str]:
    return {extra.key: extra.text for extra in module.extras if extra.key in _COUNTS}


def find_grid(module: Module, size: int | None) -> Grid:
    """The grid that the module declares, or else the one of `size` ranks that its collectives suggest."""
    counts = declared_counts(module)
    if not counts:
        return _suggested_grid(module, size)
    for key, text in counts.items():
        if not (text.isascii() and text.isdigit() and len(text) < 10 and 1 <= int(text) <= MAX_DEVICES):
            raise VerifyError(f"the {key} of {module.name} must be from 1 to {MAX_DEVICES}, not {text[:20]}")
    grid = Grid(*(int(counts.get(key, 1)) for key in _COUNTS))
    if size not in (None, grid.size):
        raise ArgumentError(f"{module.name} is a program for {grid.size} rank(s), not {size}")
    return grid


def _suggested_grid(module: Module, size: int | None) -> Grid:
    """A protobuf has no place for the counts, and text may leave them out."""
    named: dict[_Numbering, int] = {}  # for each numbering in use, how many processes the groups name
    for op in _ops(module):
        if isinstance(op, ops.Collective):
            count = 1 + max((member for group in _listed(op) for member in group), default=-1)
            named[_numbering(op)] = max(named.get(_numbering(op), 0), count)
        elif isinstance(op, ops.ReplicaId | ops.PartitionId):
            named.setdefault(_Numbering.REPLICAS if isinstance(op, ops.ReplicaId) else _Numbering.PARTITIONS, 0)
    replicas = max(named.get(_Numbering.REPLICAS, 0), named.get(_Numbering.WHOLE_REPLICAS, 0))
    partitions = named.get(_Numbering.PARTITIONS, 0)
    if size is None:
        size = max(max(replicas, 1) * max(partitions, 1), named.get(_Numbering.RANKS, 0))
        if not any(named.values()) or size > MAX_DEVICES:
            raise ArgumentError(f"{module.name} does not say how many ranks it is for, so give the option `ranks`")
    if replicas > 1 and partitions > 1 and size % partitions == 0:
        return Grid(size // partitions, partitions)
    # XLA's partitioner writes "all partitions" as the one whole replica {{0}}.
    is_partitioned = partitions > 1 or named.get(_Numbering.WHOLE_REPLICAS) == 1
    is_partitioned |= _Numbering.PARTITIONS in named and _Numbering.REPLICAS not in named
    return Grid(1, size) if is_partitioned and replicas <= 1 else Grid(size, 1)


def _ops(module: Module) -> Iterator[object]:
    return (each.op for computation in module.computations for each in computation.instructions)


def _listed(op: ops.Collective) -> Groups:
    assert isinstance(op, ops.CollectivePermute | ops.GroupCollective)
    return op.pairs if isinstance(op, ops.CollectivePermute) else op.groups


def _numbering(op: ops.Collective) -> _Numbering:
    if getattr(op, "use_global_device_ids", False):
        return _Numbering.RANKS
    if op.channel_id <= 0:
        return _Numbering.REPLICAS
    is_whole = isinstance(op, ops.AllReduce | ops.AllGather | ops.ReduceScatter)
    return _Numbering.WHOLE_REPLICAS if is_whole else _Numbering.PARTITIONS
