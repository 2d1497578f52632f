"""The codecs of the attributes that have an entry for each dimension: slices, paddings, windows and labels."""

from __future__ import annotations

import re
from dataclasses import astuple, fields
from typing import Any

from pyxla.formats.hlo.codecs import Codec
from pyxla.formats.hlo.scanner import Scanner
from pyxla.ir import ops
from pyxla.ir.limits import MAX_RANK
from pyxla.ir.op import Ints


class Ranges(Codec):
    """`{[0:4], [1:9:2]}`"""

    def read(self, scanner: Scanner) -> tuple[ops.Range, ...]:
        return scanner.items(lambda: self._range(scanner))

    def _range(self, scanner: Scanner) -> ops.Range:
        scanner.expect("[")
        start = scanner.integer()
        scanner.expect(":")
        limit = scanner.integer()
        stride = scanner.integer() if scanner.take(":") else 1
        scanner.expect("]")
        return ops.Range(start, limit, stride)

    def spell(self, value: tuple[ops.Range, ...]) -> str:
        ranges = (f"[{start}:{limit}]" if step == 1 else f"[{start}:{limit}:{step}]" for start, limit, step in value)
        return "{" + ", ".join(ranges) + "}"

    def load(self, message: Any, field: str) -> tuple[ops.Range, ...]:
        return tuple(ops.Range(each.start, each.limit, each.stride) for each in getattr(message, field))

    def store(self, message: Any, field: str, value: tuple[ops.Range, ...]) -> None:
        for start, limit, stride in value:
            getattr(message, field).add(start=start, limit=limit, stride=stride)


_GRID = re.compile(r"-?[0-9]++(?:[_x]-?[0-9]++)*+")


def _read_grid(scanner: Scanner, widths: Ints, example: str) -> list[Ints]:
    """Numbers joined by `_` into groups, and those by `x`: one group a dimension."""
    found = scanner.require(_GRID, f"numbers such as {example}")
    groups = [tuple(map(scanner.to_integer, group.split("_"))) for group in found[0].split("x")]
    if any(len(group) not in widths for group in groups):
        raise scanner.error(f"expected numbers such as {example}", found.start())
    return groups


def _spell_grid(groups: list[Ints]) -> str:
    return "x".join("_".join(str(int(each)) for each in group) for group in groups)


class Paddings(Codec):
    """`0_1x2_2_1`: low, high and perhaps interior, for each dimension."""

    def read(self, scanner: Scanner) -> tuple[ops.Padding, ...]:
        return tuple(ops.Padding(*group) for group in _read_grid(scanner, (2, 3), "0_1x2_2"))

    def spell(self, value: tuple[ops.Padding, ...]) -> str:
        width = 3 if any(each.interior for each in value) else 2
        return _spell_grid([each[:width] for each in value])

    def load(self, message: Any, field: str) -> tuple[ops.Padding, ...]:
        dimensions = getattr(message, field).dimensions
        return tuple(ops.Padding(d.edge_padding_low, d.edge_padding_high, d.interior_padding) for d in dimensions)

    def store(self, message: Any, field: str, value: tuple[ops.Padding, ...]) -> None:
        config = getattr(message, field)
        config.SetInParent()
        for low, high, interior in value:
            config.dimensions.add(edge_padding_low=low, edge_padding_high=high, interior_padding=interior)


