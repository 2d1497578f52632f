"""The attributes that name devices: replica groups in each of their three spellings, pairs, and shardings."""

from __future__ import annotations

import functools
import itertools
import math
import re
from typing import Any

import numpy as np
import numpy.typing as npt

from pyxla.errors import ParseError
from pyxla.formats.hlo.codecs import Codec, Enum, EnumList, Integer, ListOf
from pyxla.formats.hlo.scanner import Scanner
from pyxla.ir.limits import MAX_DEVICES, MAX_RANK
from pyxla.ir.op import Ints, braces
from pyxla.ir.ops import Groups

_Part = tuple[int, int, int]
"""A part of a mesh axis: the axis, the product of the parts before it, and its own size (0 for the whole axis)."""

_AXIS_NAME = re.compile(r"'([^'\n]*)'|([\w.\-]+)")
_DEVICE_IDS = re.compile(r",\s*device_ids=\(")
_LISTS = ListOf(ListOf(Integer()))


def _commas(numbers: Any) -> str:
    return ",".join(map(str, numbers))


def _iota(dimensions: Ints, permutation: Ints) -> npt.NDArray[np.int64]:
    """The numbers from 0, laid out in `dimensions`, transposed and flattened."""
    if len(dimensions) > MAX_RANK or min(dimensions, default=1) < 1 or math.prod(dimensions) > MAX_DEVICES:
        raise ParseError(f"replica groups must hold from 1 to {MAX_DEVICES} devices")
    if permutation and sorted(permutation) != list(range(len(dimensions))):
        raise ParseError(f"T({_commas(permutation)}) must name each of {len(dimensions)} dimensions once")
    return np.arange(math.prod(dimensions)).reshape(dimensions).transpose(permutation or range(len(dimensions))).ravel()


@functools.lru_cache(maxsize=64)
def _iota_groups(counts: Ints, dimensions: Ints, permutation: Ints) -> Groups:
    devices = _iota(dimensions, permutation)
    if len(counts) != 2 or min(counts) < 1 or math.prod(counts) != devices.size:
        raise ParseError(f"{devices.size} devices do not form replica groups of [{_commas(counts)}]")
    return tuple(map(tuple, devices.reshape(counts).tolist()))


