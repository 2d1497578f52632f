"""A built-in plugin: the custom calls that are only hints to XLA, or that plain HLO can spell."""

from __future__ import annotations

from functools import partial

from pyxla.expand.flatten_tuples import leaves, nest
from pyxla.formulas import special
from pyxla.ir import Builder, ElementType, Instruction
from pyxla.plugin import CustomCall, hookimpl

# Hints about devices, memories and layouts. With one device and one memory, each gives back its operands.
_HINTS = (
    *("Sharding", "SPMDFullToShardShape", "SPMDShardToFullShape", "InspectSharding"),
    *("xla.sdy.FuncResultSharding", "xla.sdy.GlobalToLocalShape", "xla.sdy.LocalToGlobalShape"),
    *("xla.sdy.PropagationBarrier", "xla.sdy.ShardingGroup"),
    *("annotate_device_placement", "MoveToHost", "MoveToDevice", "PinToDevice", "Pin", "Unpin"),
    *("LayoutConstraint", "AssumeGatherIndicesInBound"),
)
_UNINITIALIZED = ("AllocateBuffer", "CreateBuffer")
_SPECIAL_FUNCTIONS = {
    f"{platform}_{function}_ffi": function for platform in ("cpu", "cu", "hip") for function in ("lgamma", "digamma")
}


@hookimpl
def pyxla_custom_calls() -> list[CustomCall]:
    return [
        *(CustomCall(target, expand=_pass_through) for target in _HINTS),
        *(CustomCall(target, expand=_zeros) for target in _UNINITIALIZED),
        *(CustomCall(target, expand=partial(_special, name)) for target, name in _SPECIAL_FUNCTIONS.items()),
    ]


def _pass_through(build: Builder, call: Instruction) -> Instruction | None:
    """Declines if the shapes differ, as they do where an array is split between devices."""
    wanted = [shape for _, shape in call.shape.leaves()]
    given = [leaf for each in call.operands for leaf in leaves(build, each)] if wanted else []
    if len(given) != len(wanted) or not all(x.shape.compatible(shape) for x, shape in zip(given, wanted, strict=True)):
        return None
    return nest(build, given, call.shape)


def _zeros(build: Builder, call: Instruction) -> Instruction | None:
    shapes = [shape.without_layout() for _, shape in call.shape.leaves()]
    if not all(each.is_array for each in shapes):
        return None
    return nest(build, [build.full(each, 0) for each in shapes], call.shape)


def _special(name: str, build: Builder, call: Instruction) -> Instruction | None:
    is_unary = len(call.operands) == 1 and call.operands[0].shape.compatible(call.shape)
    if not (is_unary and call.shape.element_type.is_float):
        return None
    # JAX promises these to the last place, which f32 arithmetic would not reach near their zeros.
    x = build.convert(call.operands[0], ElementType.F64)
    if name == "lgamma":
        result = special.lgamma(build, x)
    else:  # unlike CHLO's digamma, JAX's own gives the limit on either side of the pole at zero
        result = build.select(build.compare(x, "EQ", 0), build.divide(-1, x), special.digamma(build, x))
    return build.convert(result, call.shape.element_type)