class Window(Codec):
    """`{size=3x3 stride=2x2 pad=0_1x0_1}`"""

    _PARTS = {  # noqa: RUF012
        "size": ("size",),
        "stride": ("stride",),
        "pad": ("padding_low", "padding_high"),
        "lhs_dilate": ("base_dilation",),
        "rhs_dilate": ("window_dilation",),
        "rhs_reversal": ("reversal",),
    }
    _PROTO_FIELDS = tuple(each.name.replace("reversal", "window_reversal") for each in fields(ops.WindowDimension))

    def read(self, scanner: Scanner) -> ops.Window:
        scanner.expect("{")
        dimensions: list[dict[str, Any]] = []
        while not scanner.take("}"):
            start, key = scanner.skip_space(), scanner.name()
            if key not in self._PARTS:
                raise scanner.error(f"a window has only {', '.join(self._PARTS)}", start)
            scanner.expect("=")
            names = self._PARTS[key]
            groups = _read_grid(scanner, (len(names),), "0_1x2_2" if key == "pad" else "3x3")
            dimensions = dimensions or [{} for _ in groups]
            if len(groups) != len(dimensions):
                raise scanner.error(f"{key} must have the window's {len(dimensions)} dimensions", start)
            for dimension, group in zip(dimensions, groups, strict=True):
                dimension.update(zip(names, map(bool, group) if key == "rhs_reversal" else group, strict=True))
        return tuple(ops.WindowDimension(**each) for each in dimensions)

    def spell(self, value: ops.Window) -> str:
        parts = []
        for key, names in self._PARTS.items():
            usual, *groups = (tuple(getattr(d, name) for name in names) for d in (ops.WindowDimension(), *value))
            if any(key == "size" or group != usual for group in groups):
                parts.append(f"{key}={_spell_grid(groups)}")
        return "{" + " ".join(parts) + "}"

    def load(self, message: Any, field: str) -> ops.Window:
        dimensions = getattr(message, field).dimensions
        return tuple(ops.WindowDimension(*(getattr(d, name) for name in self._PROTO_FIELDS)) for d in dimensions)

    def store(self, message: Any, field: str, value: ops.Window) -> None:
        window = getattr(message, field)
        window.SetInParent()
        for each in value:
            window.dimensions.add(**dict(zip(self._PROTO_FIELDS, astuple(each), strict=True)))


class DimensionLabels(Codec):
    """`b01f_01io->b01f`: the part that each dimension of the input, the kernel and the output plays."""

    _LABELS = re.compile(r"([0-9bf?]+)_([0-9io?]+)->([0-9bf?]+)")
    _LETTERS = ("bf", "io", "bf")
    _PROTO_FIELDS = tuple(
        each.name + ("_dimensions" if "spatial" in each.name else "_dimension")
        for each in fields(ops.ConvolutionDimensions)
    )

    def read(self, scanner: Scanner) -> ops.ConvolutionDimensions:
        found = scanner.require(self._LABELS, "labels such as b01f_01io->b01f")
        values: list[Any] = []
        for labels, letters in zip(found.groups(), self._LETTERS, strict=True):
            named = labels.replace("?", "")
            digits = "0123456789"[: max(len(named) - 2, 0)]
            if sorted(named) != sorted(letters + digits):
                raise scanner.error(f"{labels[:40]} must hold each of {letters + digits} once", found.start())
            values += [*map(labels.index, letters), tuple(map(labels.index, digits))]
        return ops.ConvolutionDimensions(*values)

    def spell(self, value: ops.ConvolutionDimensions) -> str:
        numbers, labels = astuple(value), []
        for start, letters in zip((0, 3, 6), self._LETTERS, strict=True):
            first, second, spatial = numbers[start : start + 3]
            parts = {first: letters[0], second: letters[1]} | {d: str(i) for i, d in enumerate(spatial)}
            labels.append("".join(parts.get(d, "?") for d in range(min(max(parts) + 1, MAX_RANK))))
        return "{}_{}->{}".format(*labels)

    def load(self, message: Any, field: str) -> ops.ConvolutionDimensions:
        found = (getattr(getattr(message, field), name) for name in self._PROTO_FIELDS)
        values: list[Any] = [each if isinstance(each, int) else tuple(each) for each in found]
        return ops.ConvolutionDimensions(*values)

    def store(self, message: Any, field: str, value: ops.ConvolutionDimensions) -> None:
        numbers = getattr(message, field)
        numbers.CopyFrom(type(numbers)(**dict(zip(self._PROTO_FIELDS, astuple(value), strict=True))))