@functools.lru_cache(maxsize=64)
def _mesh_groups(sizes: Ints, devices: Ints, parts: tuple[_Part, ...]) -> Groups:
    """The groups of devices whose places in a mesh differ only along `parts`."""
    positions = _iota(sizes, ())
    if devices and len(devices) != positions.size:
        raise ParseError(f"a mesh of {positions.size} devices cannot have {len(devices)} device ids")
    if not all(0 <= axis < len(sizes) for axis, _, _ in parts):
        raise ParseError("the replica groups name an axis that their mesh lacks")
    # Cut each axis wherever a part starts or ends, so that every part is one dimension.
    wanted = [(axis, before, before * (size or sizes[axis])) for axis, before, size in parts]
    pieces = []
    for axis, size in enumerate(sizes):
        cuts = sorted({1, size, *(cut for each, *ends in wanted if each == axis for cut in ends)})
        pieces += [(axis, low, high) for low, high in itertools.pairwise(cuts)]
    wanted = [each for each in wanted if each[1] != each[2]]
    divides = all(low > 0 and high % low == 0 and high <= sizes[axis] for axis, low, high in pieces)
    if not divides or len(set(wanted) & set(pieces)) != len(wanted):
        raise ParseError("the replica groups' axes overlap, or do not divide those of their mesh")
    order = [i for i, each in enumerate(pieces) if each not in wanted] + [pieces.index(each) for each in wanted]
    positions = _iota(tuple(high // low for _, low, high in pieces), tuple(order))
    members = math.prod(high // low for _, low, high in wanted)
    return tuple(map(tuple, (np.array(devices)[positions] if devices else positions).reshape(-1, members).tolist()))


def _read_iota(scanner: Scanner) -> tuple[Ints, Ints]:
    """`[2,4]T(1,0)`"""
    return scanner.integers("[", "]"), scanner.integers("T(", ")") if scanner.ahead("T(") else ()


class ReplicaGroups(Codec):
    """`{{0,2},{1,3}}`, which may also be spelled `[2,2]<=[2,2]T(1,0)` or `mesh['x'=2,'y'=2] {'x'}`."""

    def read(self, scanner: Scanner) -> Groups:
        start = scanner.skip_space()
        if scanner.ahead("{"):
            return tuple(_LISTS.read(scanner))
        if scanner.take("mesh"):
            expand = self._read_mesh(scanner)
        else:
            counts = scanner.integers("[", "]")
            scanner.expect("<=")
            expand = functools.partial(_iota_groups, counts, *_read_iota(scanner))
        try:
            return expand()
        except ParseError as error:
            raise scanner.error(str(error), start) from None

    def _read_mesh(self, scanner: Scanner) -> functools.partial[Groups]:
        def name() -> str:
            found = scanner.require(_AXIS_NAME, "the name of an axis")
            return found[1] or found[2]

        def axis() -> tuple[str, int]:
            found = name()
            scanner.expect("=")
            return found, scanner.integer()

        def part() -> _Part:
            number = numbers.get(name(), -1)
            if not scanner.take(":("):
                return number, 1, 0
            before = scanner.integer()
            scanner.expect(")")
            return number, before, scanner.integer()

        axes = scanner.items(axis, "[", "]")
        numbers = {name: number for number, (name, _) in enumerate(axes)}
        devices: Ints = ()
        if scanner.match(_DEVICE_IDS):
            if scanner.ahead("["):
                devices = tuple(_iota(*_read_iota(scanner)).tolist())
                scanner.expect(")")
            else:
                devices = scanner.integers("", ")")
        return functools.partial(_mesh_groups, tuple(size for _, size in axes), devices, scanner.items(part))

    def spell(self, value: Groups) -> str:
        count, members = len(value), len(value[0]) if value else 0
        if 8 < count * members <= MAX_DEVICES and sum(map(len, value)) == count * members:
            if value == _iota_groups((count, members), (count * members,), ()):
                return f"[{count},{members}]<=[{count * members}]"
            if value == _iota_groups((count, members), (members, count), (1, 0)):
                return f"[{count},{members}]<=[{members},{count}]T(1,0)"
        return _LISTS.spell(value)

    def load(self, message: Any, field: str) -> Groups:
        listed = message.collective_device_list
        for iota in listed.iota_replica_group_list, message.iota_collective_device_list:
            if iota.num_replica_groups:
                counts = iota.num_replica_groups, iota.num_devices_per_group
                return _iota_groups(counts, tuple(iota.iota_reshape_dims), tuple(iota.iota_transpose_perm))
        if message.HasField("mesh_axes_replica_group_list"):
            mesh, axes = message.mesh_axes_replica_group_list.mesh, message.mesh_axes_replica_group_list.axes
            devices, transform = tuple(mesh.device_ids), mesh.iota_transform
            if transform.reshape_dims:
                devices = tuple(_iota(tuple(transform.reshape_dims), tuple(transform.transpose_perm)).tolist())
            parts = tuple((a.mesh_axis_index, a.sub_axis_info.pre_size or 1, a.sub_axis_info.size) for a in axes)
            return _mesh_groups(tuple(axis.size for axis in mesh.axes), devices, parts)
        return tuple(tuple(group.replica_ids) for group in message.replica_groups or listed.replica_groups)

    def store(self, message: Any, field: str, value: Groups) -> None:
        message.collective_device_list.SetInParent()
        for group in value:
            message.collective_device_list.replica_groups.add(replica_ids=group)


class Pairs(Codec):
    """`{{0,1},{1,0}}`: sources and targets."""

    def read(self, scanner: Scanner) -> Groups:
        start, pairs = scanner.skip_space(), tuple(_LISTS.read(scanner))
        if any(len(pair) != 2 for pair in pairs):
            raise scanner.error("each pair must have one source and one target", start)
        return pairs

    def spell(self, value: Groups) -> str:
        return _LISTS.spell(value)

    def load(self, message: Any, field: str) -> Groups:
        return tuple((pair.source, pair.target) for pair in getattr(message, field))

    def store(self, message: Any, field: str, value: Groups) -> None:
        for source, target in value:
            getattr(message, field).add(source=source, target=target)


class Sharding(Codec):
    """`{replicated}`, `{devices=[2,1]<=[2]}` and the like. pyxla never acts on one, so the value is its text."""

    _TYPE = Enum("ShardingType", str.lower)
    _TYPES = EnumList(_TYPE)
    _COMMA_AND_DIGIT = re.compile(r",(?=\s*[0-9])")

    def read(self, scanner: Scanner) -> str:
        return scanner.value()

    def load(self, message: Any, field: str) -> str:
        return self._spell(getattr(message, field))

    def _spell(self, sharding: Any) -> str:
        match kind := self._TYPE.load(sharding, "type"):
            case "tuple":
                return "{" + ", ".join(map(self._spell, sharding.tuple_shardings)) + "}"
            case "maximal":
                return f"{{maximal device={_commas(sharding.tile_assignment_devices)}}}"
            case "other":
                text = f"devices=[{_commas(sharding.tile_assignment_dimensions)}]"
                if sharding.iota_reshape_dims:
                    text += f"<=[{_commas(sharding.iota_reshape_dims)}]"
                    if len(sharding.iota_transpose_perm) > 1:
                        text += f"T({_commas(sharding.iota_transpose_perm)})"
                text += _commas(sharding.tile_assignment_devices)
                if sharding.replicate_on_last_tile_dim:
                    text += " last_tile_dim_replicate"
                if sharding.last_tile_dims:
                    text += f" last_tile_dims={braces(self._TYPES.load(sharding, 'last_tile_dims'))}"
                return f"{{{text}}}"
        return f"{{{kind}}}"

    def store(self, message: Any, field: str, value: str) -> None:
        scanner, sharding = Scanner(value), type(getattr(message, field))()
        if re.match(r"\{\s*[{}]", value):
            self._TYPE.store(sharding, "type", "tuple")
            scanner.items(lambda: self._fill(scanner, sharding.tuple_shardings.add()))
        else:
            self._fill(scanner, sharding)
        getattr(message, field).SetInParent()
        getattr(message, field).CopyFrom(sharding)

    def _fill(self, scanner: Scanner, sharding: Any) -> None:
        scanner.expect("{")
        tiled = scanner.take("devices=")
        self._TYPE.store(sharding, "type", "other" if tiled else self._TYPE.read(scanner))
        if tiled:
            sharding.tile_assignment_dimensions.extend(scanner.integers("[", "]"))
        if tiled and scanner.take("<="):
            dimensions, permutation = _read_iota(scanner)
            sharding.iota_reshape_dims.extend(dimensions)
            sharding.iota_transpose_perm.extend(permutation or range(len(dimensions)))
        elif tiled or scanner.take("device="):
            sharding.tile_assignment_devices.append(scanner.integer())
            while scanner.match(self._COMMA_AND_DIGIT):
                sharding.tile_assignment_devices.append(scanner.integer())
        sharding.replicate_on_last_tile_dim = scanner.take("last_tile_dim_replicate")
        if scanner.take("last_tile_dims="):
            self._TYPES.store(sharding, "last_tile_dims", self._TYPES.read(scanner))
        scanner.expect("}")
