"""Exchanges between processes, and Shardy's annotations of where data lives."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.formats.stablehlo.parser import SHARDING_OPERATIONS
from pyxla.formats.stablehlo.rules.folds import closed_computation, promoted
from pyxla.formats.stablehlo.site import Fields, Results, Site, rule
from pyxla.ir import Instruction, Shape, ops, require
from pyxla.ir.limits import MAX_DEVICES, MAX_RANK
from pyxla.ir.op import Ints

_MESH_AXIS = re.compile(r'"([^"]*+)"\s*+=\s*+([1-9]\d{0,8})')


def _groups(site: Site) -> tuple[Ints, ...]:
    by_axes = site.unread.get("replica_groups")
    if not isinstance(by_axes, dict):
        # Groups of unequal size are filled up with -1.
        return tuple(tuple(member for member in row if member >= 0) for row in site.rows("replica_groups") if row)
    fields = Fields(dict(site.take("replica_groups", dict)))
    mesh = site.scope.program.meshes.get(fields.take("mesh", str), "")
    sizes = {name: int(size) for name, size in _MESH_AXIS.findall(mesh)}
    axes = fields.take("axes", list)
    names = [name for axis in axes for name in sizes if axis == {"name": name}]
    is_too_large = len(sizes) > MAX_RANK or math.prod(sizes.values()) > MAX_DEVICES
    if len(set(names)) != len(axes) or "device_ids" in mesh or is_too_large:
        raise UnsupportedError("its replica groups must be whole axes of a mesh whose devices are in order")
    devices = np.arange(math.prod(sizes.values())).reshape(list(sizes.values()))
    devices = np.moveaxis(devices, [list(sizes).index(name) for name in names], range(-len(names), 0))
    return tuple(map(tuple, devices.reshape(-1, math.prod(sizes[name] for name in names)).tolist()))


def _exchange(site: Site) -> dict[str, Any]:
    """The fields that all exchanges within groups share."""
    global_ids = site.flag("use_global_device_ids")
    return {"groups": _groups(site), "channel_id": site.integer("handle", 0), "use_global_device_ids": global_ids}


@rule("all_reduce", "reduce_scatter")
def _reducing(site: Site) -> Results:
    reducer = closed_computation(site, *site.regions(1))
    operands = [promoted(site, [each], reducer)[0] for each in site.operands]
    if site.operation.name.endswith("all_reduce"):
        return site.emit(ops.AllReduce(reducer=reducer, **_exchange(site)), operands)
    dimension = site.integer("scatter_dimension")
    return site.emit(ops.ReduceScatter(reducer=reducer, dimension=dimension, **_exchange(site)), operands)


@rule("cross-replica-sum")
def _cross_replica_sum(site: Site) -> Results:
    reducer = site.build.reducer("add", site.arrays(1)[0].shape.element_type)
    return site.emit(ops.AllReduce(reducer=reducer, **_exchange(site)))


@rule("all_gather")
def _all_gather(site: Site) -> Results:
    return site.emit(ops.AllGather(dimension=site.integer("all_gather_dim"), **_exchange(site)))


@rule("all_to_all")
def _all_to_all(site: Site) -> Results:
    """HLO's splits and joins along one dimension, so the parts get a dimension of their own on the way."""
    build, count = site.build, site.integer("split_count")
    split, join = site.integer("split_dimension"), site.integer("concat_dimension")
    op, results = ops.AllToAll(dimensions=(split,), **_exchange(site)), []
    for x in site.operands:
        require.axes("split_dimension", [split], x.shape)
        require.axes("concat_dimension", [join], x.shape)
        sizes = list(x.shape.dimensions)
        if count < 1 or sizes[split] % count:
            raise VerifyError(f"dimension {split} of {x.shape} cannot be split into {count} parts")
        sizes[split] //= count
        parts = build.reshape(build.emit(op, x, shape=x.shape), [*sizes[:split], count, *sizes[split:]])
        order = [d for d in range(len(sizes) + 1) if d != split]
        order.insert(join, split)
        sizes[join] *= count
        results.append(build.reshape(build.transpose(parts, order), sizes))
    return results


@rule("collective_broadcast")
def _collective_broadcast(site: Site) -> Results:
    return site.emit(ops.CollectiveBroadcast(**_exchange(site)))


@rule("collective_permute")
def _collective_permute(site: Site) -> Results:
    pairs = site.rows("source_target_pairs")
    if any(len(pair) != 2 for pair in pairs):
        raise VerifyError("each pair must have one source and one target")
    return site.emit(ops.CollectivePermute(pairs=pairs, channel_id=site.integer("handle", 0)))


@rule("replica_id", "partition_id")
def _process_id(site: Site) -> Results:
    return site.emit(ops.ReplicaId() if site.operation.name.endswith("replica_id") else ops.PartitionId())


@rule("async_start")
def _async_start(site: Site) -> Results:
    results = site.scope.inline(site.regions(1)[0], site.operands)
    return results if len(results) == 1 else site.build.pack(results)


@rule("async_done")
def _async_done(site: Site) -> Results:
    unpack = len(site.operation.result_types) != 1
    return [value for each in site.operands for value in (site.build.unpack(each) if unpack else [each])]


@rule(*SHARDING_OPERATIONS)
def _sharding(site: Site) -> Results:
    """Shardy's operations speak of whole arrays, which they leave as they are. Only a manual region sees shards."""
    site.unread.clear()
    if not site.operation.regions:
        return site.operands if site.operation.result_types else []
    (region,) = site.regions(1)

    def resized(target: str, values: list[Instruction], shapes: list[Shape]) -> list[Instruction]:
        if len(values) != len(shapes):
            raise VerifyError("its region must take its operands and return its results")
        op, pairs = ops.CustomCall(target), zip(values, shapes, strict=True)
        return [x if x.shape.compatible(shape) else site.build.emit(op, x, shape=shape) for x, shape in pairs]

    shards = resized("SPMDFullToShardShape", site.operands, [each.shape for each in region.arguments])
    return resized("SPMDShardToFullShape", site.scope.inline(region, shards), site.operation.result_types)
