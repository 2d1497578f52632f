"""What a module's compiled form depends on, as a cache key that is much faster to get than that form."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

import pyxla
from pyxla import Literal, Module
from pyxla.plugin import Instruction, ops
from pyxla.provisional import registry


def fingerprint(module: Module, settings: object) -> str:
    """Names and source lines do not count, except where an error at run time would give them."""
    places = [each.place for each in instructions(module) if isinstance(each.op, ops.CustomCall)]
    # With the path in the key, two installs do not keep replacing each other's entries.
    return hashlib.sha256(repr((__file__, settings, places, meaning(module))).encode()).hexdigest()


def meaning(module: Module) -> str:
    """A digest of what the module computes, which is the same on any machine."""
    digest = hashlib.sha256(repr((pyxla.__version__, module.aliases, len(module.callbacks))).encode())
    called = {computation: number for number, computation in enumerate(module.computations)}
    # Readers share equal shapes, and spelling one takes longer than looking it up.
    shapes: dict[int, str] = {}
    for computation in module.computations:
        numbers = {each: number for number, each in enumerate(computation.instructions)}
        lines: list[object] = [numbers[computation.root]]
        for each in computation.instructions:
            op = each.op
            shape = shapes.get(id(each.shape)) or shapes.setdefault(id(each.shape), str(each.shape))
            fields = vars(op.map_callees(called.__getitem__) if op.callees else op)  # type: ignore[arg-type]
            if isinstance(op, ops.Constant):
                fields = {"elided": op.literal is None}
                for leaf in _leaves(op.literal):
                    digest.update(leaf.view().reshape(-1).view(np.uint8).data)
            lines.append((op.opcode, *fields.values(), shape, *map(numbers.get, each.operands), *_notes(each)))
        digest.update(repr(lines).encode())
    return digest.hexdigest()


def literals(module: Module) -> list[Literal]:
    """The module's constants, in an order that equal fingerprints share."""
    constants = (each.op for each in instructions(module) if isinstance(each.op, ops.Constant))
    return [leaf for op in constants for leaf in _leaves(op.literal)]


def is_self_contained(module: Module, plugins: Sequence[str] = ()) -> bool:
    """Whether no code but pyxla's and those plugins' takes part in compiling the module. Other code may change."""
    targets = {each.op.target for each in instructions(module) if isinstance(each.op, ops.CustomCall)}
    known = filter(None, map(registry.custom_call, targets))
    functions = filter(None, (function for each in known for function in (each.expand, each.c_source)))
    return all(getattr(each, "__module__", "").partition(".")[0] in ("pyxla", *plugins) for each in functions)


def instructions(module: Module) -> Iterator[Instruction]:
    for computation in module.computations:
        yield from computation.instructions


def _notes(instruction: Instruction) -> Iterator[object]:
    for extra in instruction.extras:
        yield extra.key, extra.text


def _leaves(literal: Literal | None) -> Iterator[Literal]:
    if literal is None:
        return
    if literal.shape.is_array:
        yield literal
    for element in literal.elements:
        yield from _leaves(element)
