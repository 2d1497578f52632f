"""Calls, branches, loops, checks, and the operations that only pass values on."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from pyxla import ArgumentError, ElementType
from pyxla.plugin import Instruction
from pyxla_tensorflow.files import tensors
from pyxla_tensorflow.site import Site, rule
from pyxla_tensorflow.tensor import Tensor


@rule("Identity IdentityN RefIdentity NextIteration RefNextIteration StopGradient PreventGradient Snapshot DeepCopy")
@rule("PlaceholderWithDefault GuaranteeConst DebugIdentityV2 Print XlaSharding XlaOptimizationBarrier")
def _identity(site: Site, *inputs: Any) -> list[Any]:
    return list(inputs)


@rule("NoOp ControlTrigger PrintV2 DisableCopyOnRead")
def _nothing(site: Site, *inputs: Any) -> list[Any]:
    return []


@rule("Placeholder PlaceholderV2")
def _placeholder(site: Site) -> None:
    raise ArgumentError("nothing feeds it; name it in inputs=")


@rule("EnsureShape")
def _ensure_shape(site: Site, x: Tensor) -> Tensor:
    shape = site.get("shape", None)
    site.require(site.constant(tensors.fits(x.shape, shape)), f"{list(x.shape)} is not {tensors.spell(shape)}")
    return x


@rule("CheckNumerics CheckNumericsV2")
def _check_numerics(site: Site, x: Tensor) -> Tensor:
    site.require(x.apply("is-finite"), f"{site.get('message', '')}: a value is NaN or infinite")
    return x


@rule("Assert")
def _assert(site: Site, condition: Tensor) -> list[Any]:
    assert site.walk
    nodes = site.walk.callers[-1].nodes if site.walk.callers else site.walk.graph.nodes
    sources = [nodes.get(edge.node) for edge in nodes[site.name].inputs[1:]]
    texts = [x.attributes["value"] for x in sources if x and x.op == "Const" and x.attributes["dtype"] == "string"]
    site.require(
        condition, " ".join(["the assertion failed:", *(each for text in texts for each in text)]).rstrip(" :")
    )
    return []


def _call(site: Site, function: str, inputs: Sequence[Any]) -> list[Any]:
    assert site.walk
    return site.walk.call(function, site.unwrap(list(inputs)))


def _truth(x: Tensor) -> Instruction:
    """A scalar is true unless it is zero, and any other tensor unless it is empty."""
    if x.rank:
        return x.build.constant(x.size > 0)
    return (x if x.dtype is ElementType.PRED else x.differs(0)).instruction


@rule("ToBool")
def _to_bool(site: Site, x: Tensor) -> Instruction:
    return _truth(x)


@rule("PartitionedCall StatefulPartitionedCall", stateful=True)
def _partitioned_call(site: Site, *inputs: Any) -> list[Any]:
    return _call(site, site.get("f"), inputs)


@rule("If StatelessIf", stateful=True)
def _if(site: Site, condition: Tensor, *inputs: Any) -> list[Any]:
    arms = [functools.partial(_call, site, site.get(key), inputs) for key in ("then_branch", "else_branch")]
    return site.build.branch(_truth(condition), arms)


@rule("Case StatelessCase", stateful=True)
def _case(site: Site, index: Tensor, *inputs: Any) -> list[Any]:
    arms = [functools.partial(_call, site, function, inputs) for function in site.get("branches")]
    return site.build.branch(index.reshape(()).instruction, arms)


@rule("While StatelessWhile", stateful=True)
def _while(site: Site, *inputs: Any) -> list[Any]:
    return site.build.loop(
        lambda state: _truth(site.wrap(_call(site, site.get("cond"), state)[0])),
        lambda state: _call(site, site.get("body"), state),
        site.unwrap(list(inputs)),
    )


# A branch hands its intermediate values to its gradient in an Optional, and the other branch hands over an empty one.


@rule("OptionalFromValue")
def _optional(site: Site, value: Any) -> Any:
    return value


@rule("OptionalNone FakeParam")
def _no_value(site: Site) -> None:
    return None


@rule("OptionalGetValue")
def _optional_value(site: Site, optional: Any) -> Any:
    (dtype,), (shape,) = site.get("output_types"), site.get("output_shapes")
    if optional is None and tensors.is_fixed(shape) and isinstance(dtype, ElementType):
        return site.zeros(dtype, shape)
    return optional
