"""One rule an operation: what is its element at this position?

A rule asks for its operands' elements in turn, and that is all there is to fusion.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyxla.analysis.patterns import UNROLLED_TERMS, is_reduction, monoid_of
from pyxla.ir import Computation, ElementType, Instruction, Op, ops
from pyxla.ir.op import classes_with
from pyxla.loops import arithmetic
from pyxla.loops.index import Index, Position, Var, flatten, unflatten
from pyxla.loops.scalar import (
    PRED,
    Apply,
    Array,
    Const,
    Hole,
    Scalar,
    computed_index,
    load,
    number,
    select,
    storage_type,
    within,
)

Combine = Callable[[Sequence[Scalar], Sequence[Scalar]], Sequence[Scalar]]


class Factor(NamedTuple):
    """An element of one operand of a contraction, as it is stored, and the type that it stands for."""

    value: Scalar
    dtype: ElementType

    def widened(self, accumulator: ElementType) -> Scalar:
        return arithmetic.widen(self.value, self.dtype, accumulator)


class Reduction(NamedTuple):
    """`terms` combined over all values of `variables`, in any order. They fill the holes `results`.

    `combine(accumulators, terms)` gives new ones. They start as `initials`, which may count more than once.
    """

    variables: tuple[Var, ...]
    initials: tuple[Scalar, ...]
    terms: tuple[Scalar, ...]
    combine: Combine
    results: tuple[Hole, ...]
    in_order: Combine | None = None  # a faster `combine`, for accumulators of earlier terms along a single variable
    contraction: Sequence[Factor] = ()  # for a dot or a convolution, the two whose product is the term

    @property
    def step(self) -> Combine:
        """How an accumulator takes in its next term."""
        return self.in_order if self.in_order and len(self.variables) == 1 else self.combine


class Kernel:
    """The elements of a fused computation's instructions, while a loop nest is at the offset `here`."""

    def __init__(self, arrays: Mapping[Instruction, Array], here: Position, dimensions: Sequence[int]) -> None:
        self.reductions: list[Reduction] = []
        self._arrays = arrays
        self._offset = flatten(here, dimensions)
        self._here = {tuple(dimensions): here}
        self._elements: dict[tuple[Instruction, Position], Any] = {}

    def here(self, dimensions: tuple[int, ...]) -> Position:
        """The nest's own position, in any array that has as many elements as the nest."""
        if dimensions not in self._here:
            self._here[dimensions] = unflatten(self._offset, dimensions)
        return self._here[dimensions]

    def is_here(self, position: Position, dimensions: tuple[int, ...]) -> bool:
        """Such a position passes through reshapes with no arithmetic, since its offset is known."""
        return self._here.get(dimensions) is position

    def element(self, instruction: Instruction, position: Position) -> Any:
        """A `Scalar`; for an instruction that gives a tuple, a sequence of them."""
        key = instruction, position
        if (found := self._elements.get(key)) is None:
            if array := self._arrays.get(instruction):
                dimensions = instruction.shape.dimensions
                offset = self._offset if self.is_here(position, dimensions) else flatten(position, dimensions)
                found = load(array, array.offset(offset))
            else:
                found = _RULES[type(instruction.op)](self, instruction, instruction.op, position)
            self._elements[key] = found
        return found

    def reduce(
        self,
        extents: Sequence[int],
        initials: Sequence[Scalar],
        terms: Callable[[Position], Sequence[Scalar]],
        combine: Combine,
        in_order: Combine | None = None,
    ) -> Sequence[Scalar]:
        """`terms` combined over a box. A few are combined on the spot; more need the nest's one `Reduction`."""
        if math.prod(extents) <= UNROLLED_TERMS:
            for position in itertools.product(*map(range, extents)):
                initials = (in_order or combine)(initials, terms(tuple(map(Index, position))))
            return initials
        variables = tuple(map(Var, extents))
        found = tuple(terms(tuple(map(Index.of, variables))))
        results = tuple(Hole(each.type) for each in initials)
        loops = tuple(each for each in variables if each.extent > 1)
        self.reductions.append(Reduction(loops, tuple(initials), found, combine, results, in_order))
        return results


_Rule = Callable[[Kernel, Instruction, Any, Position], Any]
_RULES: dict[type[Op], _Rule] = {}


def element_rule(*op_types: type[Op]) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(classes_with(*op_types), rule))
        return rule

    return register


@element_rule(ops.Pointwise)
def _elementwise(kernel: Kernel, instruction: Instruction, op: Op, position: Position) -> Scalar:
    return arithmetic.elementwise(instruction, [kernel.element(each, position) for each in instruction.operands])


