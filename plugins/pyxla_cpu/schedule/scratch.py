"""A kernel's scratch space: one block a thread, handed out like a stack."""

from __future__ import annotations

from dataclasses import replace

from pyxla.provisional import Array
from pyxla_cpu.rounding import round_up

_ALIGNMENT = 64  # that of the widest vectors


class Scratch:
    def __init__(self) -> None:
        self.offsets: dict[Array, int] = {}
        self.top = 0
        self.peak = 0

    def take(self, like: Array, instead_of: Array | None = None) -> Array:
        """A new array, on top or in the place of one that is no longer needed."""
        array = replace(like, name=f"{like.name}{len(self.offsets)}")
        if instead_of:
            self.offsets[array] = self.offsets[instead_of]
        else:
            self.offsets[array] = self.top
            self.top += round_up(like.byte_size, _ALIGNMENT)
            self.peak = max(self.peak, self.top)
        return array

    def free_from(self, top: int) -> list[Array]:
        """Go back to an earlier `top`, and give the arrays that lie above it."""
        self.top = top
        return [array for array, offset in self.offsets.items() if offset >= top]
