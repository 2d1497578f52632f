"""The constant pool: named constants in aligned storage, which compiled programs read in place."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

from pyxla import native
from pyxla.errors import ArgumentError
from pyxla.ir import Literal


class ConstantPool:
    """Copies of literals' row-major bytes, by name. Their addresses never change."""

    def __init__(self) -> None:
        self._constants: dict[str, npt.NDArray[np.uint8]] = {}

    def insert(self, name: str, literal: Literal, alignment: int = 64) -> None:
        """Copy an array to a multiple of `alignment`, a power of two that is raised to a pointer's size."""
        if not isinstance(name, str):
            raise ArgumentError(f"a constant's name must be a str, not {name!r}")
        if not isinstance(literal, Literal):
            raise ArgumentError(f"the constant {name!r} must be a pyxla.Literal, not a {type(literal).__name__}")
        if not literal.shape.is_array:
            raise ArgumentError(f"the constant {name!r} must be an array, not {literal.shape}")
        if name in self._constants:
            raise ArgumentError(f"the pool already has a constant named {name!r}")
        if not isinstance(alignment, (int, np.integer)):
            raise ArgumentError(f"an alignment must be a positive power of two, not {alignment!r}")
        stored = native.allocate(literal.shape.byte_size, int(alignment)).view
        stored[:] = literal.view().reshape(-1).view(np.uint8)
        stored.flags.writeable = False
        self._constants[name] = stored

    def find(self, name: str) -> npt.NDArray[np.uint8] | None:
        """A read-only view of the constant's bytes, which outlives the pool; None if there is no such name."""
        stored = self._constants.get(name)
        return None if stored is None else stored.view()

    def __iter__(self) -> Iterator[str]:
        return iter(self._constants)

    def __len__(self) -> int:
        return len(self._constants)