@element_rule(ops.Constant)
def _constant(kernel: Kernel, instruction: Instruction, op: ops.Constant, position: Position) -> Scalar:
    assert op.literal is not None
    shape, stored = instruction.shape, storage_type(instruction.shape.element_type)
    values = op.literal.view().view(stored.dtype).flat
    if not position:
        return Const(stored, values[0])
    return load(Array("table", stored, shape.size, tuple(values)), flatten(position, shape.dimensions))


@element_rule(ops.Iota)
def _iota(kernel: Kernel, instruction: Instruction, op: ops.Iota, position: Position) -> Scalar:
    counter = ElementType.S32 if instruction.shape.dimensions[op.dimension] < 2**31 else ElementType.S64
    return arithmetic.convert(number(counter, position[op.dimension]), instruction.shape.element_type)


@element_rule(ops.GetTupleElement)
def _tuple_element(kernel: Kernel, instruction: Instruction, op: ops.GetTupleElement, position: Position) -> Any:
    return kernel.element(instruction.operands[0], position)[op.index]


@element_rule(ops.Reshape)
def _reshape(kernel: Kernel, instruction: Instruction, op: Op, position: Position) -> Any:
    (source,), dimensions = instruction.operands, instruction.shape.dimensions
    if kernel.is_here(position, dimensions):
        return kernel.element(source, kernel.here(source.shape.dimensions))
    return kernel.element(source, unflatten(flatten(position, dimensions), source.shape.dimensions))


@element_rule(ops.Broadcast)
def _broadcast(kernel: Kernel, instruction: Instruction, op: ops.Broadcast, position: Position) -> Any:
    return kernel.element(instruction.operands[0], tuple(position[d] for d in op.dimensions))


@element_rule(ops.Transpose)
def _transpose(kernel: Kernel, instruction: Instruction, op: ops.Transpose, position: Position) -> Any:
    return kernel.element(instruction.operands[0], _arrange(op.permutation, position))


@element_rule(ops.Reverse)
def _reverse(kernel: Kernel, instruction: Instruction, op: ops.Reverse, position: Position) -> Any:
    sizes = instruction.shape.dimensions
    mirrored = tuple(i * -1 + (sizes[d] - 1) if d in op.dimensions else i for d, i in enumerate(position))
    return kernel.element(instruction.operands[0], mirrored)


@element_rule(ops.Slice)
def _slice(kernel: Kernel, instruction: Instruction, op: ops.Slice, position: Position) -> Any:
    moved = tuple(i * stride + start for i, (start, _, stride) in zip(position, op.ranges, strict=True))
    return kernel.element(instruction.operands[0], moved)


@element_rule(ops.DynamicSlice)
def _dynamic_slice(kernel: Kernel, instruction: Instruction, op: ops.DynamicSlice, position: Position) -> Any:
    source, *starts = instruction.operands
    return kernel.element(source, in_window(kernel, source, op.sizes, starts, position))


def in_window(
    kernel: Kernel, whole: Instruction, sizes: Sequence[int], starts: Sequence[Instruction], position: Position
) -> Position:
    """Where a position of a window lies in `whole`."""
    # XLA moves a window that overhangs back inside. The clamp also bounds the index, so the access needs no guard.
    parts = zip(starts, whole.shape.dimensions, sizes, position, strict=True)
    return tuple(computed_index(kernel.element(start, ()), extent - size) + i for start, extent, size, i in parts)


@element_rule(ops.Concatenate)
def _concatenate(kernel: Kernel, instruction: Instruction, op: ops.Concatenate, position: Position) -> Any:
    axis = op.dimension

    def among(parts: Sequence[Instruction], index: Index) -> Any:
        """A binary search, as far as the bounds of the index leave anything open."""
        if len(parts) == 1:
            inside = index.clamp(0, parts[0].shape.dimensions[axis] - 1)
            return kernel.element(parts[0], (*position[:axis], inside, *position[axis + 1 :]))
        first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        border = sum(each.shape.dimensions[axis] for each in first)
        if index.high < border:
            return among(first, index)
        if index.low >= border:
            return among(second, index - border)
        return select(within(index, border), among(first, index), among(second, index - border))

    return among(instruction.operands, position[axis])


@element_rule(ops.Pad)
def _pad(kernel: Kernel, instruction: Instruction, op: ops.Pad, position: Position) -> Scalar:
    source, value = instruction.operands
    shifted = [i - each.low for i, each in zip(position, op.padding, strict=True)]
    return _dilated(kernel, source, shifted, [each.interior + 1 for each in op.padding], kernel.element(value, ()))


