"""Telling equal constants by their bytes, and laying constants out one after another."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

import numpy as np

from pyxla import Literal
from pyxla_cpu.export.interface import ALIGNMENT


def raw(literal: Literal) -> memoryview:
    return literal.view().reshape(-1).view(np.uint8).data


def content_key(literal: Literal) -> tuple[int, bytes]:
    """Equal for arrays that can share storage, whatever their dimensions. The width stands for their alignment."""
    return literal.shape.element_type.byte_width, hashlib.sha256(raw(literal)).digest()


def distinct(constants: Iterable[Literal]) -> dict[Literal, Literal]:
    """For each literal, the first one that has its bytes."""
    firsts: dict[object, Literal] = {}
    return {each: firsts.setdefault(content_key(each), each) for each in dict.fromkeys(constants)}


class Packed:
    """Arrays in one block, each at a multiple of the alignment."""

    def __init__(self, literals: Iterable[Literal]) -> None:
        self.offsets: dict[Literal, int] = {}
        self.chunks: list[memoryview] = []
        self.size = 0
        for literal in literals:
            data = raw(literal)
            padding = memoryview(bytes(-len(data) % ALIGNMENT))
            self.offsets[literal] = self.size
            self.chunks += [data, padding]
            self.size += len(data) + len(padding)
