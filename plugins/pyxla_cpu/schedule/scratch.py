"""A kernel's scratch space: one block a thread, handed out like a stack."""

from __future__ import annotations

from dataclasses import replace

from pyxla.loops.scalar import Array


class Scratch:
    def __init__(self) -> None:
        self.offsets: dict[Array, int] = {}
        self.top = 0  # set it back to free what was taken since
        self.peak = 0

    def take(self, like: Array, free: list[Array] | None = None) -> Array:
        """A new array. It takes the place of one in `free` that is laid out the same way, if there is one."""
        array = replace(like, name=f"{like.name}{len(self.offsets)}")
        for old in reversed(free or ()):
            if free and (old.size, old.fields, old.type.bits) == (like.size, like.fields, like.type.bits):
                free.remove(old)
                self.offsets[array] = self.offsets[old]
                return array
        self.offsets[array] = self.top
        self.top += -(-like.size * like.type.byte_width // 64) * 64
        self.peak = max(self.peak, self.top)
        return array
