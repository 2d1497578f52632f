"""The driver that replaces some element types by others throughout a module.

Each array of such a type becomes one or more *parts*: a complex array two real ones, a bf16 array its bits. Tuples,
loops, branches and reducers carry the parts in the array's place. The old type remains only where the outside sees it,
on the entry's parameters and results and around custom calls, joined to its parts by a bitcast.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice

import numpy as np

from pyxla.expand.flatten_tuples import leaves, nest
from pyxla.ir import Builder, Computation, ElementType, Instruction, Literal, Module, Op, Shape, ops
from pyxla.routines.routine import reinterpret

Parts = Sequence[Instruction]

MOVING = (ops.Movement, ops.Select)
"""These move elements without looking at them, so they can move parts just as well."""

COMBINING = (ops.Reduce, ops.ReduceWindow, ops.Scatter)


class Representation(ABC):
    """How arrays of some types are held as parts, and how instructions work on those."""

    types: frozenset[ElementType]

    def __init__(self) -> None:
        self._lowered: dict[Computation, Computation] = {}
        self._wholes: dict[tuple[Instruction, ...], Instruction] = {}  # what came from outside may go back as it is
        self._known_starts: dict[Instruction, list[int]] = {}

    @abstractmethod
    def part_shapes(self, shape: Shape) -> list[Shape]:
        """The shapes of an array's parts."""

    @abstractmethod
    def split_values(self, values: np.ndarray) -> Sequence[np.ndarray]:
        """The parts of a constant."""

    @abstractmethod
    def split(self, build: Builder, x: Instruction) -> Parts:
        """The parts of an array that comes from outside."""

    @abstractmethod
    def join(self, build: Builder, parts: Parts, shape: Shape) -> Instruction:
        """The array that the outside is to see."""

    @abstractmethod
    def lower(self, build: Builder, instruction: Instruction, operands: Sequence[Parts]) -> Parts | None:
        """The parts of an instruction's result, from those of its operands; None to leave it to the driver.

        The driver gives a reducer the parts, and any other instruction whole arrays.
        """

    def apply(self, module: Module) -> Module:
        """The module with these types replaced; the module itself if it has none of them."""
        for computation in module.computations:
            is_stale = not self._lowered.keys().isdisjoint(computation.callees)
            if is_stale or any(self._holds(each.shape) for each in computation.instructions):
                self._lowered[computation] = self._lower_computation(computation, computation is module.entry)
        if module.entry not in self._lowered:
            return module
        return replace(module, entry=self._lowered[module.entry], unused=(), is_scheduled=False)

    def combine_parts(self, build: Builder, instruction: Instruction, parts: Parts) -> Parts:
        """A reduction or scatter of the parts, by a function that takes and gives parts."""
        return build.unpack(build.emit(self._with_lowered_callees(instruction.op), *parts, name=instruction.name))

    def _with_lowered_callees(self, op: Op) -> Op:
        return op.map_callees(lambda callee: self._lowered.get(callee, callee))

    def _holds(self, shape: Shape) -> bool:
        return any(map(self._holds, shape.elements)) if shape.elements else shape.element_type in self.types

    def _shapes(self, shape: Shape) -> list[Shape]:
        """The shapes of the parts of every leaf. An array of another type is its own part."""
        return [
            part for _, leaf in shape.leaves() for part in (self.part_shapes(leaf) if self._holds(leaf) else [leaf])
        ]

    def _lower_computation(self, computation: Computation, is_entry: bool) -> Computation:
        build = Builder(computation.name)
        parts: dict[Instruction, Parts] = {}
        for old in computation.parameters:
            build.metadata, build.line = old.metadata, old.line
            if is_entry:
                parts[old] = self._split_all(build, build.keep(old))
            elif old.shape.is_tuple:
                parts[old] = build.unpack(build.parameter(Shape.tuple(self._shapes(old.shape)), old.name))
            else:
                parts[old] = [build.parameter(shape, old.name) for shape in self._shapes(old.shape)]
        for old in computation.instructions:
            if old not in parts:
                build.metadata, build.line = old.metadata, old.line
                parts[old] = self._lower_instruction(build, old, [parts[each] for each in old.operands])
        root, results = computation.root, parts[computation.root]
        if is_entry:
            return build.finish(self._join_all(build, results, root.shape))
        return build.finish(build.pack(results) if root.shape.is_tuple or len(results) > 1 else results[0])

    def _lower_instruction(self, build: Builder, old: Instruction, operands: Sequence[Parts]) -> Parts:
        op, shape = old.op, old.shape
        match op:
            case ops.Tuple():
                return [part for each in operands for part in each]
            case ops.GetTupleElement(index):
                starts = self._starts(old.operands[0])
                return operands[0][starts[index] : starts[index + 1]]
            case ops.While() | ops.Conditional():
                pairs = zip(operands, old.operands, strict=True)
                packed = [build.pack(new) if each.shape.is_tuple else new[0] for new, each in pairs]
                return build.unpack(build.emit(self._with_lowered_callees(op), *packed, name=old.name))
            case ops.Constant(literal) if shape.element_type in self.types:
                shapes = self.part_shapes(shape)
                values = map(Literal.of, self.split_values(literal.view())) if literal else [None] * len(shapes)
                named = zip(values, shapes, strict=True)
                return [build.emit(ops.Constant(value), shape=like, name=old.name) for value, like in named]
            case ops.Bitcast():
                whole = self._join_all(build, operands[0], old.operands[0].shape)
                return self._split_all(build, reinterpret(build, whole, shape))
        is_touched = any(each.shape.element_type in self.types for each in (old, *old.operands))
        if is_touched and (parts := self.lower(build, old, operands)) is not None:
            return parts
        if isinstance(op, COMBINING):
            return self.combine_parts(build, old, [part for each in operands for part in each])
        wholes = [self._join_all(build, new, each.shape) for new, each in zip(operands, old.operands, strict=True)]
        return self._split_all(build, build.keep(old.with_operands(tuple(wholes))))

    def _starts(self, bundle: Instruction) -> list[int]:
        """Where the parts of each element of a tuple begin, and where the last end."""
        if bundle not in self._known_starts:
            counts = [len(self._shapes(each)) for each in bundle.shape.elements]
            self._known_starts[bundle] = list(accumulate(counts, initial=0))
        return self._known_starts[bundle]

    def _split_all(self, build: Builder, value: Instruction) -> Parts:
        found: list[Instruction] = []
        for leaf in leaves(build, value):
            if not self._holds(leaf.shape):
                found.append(leaf)
            elif not leaf.shape.size:
                found += [build.constant(Literal(each)) for each in self.part_shapes(leaf.shape)]
            else:
                parts = tuple(self.split(build, leaf))
                self._wholes[parts] = leaf
                found += parts
        return found

    def _join_all(self, build: Builder, parts: Parts, shape: Shape) -> Instruction:
        if not shape.is_tuple and shape.element_type not in self.types:
            return parts[0]
        remaining = iter(parts)
        return nest(build, [self._join_leaf(build, remaining, leaf) for _, leaf in shape.leaves()], shape)

    def _join_leaf(self, build: Builder, remaining: Iterator[Instruction], shape: Shape) -> Instruction:
        if not self._holds(shape):
            return next(remaining)
        parts = tuple(islice(remaining, len(self.part_shapes(shape))))
        if not shape.size:
            return build.constant(Literal(shape))
        whole = self._wholes.get(parts)
        return whole if whole and whole.shape == shape else self.join(build, parts, shape)
