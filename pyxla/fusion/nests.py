"""Fuses stages into loop nests: those that depend on each other only pointwise share one, and pass on registers.

y = dot(x, w); z = tanh(y + broadcast(b))     =>     z = fusion(x, w, b), kind=kOutput
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from pyxla.analysis.patterns import dimensions_of, is_joined_in_pieces, is_reduction, uniform_value
from pyxla.fusion.clusters import Cluster, Clusters, locality_between, map_sequences
from pyxla.fusion.locality import POINTWISE
from pyxla.fusion.outline import Outliner, updated_arrays
from pyxla.fusion.rounding import must_round
from pyxla.fusion.stages import Stages, find_stages
from pyxla.ir import Computation, Instruction, Module, ops
from pyxla.machine import PORTABLE, Machine

_LARGEST_NEST = 600


@dataclass(frozen=True)
class _Nest:
    """What decides whether a cluster can take in another."""

    points: int  # that its loops run over
    size: int  # how many instructions it computes
    reductions: int


def fuse_nests(module: Module, machine: Machine = PORTABLE) -> Module:
    """Put every instruction that computes into a fusion that is one loop nest."""
    return map_sequences(module, partial(_fuse, machine=machine))


def _fuse(computation: Computation, machine: Machine) -> Computation:
    stages = find_stages(computation, machine)
    clusters = _cluster(stages, machine)
    needed = clusters.read_from_outside(stages.reads)
    needed.update(stages.inlined.get(computation.root, [computation.root]))
    outliner = Outliner(computation, stages.inlined, must_round(computation, stages.inlined, clusters.of))
    for cluster in clusters:
        members = cluster.members
        if members[0] not in stages.sizes:  # control flow, a custom call, or mere storage
            outliner.keep(members[0])
        elif updating := next(filter(updated_arrays, members), None):
            _fuse_update(outliner, updating)
            for part in members:
                if part is not updating:
                    outliner.keep(part)
        elif results := [each for each in members if each in needed]:
            outliner.fuse(members, results, partial(ops.Fusion, _kind(members)))
    return outliner.finish()


def _fuse_update(outliner: Outliner, update: Instruction) -> None:
    paths = [path for path, _ in update.shape.leaves()]
    aliases = tuple((path, number, ()) for number, path in enumerate(paths))
    outliner.fuse([update], [update], lambda function: ops.Fusion("kLoop", function, aliases))


def _kind(members: list[Instruction]) -> str:
    """XLA's names: a loop, a reduction of its inputs, or a matmul with work on its output."""
    reduction = next(filter(is_reduction, members), None)
    if reduction is None:
        return "kLoop"
    return "kOutput" if isinstance(reduction.op, ops.Contraction) else "kInput"


def _cluster(stages: Stages, machine: Machine) -> Clusters:
    """Joins each stage with what it reads pointwise, and with the last stage that read the same large array so."""
    clusters = Clusters(stages.reads)
    nests: dict[Cluster, _Nest] = {}

    def join(one: Cluster, other: Cluster) -> None:
        if one is other or one not in nests or other not in nests or locality_between(one, other) != POINTWISE:
            return
        a, b = nests[one], nests[other]
        fits = a.points == b.points and a.reductions + b.reductions <= 1 and a.size + b.size <= _LARGEST_NEST
        if fits and (merged := clusters.merge(one, other)):
            nests[merged] = _Nest(a.points, a.size + b.size, a.reductions + b.reductions)

    for stage, size in stages.sizes.items():
        if isinstance(stage.op, ops.GetTupleElement):
            clusters.absorb(clusters.of[stage.operands[0]], clusters.of[stage])
        elif not updated_arrays(stage) and not is_joined_in_pieces(stage):
            nests[clusters.of[stage]] = _Nest(math.prod(dimensions_of(stage)), size, int(is_reduction(stage)))

    last_reader: dict[Instruction, Instruction] = {}
    for stage in stages.sizes:
        for source, rows in stages.reads[stage].items():
            if rows == POINTWISE:
                join(clusters.of[source], clusters.of[stage])
                if source.shape.byte_size >= machine.shared_pass_bytes:
                    join(clusters.of[last_reader.get(source, stage)], clusters.of[stage])
                    last_reader[source] = stage
    for stage in stages.sizes:
        if isinstance(stage.op, ops.Pad) and (inside := _padded_reduction(stage, stages, clusters, machine)):
            clusters.merge(inside, clusters.of[stage])
    return clusters


def _padded_reduction(pad: Instruction, stages: Stages, clusters: Clusters, machine: Machine) -> Cluster | None:
    """The nest that can store its results straight inside the pad's border, as one convolution does for the next."""
    assert isinstance(pad.op, ops.Pad)
    (inside, value), own = pad.operands, clusters.of[pad]
    if len(own.members) > 1 or uniform_value(value) is None or pad.shape.byte_size < machine.shared_pass_bytes:
        return None
    if any(each.interior or min(each.low, each.high) < 0 for each in pad.op.padding):
        return None
    reads = stages.inlined.get(inside, {inside: POINTWISE})
    for cluster, rows in own.producers.items():
        is_pointwise = all(reads.get(each, POINTWISE) == POINTWISE for each in cluster.members)
        # With more locality than 1, a row fusion keeps the results in cache instead.
        if rows == 1 and len(cluster.consumers) == 1 and is_pointwise and any(map(is_reduction, cluster.members)):
            return cluster
    return None
