"""Stacks and tensor arrays: the lists of old graphs, which are changed through a handle.

An array's operations pass on a "flow", a number with no meaning, whose edges keep them in order.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.plugin import Items
from pyxla_tensorflow import lists
from pyxla_tensorflow.resources import STACK, TENSOR_ARRAY
from pyxla_tensorflow.resources.lowering import Handle, lowering
from pyxla_tensorflow.site import Site
from pyxla_tensors.tensor import Tensor

_GRADIENT = "gradient of "


@lowering("StackV2")
def _new_stack(site: Site, bound: Tensor) -> Any:
    return site.build.create(STACK, site.name, lists.empty(site, bound))


@lowering("StackPushV2")
def _push(site: Site, stack: Handle, item: Tensor) -> Tensor:
    stack.state = lists.push(site, stack.state, item)
    return item


@lowering("StackPopV2")
def _pop(site: Site, stack: Handle) -> Any:
    stack.state, item = lists.pop(site, stack.state)
    return item


@lowering("StackCloseV2 TensorArrayCloseV3")
def _close(site: Site, resource: Handle) -> None:
    """The memory plan frees it after its last use."""


@lowering("TensorArrayV3")
def _new_array(site: Site, size: Tensor) -> list[Any]:
    items = lists.of_zeros(site, size, grows=site.get("dynamic_size", False))
    items = lists.with_shape(site, items, site.get("dtype"), site.get("element_shape", None))
    return [site.build.create(TENSOR_ARRAY, site.name, items), np.float32(0)]


@lowering("TensorArrayGradV3")
def _gradient_array(site: Site, array: Handle, flow: Tensor) -> list[Any]:
    zeros = lists.zeros_like(site, array.state)
    known = site.build.value_of(zeros.length)
    length = site.build.constant(np.int32(zeros.capacity if known is None else known))  # A companion starts constant.
    zeros = Items(length, zeros.capacity, zeros.stored)
    return [site.build.companion(array.resource, _GRADIENT + site.get("source"), zeros), flow]


def _adds_up(array: Handle) -> bool:
    """Writes to an array of gradients add to what is there."""
    return f"@{_GRADIENT}" in array.resource.name


@lowering("TensorArrayWriteV3")
def _write(site: Site, array: Handle, index: Tensor, item: Tensor, flow: Tensor) -> Tensor:
    if _adds_up(array):
        item += lists.get(site, lists.with_shape(site, array.state, item.dtype, item.shape), index)
    array.state = lists.put(site, array.state, index, item, extends=array.state.most is not None)
    return flow


@lowering("TensorArrayReadV3")
def _read(site: Site, array: Handle, index: Tensor, flow: Tensor) -> Any:
    return lists.get(site, array.state, index)


@lowering("TensorArrayScatterV3")
def _scatter(site: Site, array: Handle, indices: Tensor, rows: Tensor, flow: Tensor) -> Tensor:
    combiner = "Add" if _adds_up(array) else "Update"
    array.state = lists.scatter(site, array.state, indices, rows, combiner, extends=array.state.most is not None)
    return flow


@lowering("TensorArraySplitV3")
def _split(site: Site, array: Handle, whole: Tensor, lengths: Tensor, flow: Tensor) -> Tensor:
    rows = lists.split(whole, lengths)
    return _scatter(site, array, site.constant(np.arange(rows.shape[0], dtype=np.int32)), rows, flow)


@lowering("TensorArrayGatherV3")
def _gather(site: Site, array: Handle, indices: Tensor, flow: Tensor) -> Tensor:
    items = lists.with_shape(site, array.state, site.get("dtype"), site.get("element_shape", None))
    return lists.gather(site, items, indices)


@lowering("TensorArrayConcatV3")
def _concatenate(site: Site, array: Handle, flow: Tensor) -> list[Any]:
    return lists.concatenate(site, array.state)


@lowering("TensorArraySizeV3")
def _size(site: Site, array: Handle, flow: Tensor) -> Any:
    return array.state.length
