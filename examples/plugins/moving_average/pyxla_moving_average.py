"""A new kind of resource for TensorFlow graphs: a window over the latest values, which lasts from call to call.

The lowerings are pure: each is handed the window's state and gives the new one. From the access of each operation,
pyxla works out what to carry through branches and loops, and what to keep between calls or in exported C's arena.
"""

import numpy as np

from pyxla import ElementType, Shape, VerifyError
from pyxla.plugin import Access, ResourceCall, ResourceKind, ResourceOp, Tracer, Update, hookimpl

WINDOW = ResourceKind("Window")


def _open(build: Tracer, call: ResourceCall) -> Update:
    """`Window(size)`: the handle of a window, which starts as zeros."""
    size = call.attributes.get("size")
    if not isinstance(size, int) or size < 1:
        raise VerifyError(f"a window's size must be a positive integer, not {size!r}")
    return Update(results=[build.variable(call.name, Shape(ElementType.F32, (size,)), np.zeros(size, "f4"), WINDOW)])


def _push(build: Tracer, call: ResourceCall) -> Update:
    """`WindowPush(handle, x)`: add the scalar `x`, and forget the oldest value."""
    (values,), (x,) = call.states, call.operands
    kept = build.slice_along(values, 0, 1, values.shape.size)
    return Update(states=[build.concatenate([kept, build.reshape(x, [1])], 0)])


def _mean(build: Tracer, call: ResourceCall) -> Update:
    """`WindowMean(handle)`: the mean of the values."""
    (values,) = call.states
    return Update(results=[build.divide(build.reduce(values, 0, [0]), values.shape.size)])


@hookimpl
def pyxla_resource_ops() -> list[ResourceOp]:
    return [
        ResourceOp("Window", access=Access.READ, resource=WINDOW, lower=_open),
        ResourceOp("WindowPush", access=Access.MODIFY, resource=WINDOW, lower=_push),
        ResourceOp("WindowMean", access=Access.READ, resource=WINDOW, lower=_mean),
    ]
