"""Calls, branches, loops, checks, and the operations that only pass values on."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from pyxla import ArgumentError, ElementType, Error
from pyxla.plugin import Instruction
from pyxla_tensorflow.files import tensors
from pyxla_tensorflow.site import InvalidNodeError, Site, SizeFromDataError, rule
from pyxla_tensors.tensor import Tensor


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
    sources = [site.nodes.get(edge.node) for edge in site.nodes[site.name].inputs[1:]]
    texts = [x.attributes["value"] for x in sources if x and x.op == "Const" and x.attributes["dtype"] == "string"]
    message = " ".join(line for text in texts for line in text)
    site.require(condition, f"the assertion failed: {message}".rstrip(" :"))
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


def _branch(site: Site, selector: Instruction, functions: Sequence[str], inputs: Sequence[Any]) -> list[Any]:
    """Keras divides sparse gradients in a way that needs Where, but only in a branch for a divisor of zero.

    So a branch with such a size, or with an invalid node, is not refused. It fails the call that takes it.
    """
    errors: list[Error] = []

    def arm(function: str) -> list[Any]:
        try:
            return _call(site, function, inputs)
        except (InvalidNodeError, SizeFromDataError) as error:
            errors.append(error)
            if len(errors) == len(functions) or site.build.value_of(selector) is not None:
                raise
            site.require(site.constant(False), f"pyxla cannot run the branch that was taken: {error}")
            return []

    return site.build.branch(selector, [functools.partial(arm, function) for function in functions])


@rule("If StatelessIf", stateful=True)
def _if(site: Site, condition: Tensor, *inputs: Any) -> list[Any]:
    return _branch(site, _truth(condition), [site.get("then_branch"), site.get("else_branch")], inputs)


@rule("Case StatelessCase", stateful=True)
def _case(site: Site, index: Tensor, *inputs: Any) -> list[Any]:
    return _branch(site, index.reshape(()).instruction, site.get("branches"), inputs)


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
