"""Tensor lists, which are values: a change gives a new list."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.plugin import Items
from pyxla_tensorflow import lists
from pyxla_tensorflow.site import Site, rule
from pyxla_tensors.tensor import Tensor


def _shaped(site: Site, items: Items, shape: Tensor) -> Items:
    """The scalar -1 stands for any shape."""
    declared = tuple(shape.ints()) if shape.rank and shape.value is not None else None
    return lists.with_shape(site, items, site.get("element_dtype"), declared)


@rule("EmptyTensorList")
def _empty(site: Site, shape: Tensor, bound: Tensor) -> Items:
    return lists.empty(site, bound)


@rule("TensorListReserve")
def _reserve(site: Site, shape: Tensor, length: Tensor) -> Items:
    return _shaped(site, lists.of_zeros(site, length), shape)


@rule("TensorListFromTensor")
def _from_tensor(site: Site, rows: Tensor, shape: Tensor) -> Items:
    return lists.of_rows(rows)


@rule("TensorListSplit")
def _split(site: Site, whole: Tensor, shape: Tensor, lengths: Tensor) -> Items:
    return lists.of_rows(lists.split(whole, lengths))


@rule("TensorListLength")
def _length(site: Site, items: Items) -> Any:
    return items.length


@rule("TensorListElementShape")
def _element_shape(site: Site, items: Items) -> Tensor:
    shape = lists.item_shape(items)
    return site.indices(-1 if shape is None else shape, "shape_type")


@rule("TensorListResize")
def _resize(site: Site, items: Items, length: Tensor) -> Items:
    return lists.resized(site, items, length)


@rule("TensorListPushBack")
def _push(site: Site, items: Items, item: Any) -> Items:
    return lists.push(site, items, item)


@rule("TensorListPopBack")
def _pop(site: Site, items: Items, shape: Tensor) -> list[Any]:
    items = _shaped(site, items, shape)
    if site.get("element_dtype") == "variant" and not (items.stored or items.only):  # only empty Optionals
        return [items, None]
    return list(lists.pop(site, items))


@rule("TensorListGetItem")
def _get(site: Site, items: Items, index: Tensor, shape: Tensor) -> Any:
    return lists.get(site, _shaped(site, items, shape), index)


@rule("TensorListSetItem")
def _set(site: Site, items: Items, index: Tensor, item: Any) -> Items:
    return lists.put(site, items, index, item, extends=site.get("resize_if_index_out_of_bounds", False))


@rule("TensorListStack")
def _stack(site: Site, items: Items, shape: Tensor) -> Tensor:
    count = site.get("num_elements", -1)
    return lists.rows_of(site, _shaped(site, items, shape), None if count < 0 else count)


@rule("TensorListConcat")
def _concatenate(site: Site, items: Items) -> list[Any]:
    return lists.concatenate(site, items)


@rule("TensorListConcatV2")
def _concatenate_v2(site: Site, items: Items, shape: Tensor, lengths: Tensor) -> list[Any]:
    return lists.concatenate(site, _shaped(site, items, shape))


@rule("TensorListGather")
def _gather(site: Site, items: Items, indices: Tensor, shape: Tensor) -> Tensor:
    return lists.gather(site, _shaped(site, items, shape), indices)


@rule("TensorListScatterIntoExistingList")
def _scatter_into(site: Site, items: Items, rows: Tensor, indices: Tensor) -> Items:
    extends = indices.value is not None and bool(np.any(indices.value >= items.capacity))
    return lists.scatter(site, items, indices, rows, "Update", extends)


@rule("TensorListScatter TensorListScatterV2")
def _scatter(site: Site, rows: Tensor, indices: Tensor, shape: Tensor, length: Tensor | None = None) -> Items:
    items = lists.of_zeros(site, site.constant(np.int32(0)) if length is None else length.maximum(0))
    return lists.scatter(site, items, indices, rows, "Update", extends=not items.capacity)
