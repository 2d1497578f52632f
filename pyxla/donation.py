"""Donation: which result takes over each argument that the caller gives up, and making that safe at a call."""

from __future__ import annotations

import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from pyxla.errors import ArgumentError
from pyxla.ir import Alias, Instruction, Module, Shape, ops
from pyxla.native import ffi

Array = npt.NDArray[Any]
Path = tuple[int, ...]

_ADDRESS = ffi.typeof("uintptr_t")


def argument_numbers(option: str, numbers: int | Iterable[int] | None) -> tuple[int, ...]:
    """The value of an option such as `donate_argnums`, which may be one number or several."""
    if numbers is None:
        return ()
    try:
        return tuple(map(operator.index, numbers if isinstance(numbers, Iterable) else [numbers]))
    except TypeError:
        raise ArgumentError(f"{option} must be an integer or a sequence of integers, not {numbers!r}") from None


def donate(module: Module, donate_argnums: int | Iterable[int]) -> Module:
    """The module whose aliases are its variables and those parameters, and no others.

    A pairing that the module declares is kept. Each other array goes to the result that updates it, or else to the
    first free result of its shape. One that finds none has no `output`, and is never written.
    """
    parameters, root = module.entry.parameters, module.entry.root
    count = len(parameters) - len(module.variables)
    numbers = argument_numbers("donate_argnums", donate_argnums)
    if not (numbers or module.variables or module.aliases):
        return module
    for number in numbers:
        if not -count <= number < count:
            raise ArgumentError(f"donate_argnums names argument {number}, but {module.name} takes {count}")
    donors = {
        (number, path): leaf
        for number in sorted({number % count for number in numbers})
        for path, leaf in parameters[number].shape.leaves()
        if leaf.is_array
    }
    free = dict(root.shape.leaves())
    first_state = len(root.shape.elements) - len(module.variables)
    aliases = [Alias(count + i, (), (first_state + i,)) for i in range(len(module.variables))]
    for alias in aliases:
        del free[alias.output or ()]

    for alias in (*module.aliases, *_updates(root)):
        donor = donors.get((alias.parameter, alias.path))
        if donor is not None and alias.output in free and donor.compatible(free[alias.output]):
            del donors[alias.parameter, alias.path], free[alias.output]
            aliases.append(alias)

    by_shape: defaultdict[Shape, deque[Path]] = defaultdict(deque)
    for path, leaf in free.items():
        by_shape[leaf.with_type(leaf.element_type)].append(path)
    for (number, path), leaf in donors.items():
        outputs = by_shape[leaf.with_type(leaf.element_type)]
        aliases.append(Alias(number, path, outputs.popleft() if outputs else None))
    return replace(module, aliases=tuple(sorted(aliases, key=lambda alias: (alias.parameter, alias.path))))


def _updates(root: Instruction) -> Iterable[Alias]:
    """The results that are a parameter with some parts replaced; in its storage, the rest need not be copied."""
    results = {(i,): each for i, each in enumerate(root.operands)} if isinstance(root.op, ops.Tuple) else {(): root}
    for output, source in results.items():
        while isinstance(source.op, ops.DynamicUpdateSlice | ops.Scatter):
            source = source.operands[0]
        if isinstance(source.op, ops.Parameter):
            yield Alias(source.op.number, (), output)


def donated_leaves(module: Module) -> list[int]:
    """The positions, among the leaves of all parameters, of those that a program may overwrite."""
    aliased = {(alias.parameter, alias.path) for alias in module.aliases if alias.output is not None}
    leaves = ((n, path) for n, each in enumerate(module.entry.parameters) for path, _ in each.shape.leaves())
    return [position for position, leaf in enumerate(leaves) if leaf in aliased]


def make_exclusive(leaves: Sequence[Array], donated: Sequence[int]) -> list[Array]:
    """The leaves, with a copy for each donated one that cannot be written in place or that overlaps another."""
    leaves = list(leaves)
    for position in donated:
        if not leaves[position].flags.carray:
            leaves[position] = leaves[position].copy()
    if len(leaves) > 1:
        for position in _overlapping(leaves).intersection(donated):
            leaves[position] = leaves[position].copy()
    return leaves


def _overlapping(arrays: Sequence[Array]) -> set[int]:
    """The positions of the arrays whose bytes may lie among another's."""
    if len({id(array) for array in arrays if array.flags.owndata}) == len(arrays):
        return set()
    spans = sorted((*_byte_bounds(array), position) for position, array in enumerate(arrays) if array.size)
    found: set[int] = set()
    reach = furthest = 0
    for start, end, position in spans:
        if start < reach:
            found.update((position, furthest))
        if end > reach:
            reach, furthest = end, position
    return found


def _byte_bounds(array: Array) -> tuple[int, int]:
    if not array.flags.c_contiguous:
        return np.lib.array_utils.byte_bounds(array)
    start = int(ffi.cast(_ADDRESS, ffi.from_buffer(array)))  # several times as fast as NumPy's own way
    return start, start + array.nbytes
