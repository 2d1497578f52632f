"""What stacks, tensor arrays and tensor lists have in common. Each function gives a new list and leaves the old."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pyxla import ElementType, UnsupportedError, VerifyError
from pyxla.plugin import Instruction, Items
from pyxla_tensorflow.files.tensors import Declared, is_fixed
from pyxla_tensorflow.rules import indexing
from pyxla_tensorflow.site import Site
from pyxla_tensors.tensor import Tensor

_LARGEST_SHAPE = 64  # elements of a pushed tensor that may be a shape, and so is worth keeping a constant
_NO_SHAPE = "nothing says what shape the list's items have; give it an element_shape"


def empty(site: Site, bound: Tensor) -> Items:
    """A list to push on. One whose bound is negative, or not known, grows."""
    capacity = -1 if bound.value is None else int(bound)
    return Items(site.build.constant(np.int32(0)), max(capacity, 0), most=0 if capacity < 0 else None)


def of_zeros(site: Site, length: Tensor, grows: bool = False) -> Items:
    """A list of that length. If the length is not known, the list gets its room as it is written."""
    if length.value is None:
        return Items(length.astype(ElementType.S32).instruction, 0, most=0)
    if (count := int(length)) < 0:
        raise VerifyError(f"a list cannot have {count} items")
    return Items(site.build.constant(np.int32(count)), count, most=count if grows else None)


def of_rows(rows: Tensor) -> Items:
    return Items(rows.build.constant(np.int32(rows.shape[0])), rows.shape[0], rows.instruction)


def with_shape(site: Site, items: Items, dtype: ElementType | str, shape: Declared) -> Items:
    """The list with items of a declared shape, if that is fixed and they have none yet."""
    if items.stored or items.only or shape is None or not is_fixed(shape) or not isinstance(dtype, ElementType):
        return items
    return replace(items, stored=site.zeros(dtype, (items.capacity, *shape)).instruction)


def item_shape(items: Items) -> Declared:
    if isinstance(items.stored, Instruction):
        return items.stored.shape.dimensions[1:]
    return items.only.shape.dimensions if items.only else None


def zeros_like(site: Site, items: Items) -> Items:
    items = items.spelled_out(site.build)
    return replace(items, stored=_each(site, lambda array: array.full(0), items.stored))


def resized(site: Site, items: Items, length: Tensor) -> Items:
    """Shorter, or longer by zeros."""
    items = items.spelled_out(site.build)
    old, length = Tensor(site.build, items.length), length.astype(ElementType.S32)
    if length.value is None:
        items = _with_room_for(site, items, None)
    elif int(length) > items.capacity:
        items = _with_room_for(site, items, int(length))
    site.require((length >= 0) & (length <= items.capacity), _full(items))
    cleared = _each(site, lambda rows: (rows.iota(rows.shape, 0) < old).where(rows, 0), items.stored)
    return replace(items, length=length.instruction, stored=cleared)


def push(site: Site, items: Items, item: Any) -> Items:
    length = Tensor(site.build, items.length)
    if items.most is not None:
        items = _with_room_for(site, items, None)
    site.require(length < items.capacity, _full(items))
    longer = replace(items, length=(length + 1).instruction)
    if isinstance(item, Tensor):
        if item.size <= _LARGEST_SHAPE and item.value is not None:
            item = site.constant(item.value)
        if item.instruction is items.only or (length.value is not None and not int(length)):
            return replace(longer, stored=None, only=item.instruction)
    return _stored_at(site, longer, length, item)


def pop(site: Site, items: Items) -> tuple[Items, Any]:
    last = Tensor(site.build, items.length) - 1
    site.require(last >= 0, "the list is empty")
    return replace(items, length=last.instruction), _item_at(site, items, last)


def get(site: Site, items: Items, index: Tensor) -> Any:
    site.require_indices(index, Tensor(site.build, items.length).minimum(items.capacity))
    return _item_at(site, items, index)


def put(site: Site, items: Items, index: Tensor, item: Any, extends: bool = False) -> Items:
    """With `extends`, an index past the end lengthens the list."""
    length = Tensor(site.build, items.length)
    if extends or items.most is not None:
        items = _with_room_for(site, items, None if index.value is None else int(index) + 1)
        site.require(index < items.capacity, _full(items))
    if extends:
        length = length.maximum(index + 1)
    site.require_indices(index, length)
    return _stored_at(site, replace(items, length=length.instruction), index, item)


def rows_of(site: Site, items: Items, count: int | None = None) -> Tensor:
    """The items as one tensor."""
    length = Tensor(site.build, items.length)
    if count is None and length.value is None:
        raise UnsupportedError("the length of the list decides a shape, but it depends on the inputs")
    count = int(length) if count is None else count
    site.require(length.equals(count), f"the list does not have {count} items")
    return _all_rows(site, items.with_room(site.build, count)).slice(0, 0, count)


def gather(site: Site, items: Items, indices: Tensor) -> Tensor:
    site.require_indices(indices, Tensor(site.build, items.length).minimum(items.capacity))
    if _is_prefix(indices):
        return _all_rows(site, items.with_room(site.build, indices.size)).slice(0, 0, indices.size)
    return indexing.gather(_all_rows(site, items), indices, axis=0)


def scatter(site: Site, items: Items, indices: Tensor, rows: Tensor, combiner: str, extends: bool) -> Items:
    length = Tensor(site.build, items.length)
    if extends and indices.size:
        needed = indices.reduce("maximum") + 1
        length = length.maximum(needed)
        items = _with_room_for(site, items, max(items.capacity, indices.size) if needed.value is None else int(needed))
    site.require_indices(indices, length.minimum(items.capacity))
    old = _all_rows(site, with_shape(site, items, rows.dtype, rows.shape[1:]))
    if indices.size == items.capacity and _is_prefix(indices):
        new = (old + rows if combiner == "Add" else rows).reshape(old.shape)
    else:
        new = indexing.scatter(old, indices.expand_dims(-1), rows, combiner)
    return replace(items, length=length.instruction, stored=new.instruction, only=None)


def split(whole: Tensor, lengths: Tensor) -> Tensor:
    if len(set(sizes := lengths.ints())) > 1:
        raise UnsupportedError(f"the items of a list must have one shape, but these have the lengths {sizes}")
    return whole.reshape((len(sizes), sizes[0] if sizes else 0, *whole.shape[1:]))


def concatenate(site: Site, items: Items) -> list[Any]:
    """The items joined along their first dimension, and the length of each along it."""
    rows = rows_of(site, items)
    count, each, *rest = rows.shape
    return [rows.reshape((count * each, *rest)), np.full(count, each, np.int64)]


def _is_prefix(indices: Tensor) -> bool:
    return indices.value is not None and indices.ints() == list(range(indices.size))


def _full(items: Items) -> str:
    return "the list is full" + ("" if items.most is None else "; load the model with a larger max_iterations=")


def _with_room_for(site: Site, items: Items, count: int | None) -> Items:
    """Room for `count` items, or, where that is not known, for one more than there can be so far."""
    most = items.capacity if items.most is None else items.most
    most = most + 1 if count is None else max(most, count)
    return replace(items.with_room(site.build, most), most=most)


def _all_rows(site: Site, items: Items) -> Tensor:
    stored = items.spelled_out(site.build).stored
    if not isinstance(stored, Instruction):
        raise UnsupportedError(_NO_SHAPE)
    return Tensor(site.build, stored)


def _each(site: Site, change: Callable[..., Tensor], *values: Any) -> Any:
    """Combine the arrays of values that have one form. An item is a list itself, in the gradient of nested loops."""
    first = values[0]
    if isinstance(first, Items):
        length = _each(site, change, *(each.length for each in values))
        return replace(first, length=length, stored=_each(site, change, *(each.stored for each in values)))
    return None if first is None else change(*map(site.wrap, values)).instruction


def _item_at(site: Site, items: Items, index: Tensor) -> Any:
    if items.only:
        return site.wrap(items.only)
    if items.stored is None:
        raise UnsupportedError(_NO_SHAPE)
    return site.wrap(_each(site, lambda rows: indexing.gather(rows, index, 0), items.with_room(site.build, 1).stored))


def _stored_at(site: Site, items: Items, index: Tensor, item: Any) -> Items:
    (item,) = site.unwrap(item)
    items = items.spelled_out(site.build)
    if item is None:  # an Optional with no value
        return items
    if not isinstance(item, Instruction | Items):
        raise UnsupportedError("a list can hold only tensors of numbers, and other lists")
    if isinstance(item, Items) and item.only and site.build.value_of(item.only) is None:
        item = item.spelled_out(site.build)
    # What is stored takes the item's form: a shape if it had none, and in a list of lists, as much room.
    repeated = _each(site, lambda array: array.broadcast_to((items.capacity, *array.shape)), item)
    old, new = site.build.alike(items.stored, repeated)

    def written(rows: Tensor, row: Tensor) -> Tensor:
        starts: list[Instruction | int] = [index.astype(ElementType.S32).instruction, *[0] * (rows.rank - 1)]
        return rows.wrap(site.build.dynamic_update_slice(rows.instruction, row.instruction, starts))

    if not items.capacity:
        return replace(items, stored=old)
    row, _ = site.build.alike(_each(site, lambda array: array.expand_dims(0), item), _each(site, _first_row, new))
    return replace(items, stored=_each(site, written, old, row))


def _first_row(rows: Tensor) -> Tensor:
    return rows.slice(0, 0, 1)
