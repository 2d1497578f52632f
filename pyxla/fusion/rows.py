"""Fuses loop nests into kernels that go a few rows at a time, so that what passes between them stays in cache.

    m = fusion(x); e = fusion(x, m); y = fusion(e)     =>     y = fusion(x), kind=kCustom, tasks=8

A softmax is three nests: maximum, exponentials and their sum, quotient. Row i of each needs only row i of the one
before, so one task can take a row through all three, and the exponentials need one row of scratch, not an array.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

from pyxla.analysis.patterns import is_joined_in_pieces, is_reduction, nest_dimensions, pads_a_reduction, results_of
from pyxla.fusion.clusters import Cluster, Clusters, locality_between, map_sequences
from pyxla.fusion.locality import POINTWISE, Reads, reads_through
from pyxla.fusion.outline import Outliner
from pyxla.ir import Computation, Instruction, Module, ops
from pyxla.machine import PORTABLE, Machine

_ARRAYS_IN_L1 = 4  # a task's part of the largest array should leave room for a few more
_FEWEST_TASKS = 4
_MANY_TASKS = 16  # a task's part then stays in a nearer cache than the whole would, however large it is
_MOST_WAITING = 4  # arrays of the largest size
_HARMLESS_WAITING_BYTES = 1 << 20
_MANY_ROWS = 32
_MOST_NESTS = 32
_LARGEST_TRIED_DIVISOR = 4096  # so that a huge array takes no longer to plan


@dataclass(frozen=True)
class _Rows:
    """Nests that can be cut into `rows` parts, or any divisor of that which suits all their `boxes`."""

    rows: int
    boxes: frozenset[tuple[int, ...]]
    largest_bytes: int
    stored_bytes: int
    nests: int
    waiting_bytes: int = 0  # of results that will have to wait, all together, for kernels that take them whole

    def joined(self, other: _Rows, rows: int) -> _Rows:
        """Both together, if what they share has the locality `rows`."""
        return _Rows(
            rows=math.gcd(self.rows, other.rows, rows),
            boxes=self.boxes | other.boxes,
            largest_bytes=max(self.largest_bytes, other.largest_bytes),
            stored_bytes=self.stored_bytes + other.stored_bytes,
            nests=self.nests + other.nests,
            waiting_bytes=self.waiting_bytes + other.waiting_bytes,
        )

    def tasks(self, machine: Machine) -> int | None:
        """The best number of tasks; None if every choice does more harm than good."""
        most = self.largest_bytes // machine.smallest_task_bytes
        fewest = max(_FEWEST_TASKS, min(self.stored_bytes / machine.scratch_bytes, _MANY_TASKS))
        choices = [n for n in _divisors(self.rows) if fewest <= n <= most and all(_cuts(box, n) for box in self.boxes)]
        if not choices or self.nests > _MOST_NESTS or self.largest_bytes < machine.l1_bytes:
            return None
        return next((n for n in choices if self.largest_bytes <= n * machine.l1_bytes // _ARRAYS_IN_L1), choices[-1])


class _Edge(NamedTuple):
    """Two instructions that share an array of `byte_size`, with a locality of `rows`."""

    first: Instruction
    second: Instruction
    rows: int
    byte_size: int

    def is_strong(self, machine: Machine) -> bool:
        return self.rows == POINTWISE or self.rows >= _MANY_ROWS or self.byte_size >= machine.l1_bytes


def fuse_rows(module: Module, machine: Machine = PORTABLE) -> Module:
    return map_sequences(module, partial(_fuse, machine=machine))


def _fuse(computation: Computation, machine: Machine) -> Computation:
    found = {each: group for each in computation.instructions if (group := _rows_of(each, machine))}
    if len(found) < 2 or all(each.largest_bytes < machine.l1_bytes for each in found.values()):
        return computation
    reads = {
        each: _reads(each) if each in found else dict.fromkeys(each.operands, 1) for each in computation.instructions
    }
    clusters = Clusters(reads)
    for each in computation.instructions:
        if _maker(each) is not each and _maker(each) in found:
            clusters.absorb(clusters.of[_maker(each)], clusters.of[each])
    groups = _join(clusters, found, reads, machine)

    needed = clusters.read_from_outside(reads) | {computation.root}
    outliner = Outliner(computation)
    for cluster in clusters:
        if cluster in groups and groups[cluster].nests > 1:
            make = partial(_row_fusion, tasks=groups[cluster].tasks(machine) or 1)
            outliner.fuse(cluster.members, [each for each in cluster.members if each in needed], make)
        else:
            for each in cluster.members:
                outliner.keep(each)
    return outliner.finish()


def _join(
    clusters: Clusters, fusions: Mapping[Instruction, _Rows], reads: Mapping[Instruction, Reads], machine: Machine
) -> dict[Cluster, _Rows]:
    """Merge the clusters of these fusions wherever that pays, and say how each cluster can be cut."""
    waiting = Counter[Instruction]()
    for source in {x for each in fusions for x, rows in reads[each].items() if rows == 1}:
        waiting[_maker(source)] += source.shape.byte_size
    groups = {clusters.of[each]: replace(group, waiting_bytes=waiting[each]) for each, group in fusions.items()}

    # What keeps large arrays or many rows together comes first. A join can also open the way for one that failed.
    edges = list(_edges(fusions, reads, machine))
    for edge in [each for each in edges if each.is_strong(machine)] + edges:
        one, other = clusters.of[edge.first], clusters.of[edge.second]
        if one is other or one not in groups or other not in groups:
            continue
        both = groups[one].joined(groups[other], math.gcd(edge.rows, locality_between(one, other)))
        larger = max(groups[one], groups[other], key=lambda each: each.largest_bytes)
        if _pays(both, larger, edge.byte_size, machine) and (merged := clusters.merge(one, other)):
            groups[merged] = both
    return groups


def _pays(both: _Rows, larger: _Rows, shared_bytes: int, machine: Machine) -> bool:
    """Whether to join two groups into `both`, of which the one with the largest array is `larger`."""
    tasks = both.tasks(machine)
    if not tasks or both.waiting_bytes > max(_MOST_WAITING * both.largest_bytes, _HARMLESS_WAITING_BYTES):
        return False
    # A small array is not worth making the tasks of large ones outgrow the cache.
    outgrows_cache = tasks < (larger.tasks(machine) or 0) and both.largest_bytes > machine.l1_bytes * tasks
    return not (outgrows_cache and both.largest_bytes > 16 * shared_bytes)


def _maker(array: Instruction) -> Instruction:
    """The instruction that gives an array, alone or in a tuple."""
    return array.operands[0] if isinstance(array.op, ops.GetTupleElement) else array


def _edges(fusions: Iterable[Instruction], reads: Mapping[Instruction, Reads], machine: Machine) -> Iterator[_Edge]:
    """Each fusion with what it reads, and with the last one before it that read the same large array."""
    last_reader: dict[Instruction, Instruction] = {}
    for each in fusions:
        for source, rows in reads[each].items():
            byte_size = source.shape.byte_size
            yield _Edge(source, each, rows, byte_size)
            if byte_size >= machine.l1_bytes and rows != 1:
                earlier = last_reader.get(source, each)
                yield _Edge(earlier, each, math.gcd(rows, reads[earlier][source]), byte_size)
                last_reader[source] = each


def _row_fusion(function: Computation, tasks: int) -> ops.Fusion:
    """An operand may be overwritten if it is the size of the largest result, and read by rows before that is written.

    The nest that writes the result may read it too, but only pointwise.
    """
    results = set(map(_maker, results_of(function)))
    large = max(leaf.size for each in results for _, leaf in each.shape.leaves())
    needed: set[Instruction] = set()
    has_written = False
    for fusion in (each for each in function.instructions if isinstance(each.op, ops.Fusion)):
        writes = fusion in results and any(leaf.size == large for _, leaf in fusion.shape.leaves())
        for source, rows in _reads(fusion).items():
            if has_written or rows % tasks or (writes and rows != POINTWISE) or source.shape.size != large:
                needed.add(source)
        has_written |= writes
    overwritable = tuple(number for number, each in enumerate(function.parameters) if each not in needed)
    return ops.Fusion("kCustom", function, tasks=tasks, overwritable=overwritable)


def _rows_of(fusion: Instruction, machine: Machine) -> _Rows | None:
    op = fusion.op
    if not isinstance(op, ops.Fusion) or op.aliases or op.kind == "kCustom":
        return None
    if is_joined_in_pieces(op.function.root) or pads_a_reduction(op.function):
        return None
    box = nest_dimensions(op.function)
    reduction = next(filter(is_reduction, op.function.instructions), None)
    rows = _matmul_rows(reduction, machine) if reduction and op.kind == "kOutput" else math.prod(box)
    largest = max([leaf.byte_size for x in op.function.instructions for leaf in x.shape.elements or [x.shape]])
    return _Rows(rows, frozenset([box]), largest, stored_bytes=fusion.shape.byte_size, nests=1)


def _matmul_rows(matmul: Instruction, machine: Machine) -> int:
    """Into how many parts a dot or convolution can be cut without losing the reuse of its operands."""
    sizes, (lhs, rhs) = matmul.shape.dimensions, (each.shape for each in matmul.operands)
    if isinstance(matmul.op, ops.Convolution):
        by_image = matmul.op.dimensions.output_batch == 0 and rhs.byte_size <= machine.repacked_bytes
        return sizes[0] if by_image else 1
    assert isinstance(matmul.op, ops.Dot)
    batch = math.prod(sizes[: len(matmul.op.lhs_batch)])
    rows = math.prod(lhs.dimensions[d] for d in matmul.op.lhs_free(lhs.rank))
    if batch * rows == matmul.shape.size:  # a matmul with a vector packs nothing
        return batch * rows
    passing_bytes = max(lhs.byte_size, matmul.shape.byte_size)
    if batch == 1 and rhs.byte_size > max(machine.repacked_bytes, passing_bytes // 16):
        return 1
    return batch * max(n for n in _divisors(rows) if n == 1 or rows // n >= machine.repacking_rows)


def _reads(fusion: Instruction) -> Reads:
    """Its operands, each with the locality of all paths from there to its results."""
    (function,) = fusion.callees
    inside: dict[Instruction, Reads] = {}
    for each in function.instructions:
        if not isinstance(each.op, ops.Parameter) and each.opcode != "tuple":
            inside[each] = reads_through(each, inside)
    results = [inside[each] for each in results_of(function)]
    pairs = zip(function.parameters, fusion.operands, strict=True)
    return {operand: math.gcd(*(each.get(parameter, POINTWISE) for each in results)) for parameter, operand in pairs}


def _cuts(box: tuple[int, ...], parts: int) -> bool:
    """Whether `parts` equal runs of the box's points are boxes themselves."""
    for size in box:
        if parts % size:
            return size % parts == 0
        parts //= size
    return parts == 1


@lru_cache(maxsize=256)
def _divisors(number: int) -> list[int]:
    small = [n for n in range(1, min(math.isqrt(number), _LARGEST_TRIED_DIVISOR) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})
