"""Sequences and optionals, which exist only while loading. An optional is its value, or None."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla import VerifyError
from pyxla_onnx.site import Site, TensorList, Value, rule, spelled_out
from pyxla_tensors import slicing
from pyxla_tensors.indexing import gather
from pyxla_tensors.tensor import Tensor, concatenate, stack


@rule("SequenceEmpty SequenceConstruct")
def _construct(site: Site, *items: Tensor) -> TensorList:
    return TensorList(tuple(each.instruction for each in items))


@rule("SequenceLength")
def _length(site: Site, sequence: TensorList) -> Any:
    return np.int64(len(sequence.items))


def _position(sequence: TensorList, given: Tensor, room: int = 0) -> int:
    position, length = int(given), len(sequence.items)
    if not -length <= position < length + room:
        raise VerifyError(f"{sequence} has no position {position}")
    return position + length if position < 0 else position


@rule("SequenceAt")
def _item(site: Site, sequence: TensorList, position: Tensor) -> Tensor:
    items: list[Tensor] = site.wrap(sequence.items)
    if position.value is None and len({each.shape for each in items}) == 1:
        position = position.reshape(())
        site.require((position >= -len(items)) & (position < len(items)), "the position is out of range")
        return gather(stack(items), (position < 0).where(position + len(items), position), 0)
    return items[_position(sequence, position)]


@rule("SequenceInsert")
def _insert(site: Site, sequence: TensorList, item: Tensor, position: Tensor | None = None) -> TensorList:
    at = len(sequence.items) if position is None else _position(sequence, position, room=1)
    return TensorList((*sequence.items[:at], item.instruction, *sequence.items[at:]))


@rule("SequenceErase")
def _erase(site: Site, sequence: TensorList, position: Tensor | None = None) -> TensorList:
    at = _position(sequence, position or site.constant(-1))
    return TensorList((*sequence.items[:at], *sequence.items[at + 1 :]))


@rule("SequenceMap")
def _map(site: Site, first: TensorList, *others: Tensor | TensorList) -> list[TensorList]:
    columns = [site.wrap(x.items) if isinstance(x, TensorList) else [x] * len(first.items) for x in (first, *others)]
    rows = [site.get("body")(*row) for row in zip(*columns, strict=True)]
    return [_construct(site, *(row[index] for row in rows)) for index in range(site.output_count)]


@rule("SplitToSequence")
def _split(site: Site, x: Tensor, given: Tensor | None = None) -> TensorList:
    axis = x.axis(site.get("axis"))
    extent = x.shape[axis]
    if given is not None and given.rank:
        return _construct(site, *slicing.split(x, axis, given.ints()))
    size = 1 if given is None else int(given)
    count = spelled_out(-(-extent // size), "items")
    if given is None and not site.get("keepdims"):
        return _construct(site, *(x.take(index, axis) for index in range(count)))
    return _construct(site, *slicing.split(x, axis, [min(size, extent - index * size) for index in range(count)]))


@rule("ConcatFromSequence")
def _join(site: Site, sequence: TensorList) -> Tensor:
    return (stack if site.get("new_axis") else concatenate)(site.wrap(sequence.items), site.get("axis"))


@rule("Optional")
def _optional(site: Site, value: Value = None) -> Value:
    return value


@rule("OptionalHasElement")
def _has_element(site: Site, optional: Value = None) -> Any:
    return np.bool_(optional is not None)


@rule("OptionalGetElement")
def _element(site: Site, optional: Value) -> Value:
    if optional is None:
        raise VerifyError("the optional is empty")
    return optional
