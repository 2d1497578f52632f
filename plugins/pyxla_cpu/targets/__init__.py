"""The machines that code can be generated for. Each instruction set is one table, in a file of its own."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from pyxla import ArgumentError
from pyxla.provisional import system
from pyxla_cpu.targets import arm, embedded, x86
from pyxla_cpu.targets.target import LINE_PAIR_BYTES, NARROWEST_VECTOR_BYTES, Target

__all__ = ["LINE_PAIR_BYTES", "NARROWEST_VECTOR_BYTES", "TARGETS", "Target", "find_target", "runnable_targets"]

PORTABLE = Target("portable")
TARGETS = {
    each.name: each for each in (x86.AVX512, x86.AVX2, x86.SSE, arm.NEON, embedded.WASM, PORTABLE, embedded.NONE)
}
"""By name, the fastest first."""


def find_target(name: str) -> Target:
    if name == "native":
        return native_target()
    if name not in TARGETS:
        raise ArgumentError(f"there is no target {name!r}; choose native or one of {', '.join(TARGETS)}")
    return TARGETS[name]


@cache
def runnable_targets() -> list[Target]:
    """Those that this machine can run, the fastest first."""
    own = system.processor()
    known = [x for x in TARGETS.values() if own.architecture in x.architectures and own.features.issuperset(x.features)]
    return [*known, PORTABLE, embedded.NONE]


@cache
def native_target() -> Target:
    """The fastest that runs here, with this processor's own cache and extensions."""
    own, target = system.processor(), runnable_targets()[0]
    useful = own.features.difference(x86.SLOW_EXTENSIONS.get(own.vendor, ()))
    features = (*target.features, *(each for each in target.extensions if each in useful))
    gain = target.wide_vector_gain and x86.WIDE_VECTOR_GAINS.get(own.vendor, target.wide_vector_gain)
    return replace(target, features=features, l2_bytes=own.l2_bytes or target.l2_bytes, wide_vector_gain=gain)
