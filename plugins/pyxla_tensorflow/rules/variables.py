"""Handles of variables, the way into the table of resource operations, and the variables of very old graphs.

Those have no handle. Their edges carry a reference, which an assignment takes as it is and any other node reads.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

import pyxla
from pyxla import ArgumentError
from pyxla.plugin import Access, Resource, Tracer
from pyxla_tensorflow.files import tensors
from pyxla_tensorflow.files.graph import Node
from pyxla_tensorflow.resources import table
from pyxla_tensorflow.site import Site, rule

_UPDATES = ("ResourceApply", "ResourceSparseApply", "ResourceScatter", "ResourceStridedSliceAssign")
# What each operation on references is called for resources.
_TWINS = {
    **{name: f"{name}VariableOp" for name in ("Assign", "AssignAdd", "AssignSub")},
    **{op.name.removeprefix("Resource"): op.name for op in table() if op.name.startswith(_UPDATES)},
    "IsVariableInitialized": "VarIsInitializedOp",
}
# How many references an optimizer takes, if more than one: the variable, then its slots.
_SLOTS = {
    **dict.fromkeys(["Adagrad", "AdagradV2", "AddSign", "Momentum", "PowerSign", "ProximalAdagrad"], 2),
    **dict.fromkeys(["AdaMax", "Adadelta", "AdagradDA", "Adam", "Ftrl", "FtrlV2", "RMSProp"], 3),
    "CenteredRMSProp": 4,
}


@dataclass(frozen=True)
class Reference:
    """What the edge of a variable without a handle carries."""

    resource: Resource


def resource_op(op: str) -> str:
    """What an operation on references is called for resources; any other as it is."""
    return _TWINS.get(op, op)


def may_change(op: str) -> bool:
    """Whether an operation may change a variable that it is given."""
    if known := pyxla.resource_ops().get(resource_op(op)):
        return known.access is not Access.READ
    return op in ("Case", "CountUpTo", "If", "ResourceCountUpTo", "StatefulPartitionedCall", "While")


def takes_reference(op: str, position: int) -> bool:
    """Identity is among them because it shares the variable's memory, and so shows later changes."""
    if op in ("Identity", "RefIdentity"):
        return True
    _, _, optimizer = op.partition("Apply")
    return op in _TWINS and position < _SLOTS.get(optimizer, 1)


def declare(build: Tracer, node: Node, name: str, first: Any) -> Any:
    """What a variable's node puts on its edge. `first` is its first value, or None."""
    shape = node.shape(default=())
    if first is not None and not tensors.is_fixed(shape):
        with contextlib.suppress(ValueError):  # Ragged lists have no shape.
            shape = np.shape(first) if tensors.fits(np.shape(first), shape) else shape
    if shape is None or not tensors.is_fixed(shape):
        raise ArgumentError(f"the variable {name!r} is {tensors.spell(shape)}; give it a first value with variables=")
    resource = build.variable(name, tensors.checked_shape(node.attributes.get("dtype", "unknown"), shape), first)
    return resource if node.op == "VarHandleOp" else Reference(resource)


def perform(site: Site, *inputs: Any, op: str = "") -> list[Any]:
    """The rule of every operation in `pyxla.resource_ops()`."""
    return site.build.perform(pyxla.resource_ops()[op or site.op], site.name, site.unwrap([*inputs]), site.attributes)


@rule("VarHandleOp VariableV2 Variable")
def _handle(site: Site) -> Any:
    assert site.walk
    node = site.nodes[site.name]
    name = site.walk.graph.variable_name(node)
    return declare(site.build, node, name, site.walk.first_values.get(name))


@rule(" ".join(_TWINS), stateful=True)
def _on_references(site: Site, *inputs: Any) -> Any:
    handles = [each.resource if isinstance(each, Reference) else each for each in inputs]
    return perform(site, *handles, op=_TWINS[site.op]) or inputs[0]
