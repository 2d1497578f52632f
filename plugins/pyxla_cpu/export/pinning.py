"""Pins constants, so that they are stored as they were given, and the code does not depend on their values.

A pinned constant is behind an optimization barrier, where no pass folds it, repacks it, or writes it into a kernel.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from pyxla import Builder, ElementType, Literal, Module
from pyxla.plugin import Instruction, ops
from pyxla.provisional import SMALL_CONSTANT, rewrite
from pyxla_cpu.export.constants import content_key

_MOST_INDICES = 8  # fewer integers than this are more likely a position or a shape than a bias
_WRITTEN_DIGITS = 4  # a number with more significant digits was more likely learned than typed


def constants_of(module: Module) -> dict[Instruction, Literal]:
    instructions = (each for computation in module.computations for each in computation.instructions)
    return {
        x: x.op.literal for x in instructions if isinstance(x.op, ops.Constant) and x.op.literal and x.shape.is_array
    }


def pin_small_weights(module: Module) -> Module:
    """Pins what would be written into kernels, and may well change with training."""
    outermost = set(module.entry.instructions)

    def is_weight(constant: Instruction, literal: Literal) -> bool:
        dtype, size = literal.shape.element_type, literal.shape.size
        if literal.shape.rank:
            return (
                dtype is not ElementType.PRED and (_MOST_INDICES if dtype.is_integer else 1) <= size <= SMALL_CONSTANT
            )
        if constant not in outermost or dtype not in (ElementType.F32, ElementType.F64):
            return False
        value = literal.view()[()]  # JAX makes a scalar of a bias with one element
        return bool(np.isfinite(value) and dtype.dtype.type(f"{value:.{_WRITTEN_DIGITS}g}") != value)

    return _pin(module, [each for each, literal in constants_of(module).items() if is_weight(each, literal)], {})


class SharedWeights:
    """The large arrays of several modules. One that is the transpose of another counts as that one."""

    def __init__(self, modules: Iterable[Module]) -> None:
        self.bytes = 0  # of all their distinct constants
        self._transposed: dict[Instruction, Literal] = {}
        firsts: dict[object, Literal] = {}
        shapes = set()
        uses: defaultdict[object, list[Instruction]] = defaultdict(list)
        for constant, literal in (each for module in modules for each in constants_of(module).items()):
            key, dimensions = content_key(literal), literal.shape.dimensions
            if key not in firsts and len(dimensions) == 2 and dimensions[::-1] in shapes:
                other = Literal.of(literal.view().T, literal.shape.element_type)
                if (other_key := content_key(other)) in firsts and firsts[other_key].shape == other.shape:
                    key, self._transposed[constant] = other_key, firsts[other_key]
            if firsts.setdefault(key, literal) is literal and key not in uses:
                self.bytes += literal.shape.byte_size
            shapes.add(dimensions)
            uses[key].append(constant)
        self._shared = {x for group in uses.values() if len(group) > 1 for x in group if x.shape.size > SMALL_CONSTANT}

    def pin(self, module: Module) -> Module:
        return _pin(module, self._shared, self._transposed)


def _pin(module: Module, constants: Collection[Instruction], transposed: Mapping[Instruction, Literal]) -> Module:
    chosen, barrier = set(constants), ops.OptimizationBarrier()

    def rule(build: Builder, constant: Instruction) -> Instruction | None:
        if constant not in chosen:
            return None
        if constant in transposed:
            return build.transpose(build.emit(barrier, build.constant(transposed[constant])), (1, 0))
        if constant.shape.size > 1:
            return build.emit(barrier, build.keep(constant))
        # A single element would go around the barrier, so it gets a different one for company.
        assert isinstance(constant.op, ops.Constant) and constant.op.literal
        value = constant.op.literal.view().ravel()
        pair = build.constant(np.concatenate([value, (value == 0).astype(value.dtype)]), constant.shape.element_type)
        return build.reshape(build.slice(build.emit(barrier, pair), [(0, 1)]), constant.shape.dimensions)

    return rewrite(module, rule) if chosen else module
