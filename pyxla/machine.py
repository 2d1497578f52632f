"""What a target is, as data: its vectors, caches, instruction-set features, native types and costs.

Passes and schedules read these fields, and never ask which processor they are for. A backend keeps a table of
machines; the defaults describe a portable one, with the 128-bit vectors that every current processor has.

A number that another processor might want otherwise belongs here. One that bounds the size of the code, the time to
compile or the error of a sum stays with its pass, as does one that is counted in vectors or as a share of a cache.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pyxla.ir import ElementType

CORE_TYPES = frozenset(
    ElementType[name] for name in ("PRED", "S8", "S16", "S32", "S64", "U8", "U16", "U32", "U64", "F32", "F64")
)
"""The types that every machine computes in. Expansion spells all others with these."""

SMALL_WEIGHT = 64
"""Two products of that and a byte fit in 16 bits. Quantizers call keeping to it "reduced range"."""

_MOST_LANES = 16  # more would make every shuffle and tail of a kernel of bytes four times as long to write

_COSTS = {
    "bitcast": 0,
    "rounded": 0,
    **dict.fromkeys(("divide", "sqrt"), 8),
    **dict.fromkeys(("rsqrt", "tanh", "erf", "exponential", "exponential-minus-one"), 16),
    **dict.fromkeys(("softplus_quotient", "softplus_series"), 16),
    **dict.fromkeys(("logistic", "log", "log-plus-one", "sine", "cosine"), 24),
    **dict.fromkeys(("remainder", "tan", "atan2", "modest-power"), 40),
    **dict.fromkeys(("acos", "acosh", "asin", "asinh", "atanh", "cosh", "sinh"), 120),  # lane by lane, in libm
    "power": 120,
    "cbrt": 200,
}


class DotProduct(NamedTuple):
    """An instruction that adds `depth` products of narrow elements to each lane of a vector of accumulators."""

    feature: str
    lhs: ElementType
    rhs: ElementType
    accumulator: ElementType
    depth: int
    instruction: str
    registers: int = 0  # that it needs besides its operands, if it is really a few instructions
    needs_small_rhs: bool = False  # it saturates, unless no element's magnitude is above `SMALL_WEIGHT`


@dataclass(frozen=True)
class Machine:
    """Its `repr` is part of the compile cache's key, so no field that shows there is a set."""

    name: str = "portable"
    vector_bytes: int = 16  # 0 without a vector unit
    registers: int = 16  # vector registers, or floating-point ones if there are no vectors
    cache_line_bytes: int = 64
    l1_bytes: int = 32 << 10
    l1_ways: int = 8  # how many lines that are `l1_bytes / l1_ways` apart it can hold
    l2_bytes: int = 256 << 10  # of one core
    features: tuple[str, ...] = ()  # extensions of the instruction set, by the names that Linux gives them
    native_types: tuple[ElementType, ...] = ()  # narrow floats that it converts to and from f32 in one instruction
    dot_products: tuple[DotProduct, ...] = ()  # of the instruction set, the fastest first; `features` says which run
    costs: Mapping[str, int] = field(default_factory=_COSTS.copy, hash=False)  # see `cost`

    # Loops
    carried_bytes: int = 8 << 10  # a loop reads an invariant of up to this size faster than it computes it again

    # Fusion
    recompute_cost: int = 3  # up to which computing a value again is cheaper than storing it
    recompute_traffic: float = 2.5  # bytes that computing it again may read, for each of its own
    shared_pass_bytes: int = 4096  # readers of a smaller array gain nothing from sharing one pass over it
    smallest_task_bytes: int = 1 << 10  # of a row fusion's largest array; less does not repay entering its loops
    scratch_bytes: int = 1088 << 10  # the most that one of a row fusion's few tasks may keep

    # Matmuls
    packed_elements: int = 1024  # a right operand with more is packed, and so read only once
    repacked_bytes: int = 128 << 10  # the largest right operand that each task of a row fusion may pack anew
    repacking_rows: int = 64  # over which that pays
    panel_bytes: tuple[int, ...] = (256, 192, 128)  # the widths that suit a microkernel, the best first
    resident_bytes: int = 1 << 20  # a larger matrix is not in cache from one step of a loop to the next

    # Threads
    parallel_cost: int = 12000  # instructions; handing over less, with its data, takes longer than doing it
    part_bytes: int = 64 << 10  # of a long reduction or a copy, for one thread at a time
    many_updates: int = 1 << 14  # from which a scatter is worth preparing for vectors and threads

    @property
    def panel_vectors(self) -> int:
        """The width of a microkernel that has six rows of accumulators, and registers left for its operands."""
        return self.registers // 8

    def lanes(self, element_bytes: int) -> int:
        return max(min(self.vector_bytes // element_bytes, _MOST_LANES), 1)

    def cost(self, function: str) -> int:
        """The instructions that an elementwise function takes, for one vector."""
        return self.costs.get(function, 1)

    def dot_product(
        self, lhs: ElementType, rhs: ElementType, accumulator: ElementType, rhs_is_small: bool = False
    ) -> DotProduct | None:
        """The best instruction that this machine has for a contraction of these types. It may take wider ones."""
        usable = (x for x in self.dot_products if x.feature in self.features and x.accumulator is accumulator)
        exact = (x for x in usable if rhs_is_small or not x.needs_small_rhs)
        return next((x for x in exact if _holds(x.lhs, lhs) and _holds(x.rhs, rhs)), None)

    def word_terms(
        self, lhs: ElementType, rhs: ElementType, accumulator: ElementType, rhs_is_small: bool = False
    ) -> int:
        """How many terms of such a contraction one instruction adds to an accumulator, in either order."""
        found = self.dot_product(lhs, rhs, accumulator, rhs_is_small), self.dot_product(rhs, lhs, accumulator)
        return max(each.depth if each else 1 for each in found)


def _holds(wide: ElementType, narrow: ElementType) -> bool:
    return wide is narrow or (wide.is_signed and narrow.is_integer and narrow.bits < wide.bits)


PORTABLE = Machine()
