"""Strided slices, splits and tiles. A slice's start may be found while running, but not its size."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from pyxla import VerifyError
from pyxla.plugin import Instruction
from pyxla_tensors.affine import known_entries
from pyxla_tensors.tensor import Tensor


@dataclass(frozen=True)
class Selection:
    """Along each dimension, the indices in a range, after an offset that is zero unless it is found while running."""

    ranges: list[range]
    offsets: dict[int, Tensor]
    shape: list[int]  # of the result: some dimensions are dropped, and others added

    @property
    def backwards(self) -> list[int]:
        return [d for d, each in enumerate(self.ranges) if each.step < 0]

    @property
    def rising(self) -> list[range]:
        return [range(0) if not each else each if each.step > 0 else each[::-1] for each in self.ranges]

    def starts(self) -> list[Instruction | int]:
        return [self.offsets[d].instruction if d in self.offsets else each.start for d, each in enumerate(self.rising)]

    def read(self, x: Tensor) -> Tensor:
        ranges = [(each.start, each[-1] + 1 if each else 0, each.step) for each in self.rising]
        if self.offsets:
            x = x.wrap(x.build.dynamic_slice(x.instruction, self.starts(), [high - low for low, high, _ in ranges]))
            ranges = [(0, high - low, step) for low, high, step in ranges]
        return x.wrap(x.build.slice(x.instruction, ranges)).reverse(self.backwards).reshape(self.shape)

    def write(self, x: Tensor, value: Tensor) -> Tensor:
        value = value.broadcast_to(self.shape).reshape(map(len, self.ranges)).reverse(self.backwards)
        if any(each.step > 1 and len(each) > 1 for each in self.rising):
            gaps = [(0, 0, each.step - 1) for each in self.rising]
            is_set = Tensor.constant(x.build, True).broadcast_to(value.shape).pad(gaps)
            old = x.wrap(x.build.dynamic_slice(x.instruction, self.starts(), is_set.shape))
            value = is_set.where(value.pad(gaps), old)
        return x.wrap(x.build.dynamic_update_slice(x.instruction, value.instruction, self.starts()))


def entry(vector: Tensor, index: int) -> Tensor:
    """One element of a vector of indices. It may be a constant even if the others are not."""
    number = known_entries(vector)[index]
    return vector.take(index) if number is None else vector.like(number)


def split(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    if sum(sizes) != x.shape[axis]:
        raise VerifyError(f"{x.instruction.shape} cannot be split into {list(sizes)} along the axis {axis}")
    return [x.slice(axis, *bounds) for bounds in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def tile(x: Tensor, multiples: Sequence[int]) -> Tensor:
    pairs = list(zip(multiples, x.shape, strict=True))
    if all(1 in pair for pair in pairs):
        return x.broadcast_to([math.prod(pair) for pair in pairs])
    repeated = x.reshape(each for size in x.shape for each in (1, size)).broadcast_to([*itertools.chain(*pairs)])
    return repeated.reshape(map(math.prod, pairs))
