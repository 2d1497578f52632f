"""What TensorFlow's kernels refuse. The rules take it for granted, and would make up numbers for such a node.

    shapes.py   the shapes that each operation takes, as patterns
    values.py   what its attributes and the values of its inputs must be

What only TensorFlow's CPU kernels lack, such as pooling with the channels first, is valid.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyxla import VerifyError
from pyxla.plugin import Instruction, Resource
from pyxla_tensorflow.rules.padded import Padded
from pyxla_tensorflow.rules.variables import Reference, resource_op
from pyxla_tensorflow.site import InvalidNodeError, Site
from pyxla_tensorflow.validity import shapes, values
from pyxla_tensors.tensor import Tensor

__all__ = ["check"]


def check(site: Site, inputs: Sequence[Any]) -> None:
    """Refuse an invalid node, or make the call fail if that depends on the data or on a branch."""
    op, tensors = resource_op(site.op), [_tensor(site, each) for each in inputs]
    if complaint := shapes.misfit(op, [each and each.shape for each in tensors]):
        _refuse(site, f"its inputs and attributes do not fit together: {complaint}")
        return
    try:
        for condition, message in values.conditions(op, site, tensors):
            if isinstance(condition, Tensor):
                site.require(condition, message)
            elif not condition:
                _refuse(site, message)
                return
    except VerifyError as error:
        raise InvalidNodeError(error) from None


def _refuse(site: Site, message: str) -> None:
    if not site.guard:
        raise InvalidNodeError(message)
    site.require(site.constant(False), message)


def _tensor(site: Site, value: Any) -> Any:
    """An input as a tensor, or None if it is a list or the like. Of a variable, only the shape means anything."""
    value = value.resource if isinstance(value, Reference) else value
    value = value.first if isinstance(value, Resource) else value
    if isinstance(value, Padded):
        return value.tensor
    return site.wrap(value) if isinstance(value, Instruction) else None
