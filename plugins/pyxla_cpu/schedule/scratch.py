"""A kernel's scratch space: one block a thread, handed out like a stack."""

from __future__ import annotations

from pyxla.ir import ElementType
from pyxla.loops.index import Var
from pyxla.loops.scalar import Array


class Scratch:
    def __init__(self) -> None:
        self.offsets: dict[Array, int] = {}
        self.top = 0  # set it back to free what was taken since
        self.peak = 0

    def take(
        self, role: str, element_type: ElementType, size: int, task: Var | None = None, free: list[Array] | None = None
    ) -> Array:
        """A new array. It takes the place of one in `free` that is just like it, if there is one."""
        array = Array(f"{role}{len(self.offsets)}", element_type, size, task=task)
        for old in reversed(free or ()):
            if free and (old.size, old.type.byte_width) == (size, element_type.byte_width):
                free.remove(old)
                self.offsets[array] = self.offsets[old]
                return array
        self.offsets[array] = self.top
        self.top += -(-size * element_type.byte_width // 64) * 64
        self.peak = max(self.peak, self.top)
        return array