def _dilated(
    kernel: Kernel, source: Instruction, position: Sequence[Index], steps: Sequence[int], outside: Scalar
) -> Scalar:
    """The element of `source` spread `steps` apart; `outside` between its elements and beyond its edges."""
    parts = list(zip(position, steps, source.shape.dimensions, strict=True))
    value: Scalar = kernel.element(source, tuple((i // step).clamp(0, size - 1) for i, step, size in parts))
    for i, step, size in parts:
        value = select(within(i, size * step), select(within(i % step, 1), value, outside), outside)
    return value


@element_rule(ops.Gather)
def _gather(kernel: Kernel, instruction: Instruction, op: ops.Gather, position: Position) -> Any:
    source, indices = instruction.operands
    found, _ = locate(kernel, op.windows, source, indices, instruction.shape.dimensions, position)
    return kernel.element(source, found)


def locate(
    kernel: Kernel,
    windows: ops.Windows,
    whole: Instruction,
    indices: Instruction,
    dimensions: Sequence[int],
    position: Position,
    drops: bool = False,
) -> tuple[Position, list[tuple[Scalar, int]]]:
    """Where a position in an array of windows lies in `whole`; and each unclamped start, with its highest value.

    If the caller `drops` windows that overhang, the starts are unsigned, so that a negative one is too high as well.
    """
    along = dict(zip(windows.operand_window_dims(whole.shape.rank), windows.window_dims, strict=True))
    found = [position[along[d]] if d in along else Index() for d in range(whole.shape.rank)]
    picks = [i for d, i in enumerate(position) if d not in windows.window_dims]  # which window it is
    vector = windows.index_vector_dim
    for ours, theirs in zip(windows.operand_batching_dims, windows.indices_batching_dims, strict=True):
        found[ours] = picks[theirs - 1 if theirs > vector else theirs]
    starts = []
    for k, d in enumerate(windows.start_dims):
        in_indices = (*picks[:vector], Index(k), *picks[vector:]) if vector < indices.shape.rank else tuple(picks)
        start = kernel.element(indices, in_indices)
        highest = whole.shape.dimensions[d] - (dimensions[along[d]] if d in along else 1)
        if drops:
            bits = 64 if start.type.bits == 64 or highest >= 2**31 else 32
            highest = min(highest, np.iinfo(start.type.dtype).max)
            start = arithmetic.convert(start, ElementType.integer(bits, signed=False))
        found[d] += computed_index(start, highest, is_guarded=drops)
        starts.append((start, highest))
    return tuple(found), starts


@element_rule(ops.Reduce)
def _reduce(kernel: Kernel, instruction: Instruction, op: ops.Reduce, position: Position) -> Any:
    sizes, reduced = instruction.operands[0].shape.dimensions, sorted(op.dimensions)
    order = [d for d in range(len(sizes)) if d not in reduced] + reduced

    def term(array: Instruction, initial: Scalar, inner: Position) -> Any:
        return kernel.element(array, _arrange(order, position + inner))

    in_order = partial(_take_if_better, op.selects) if op.selects else None
    return _reduction(kernel, instruction, op.reducer, [sizes[d] for d in reduced], term, in_order)


def _take_if_better(direction: str, accumulators: Sequence[Scalar], terms: Sequence[Scalar]) -> Sequence[Scalar]:
    """A step of an argmax or argmin whose terms come in order: a tie, or a NaN, stays with the earlier one."""
    best, new = accumulators[0], terms[0]
    stays = arithmetic.compare({"GT": "GE", "LT": "LE"}[direction], best, new)
    if best.type.is_float:
        stays = Apply("or", PRED, stays, Apply("NE", PRED, best, best))
    return [select(stays, *pair) for pair in zip(accumulators, terms, strict=True)]


@element_rule(ops.ReduceWindow)
def _reduce_window(kernel: Kernel, instruction: Instruction, op: ops.ReduceWindow, position: Position) -> Any:
    def term(array: Instruction, initial: Scalar, inner: Position) -> Scalar:
        parts = zip(position, inner, op.window, strict=True)
        spot = [i * each.stride + k * each.window_dilation - each.padding_low for i, k, each in parts]
        return _dilated(kernel, array, spot, [each.base_dilation for each in op.window], initial)

    return _reduction(kernel, instruction, op.reducer, [each.size for each in op.window], term)


def _reduction(
    kernel: Kernel,
    instruction: Instruction,
    reducer: Computation,
    extents: Sequence[int],
    term: Callable[[Instruction, Scalar, Position], Scalar],
    in_order: Combine | None = None,
) -> Any:
    count = len(instruction.operands) // 2
    arrays = instruction.operands[:count]
    initials = given = [kernel.element(each, ()) for each in instruction.operands[count:]]
    monoid = monoid_of(reducer)
    if monoid and not (isinstance(given[0], Const) and given[0].value == monoid.identity):
        initials = [Const(given[0].type, monoid.identity)]  # so that the given value counts exactly once

    def combine(accumulators: Sequence[Scalar], terms: Sequence[Scalar]) -> Sequence[Scalar]:
        return arithmetic.call(reducer, [*accumulators, *terms])

    def terms(inner: Position) -> list[Scalar]:
        return [term(array, initial, inner) for array, initial in zip(arrays, initials, strict=True)]

    accumulators = kernel.reduce(extents, initials, terms, combine, in_order)
    if initials is not given:
        accumulators = combine(given, accumulators)
    return accumulators if instruction.shape.is_tuple else accumulators[0]


@element_rule(ops.Dot)
def _dot(kernel: Kernel, instruction: Instruction, op: ops.Dot, position: Position) -> Scalar:
    lhs, rhs = (each.shape for each in instruction.operands)
    lhs_outer, batch = op.lhs_batch + op.lhs_free(lhs.rank), position[: len(op.lhs_batch)]
    rhs_outer = op.rhs_batch + op.rhs_free(rhs.rank)

    def factors(inner: Position) -> tuple[Position, Position]:
        left = _arrange(lhs_outer + op.lhs_contracting, position[: len(lhs_outer)] + inner)
        return left, _arrange(rhs_outer + op.rhs_contracting, batch + position[len(lhs_outer) :] + inner)

    return _contract(kernel, instruction, [lhs.dimensions[d] for d in op.lhs_contracting], factors)


@element_rule(ops.Convolution)
def _convolution(kernel: Kernel, instruction: Instruction, op: ops.Convolution, position: Position) -> Scalar:
    """Padding, dilation of the input and reversal are separate instructions by now."""
    d, sizes = op.dimensions, instruction.shape.dimensions
    inputs = instruction.operands[1].shape.dimensions[d.kernel_input_feature]  # of one group
    feature = position[d.output_feature]
    feature_group = feature // (sizes[d.output_feature] // op.feature_group_count)
    batch_group = feature // (sizes[d.output_feature] // op.batch_group_count)
    batch = batch_group * sizes[d.output_batch] + position[d.output_batch]

    def factors(inner: Position) -> tuple[Position, Position]:
        *taps, channel = inner
        parts = zip(d.output_spatial, taps, op.window, strict=True)
        spot = [position[axis] * each.stride + tap * each.window_dilation for axis, tap, each in parts]
        image = (batch, feature_group * inputs + channel, *spot)
        return (
            _arrange((d.input_batch, d.input_feature, *d.input_spatial), image),
            _arrange((d.kernel_input_feature, d.kernel_output_feature, *d.kernel_spatial), (channel, feature, *taps)),
        )

    return _contract(kernel, instruction, [*(each.size for each in op.window), inputs], factors)


def _contract(
    kernel: Kernel,
    instruction: Instruction,
    extents: Sequence[int],
    factors: Callable[[Position], tuple[Position, Position]],
) -> Scalar:
    accumulator, found = instruction.shape.element_type, list[Factor]()

    def product(inner: Position) -> list[Scalar]:
        pairs = zip(instruction.operands, factors(inner), strict=True)
        found[:] = [Factor(kernel.element(each, position), each.shape.element_type) for each, position in pairs]
        return [arithmetic.apply("multiply", *(each.widened(accumulator) for each in found))]

    if math.prod(extents) == 1:  # as in XLA; it can then fuse with an add
        return product(tuple(Index() for _ in extents))[0]
    (total,) = kernel.reduce(extents, [Const(accumulator, 0)], product, lambda x, y: [arithmetic.apply("add", *x, *y)])
    if is_reduction(instruction):
        kernel.reductions[-1] = kernel.reductions[-1]._replace(contraction=found)
    return total


def _arrange(dimensions: Sequence[int], indices: Sequence[Index]) -> Position:
    """The position that has `indices[i]` along `dimensions[i]`."""
    placed = dict(zip(dimensions, indices, strict=True))
    return tuple(placed[d] for d in range(len(placed)))
