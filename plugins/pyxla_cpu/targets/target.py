"""A machine, with what it takes to write C for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pyxla import ElementType
from pyxla.provisional import Machine

NARROWEST_VECTOR_BYTES = 16  # that every vector unit has
LINE_PAIR_BYTES = 128  # processors fetch cache lines in pairs, so threads should not write to the same one

Conversion = Callable[[ElementType, ElementType, int], str | None]
"""For a source type, a result type and a lane count: C in which `{V}`, `{x}` and `{portably}` are to be filled in."""


@dataclass(frozen=True, eq=False)  # a machine's fields tell targets apart, and each method adds to a first compile
class Target(Machine):
    """The C is right on any machine, and fast on one that has `features` and whose compiler is given `flags`."""

    flags: tuple[str, ...] = ()
    architectures: tuple[str, ...] = ()  # on which it can run in this process, if the processor has `features`
    extensions: tuple[str, ...] = ()  # further features, which the native target has if the processor does
    conversion: Conversion | None = field(default=None, repr=False)
    divider_bytes: int = 32  # a wider vector is divided no faster than its halves
    accumulators: int = 8  # independent ones that keep two four-cycle adders busy
    long_chain: int = 24  # dependent instructions; the processor does not look past more, to the next vector's
    prefetch_lead_bytes: int = 2048  # how far ahead a stream is asked for, to cover the latency of memory
    long_matmul_cost: int = 3 << 20  # multiply-adds of vectors: half a millisecond, which is worth longer code
    streams: int = 16  # runs of memory that the processor can follow at once
    far_bytes: int = 2 << 20  # no cache near the core holds an array of that size
    # How many times fewer instructions a program must take in whole vectors than in halves, to be given whole ones.
    wide_vector_gain: float = 0

    def keeping_subnormals(self) -> Target:
        """Without the dot products of floats, which flush them in any mode."""
        return replace(self, dot_products=tuple(each for each in self.dot_products if each.accumulator.is_integer))
