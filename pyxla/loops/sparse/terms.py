"""Evaluates a computation on symbols: each element of each array is a `Term`.

An array is a NumPy array of the terms' numbers, so the interpreter's own rules move the elements. In a batch, all rows
have the same terms, and a number also says which row its element belongs to; rows must never meet.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pyxla.analysis.patterns import monoid_of, results_of
from pyxla.interpreter import evaluate_instruction
from pyxla.ir import Computation, ElementType, Instruction, Op, Shape, ops
from pyxla.ir.graphs import postorder
from pyxla.machine import CORE_TYPES

_MOST_TERMS = 200_000  # beyond that, finding the zeros takes seconds and the C compiler minutes
_COMMUTATIVE = ("add", "multiply")


class NotUnrollable(Exception):
    """The computation is too large, or its rows are not independent."""


class Source(NamedTuple):
    """An element of a parameter. That of each further row of a batch is `stride` further on."""

    parameter: int
    offset: int
    stride: int


@dataclass(eq=False, slots=True, repr=False)
class Term:
    """A constant `value`, an element of a `source`, or `op` of `operands`.

    It keeps the form that the program gave it, so the elements of one array all look alike, whichever of them are
    zero. `simple` is the same number without the zeros, and its operands are simple too.
    """

    number: int  # operands have lower ones
    type: ElementType
    op: Op | None = None
    operands: tuple[Term, ...] = ()
    value: Any = None
    source: Source | None = None
    simple: Term = field(init=False)

    @property
    def function(self) -> str:
        return self.op.opcode if self.op else ""


class Result(NamedTuple):
    """A result's terms, and where each is stored. In a batch, each further row is `stride` further on."""

    terms: list[Term]
    offsets: np.ndarray  # in the result's dimensions, unless it is batched
    stride: int


def can_unroll(instruction: Instruction, is_known: Sequence[bool]) -> bool:
    """`is_known` says which of its operands depend on no argument."""
    op, shape = instruction.op, instruction.shape
    types = [each.shape.element_type for each in (instruction, *instruction.operands)]
    if not shape.size or not CORE_TYPES.issuperset(types):
        return False
    match op:
        case ops.DynamicSlice() | ops.Gather():
            return all(is_known[1:])
        case ops.DynamicUpdateSlice():
            return False  # a fusion that ends in one is taken to work in place
        case ops.Reduce(reducer=reducer):
            return monoid_of(reducer) is not None
        case ops.Dot():
            return len(set(types)) == 1
    return isinstance(op, (ops.Pointwise, ops.Movement, ops.Iota))


def unroll(function: Computation, rows: int) -> list[Result]:
    """The results of a computation. If `rows` is above 1, a parameter's first dimension of that size is a batch."""
    evaluation, arrays = _Evaluation(rows), dict[Instruction, np.ndarray]()
    for each in function.instructions:
        if not isinstance(each.op, ops.Tuple):
            arrays[each] = np.asarray(evaluation.evaluate(each, [arrays[operand] for operand in each.operands]))
    return [evaluation.result(arrays[each]) for each in results_of(function)]


def on_scalars(op: Op, dtype: ElementType, operands: Iterable[Term]) -> Instruction:
    """An instruction that does what a term does."""
    return Instruction(op, tuple(Instruction(ops.Parameter(0), (), Shape(x.type)) for x in operands), Shape(dtype))


def ancestors(roots: Iterable[Term]) -> list[Term]:
    """The roots and all that they are computed from, operands first."""
    return sorted(postorder(roots, lambda each: each.operands), key=lambda each: each.number)


class _Terms:
    """Makes terms, each once."""

    def __init__(self) -> None:
        self.all: list[Term] = []
        self._known: dict[object, Term] = {}

    def _add(self, key: object, dtype: ElementType, **fields: Any) -> Term:
        if len(self.all) > _MOST_TERMS:
            raise NotUnrollable
        term = self._known[key] = Term(len(self.all), dtype, **fields)
        term.simple = term
        self.all.append(term)
        return term

    def constant(self, dtype: ElementType, value: Any) -> Term:
        value = dtype.dtype.type(value)
        key = dtype, value.tobytes()
        return self._known.get(key) or self._add(key, dtype, value=value)

    def input(self, dtype: ElementType, source: Source) -> Term:
        return self._known.get(source) or self._add(source, dtype, source=source)

    def apply(self, op: Op, dtype: ElementType, operands: tuple[Term, ...]) -> Term:
        key = op, dtype, operands
        if found := self._known.get(key):
            return found
        simple = tuple([each.simple for each in operands])
        if op.opcode in _COMMUTATIVE and simple[0].number > simple[1].number:
            simple = simple[::-1]
        same = self._shortcut(op, dtype, simple) or (self.apply(op, dtype, simple) if simple != operands else None)
        term = self._add(key, dtype, op=op, operands=operands)
        term.simple = same.simple if same else term
        return term

    def _shortcut(self, op: Op, dtype: ElementType, operands: tuple[Term, ...]) -> Term | None:
        """The result, if it takes less than the operation."""
        x, y = operands[0], operands[-1]
        match op.opcode:
            case "multiply" if x.value == 0 or y.value == 0:
                return self.constant(dtype, 0)
            case "multiply" if x.value == 1 or y.value == 1:
                return y if x.value == 1 else x
            case "add" if x.value == 0 or y.value == 0:
                return y if x.value == 0 else x
            case "subtract" if y.value == 0:
                return x
            case "divide" if dtype.is_float and (x.value == 0 or y.value == 1):
                return x
            case "select" if x.value is not None or operands[1] is y:
                return operands[1] if x.value else y
            case "negate" if x.function == "negate":
                return x.operands[0]
        if all(each.value is not None for each in operands):
            values = [np.asarray(each.value) for each in operands]
            return self.constant(dtype, evaluate_instruction(on_scalars(op, dtype, operands), values))
        if op.opcode == "subtract" and x.value == 0:
            return self.apply(ops.Elementwise("negate"), dtype, (y,))
        return None


class _Evaluation:
    """An element is `term.number * (rows + 1) + row`, with rows counted from 1, and 0 for what they all share."""

    def __init__(self, rows: int) -> None:
        self._terms, self._rows, self._base = _Terms(), rows, rows + 1

    def evaluate(self, instruction: Instruction, operands: list[np.ndarray]) -> Any:
        shape, dtype = instruction.shape, instruction.shape.element_type
        match op := instruction.op:
            case ops.Parameter(number):
                return self._parameter(number, shape)
            case ops.Constant() | ops.Iota():
                values = np.asarray(evaluate_instruction(instruction, []))
                return self._array([self._terms.constant(dtype, each) for each in values.flat], shape.dimensions)
            case ops.Pointwise():
                return self._apply(op, dtype, operands)
            case ops.Reduce(dimensions, reducer):
                monoid = monoid_of(reducer)
                assert monoid
                terms = np.moveaxis(operands[0], dimensions, range(len(dimensions))).reshape(-1, *shape.dimensions)
                return self._fold(monoid.function, dtype, operands[1], terms)
            case ops.Dot():
                return self._dot(op, dtype, *operands).reshape(shape.dimensions)
        # Indices go in as their values, and all else as its numbers.
        if isinstance(op, (ops.DynamicSlice, ops.Gather)):
            operands[1:] = [self._values(each) for each in operands[1:]]
        moved = tuple(replace(each, shape=each.shape.with_type(ElementType.S64)) for each in instruction.operands)
        return evaluate_instruction(Instruction(op, moved, shape.with_type(ElementType.S64)), operands)

    def result(self, array: np.ndarray) -> Result:
        numbers, rows = np.divmod(array, self._base)
        offsets = np.arange(array.size).reshape(array.shape)
        if not rows.any():
            return Result(self._lookup(numbers), offsets, 0)
        simple = np.array([each.simple.number for each in self._lookup(numbers)])
        for stride in (each for each in range(1, array.size + 1) if array.size % (each * self._rows) == 0):
            box = (-1, self._rows, stride)
            is_in_its_row = (rows.reshape(box) == 0) | (rows.reshape(box) == np.arange(1, self._base)[:, None])
            if is_in_its_row.all() and (simple.reshape(box) == simple.reshape(box)[:, :1]).all():
                return Result(self._lookup(numbers.reshape(box)[:, 0]), offsets.reshape(box)[:, 0], stride)
        raise NotUnrollable

    def _parameter(self, number: int, shape: Shape) -> np.ndarray:
        offsets, stride = np.arange(shape.size), 0
        rows = np.zeros_like(offsets)
        if self._rows > 1 and self._rows in shape.dimensions:
            stride = math.prod(shape.dimensions[shape.dimensions.index(self._rows) + 1 :])
            rows = offsets // stride % self._rows + 1
            offsets -= (rows - 1) * stride
        terms = [self._terms.input(shape.element_type, Source(number, each, stride)) for each in offsets.tolist()]
        return np.asarray(self._array(terms, shape.dimensions) + rows.reshape(shape.dimensions))

    def _apply(self, op: Op, dtype: ElementType, operands: Sequence[np.ndarray]) -> np.ndarray:
        numbers, rows = np.divmod(np.stack(np.broadcast_arrays(*operands)), self._base)
        row = rows.max(axis=0)
        if not ((rows == 0) | (rows == row)).all():
            raise NotUnrollable
        # The rows of a batch repeat each other, so most elements have the operands of an earlier one.
        columns, terms = numbers.reshape(len(operands), -1), self._terms
        keys = np.ravel_multi_index(tuple(columns), [len(terms.all)] * len(operands))
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        made = [terms.apply(op, dtype, tuple([terms.all[x] for x in each])) for each in columns[:, firsts].T.tolist()]
        return np.asarray(self._array(made, [-1])[inverse].reshape(row.shape) + row)

    def _fold(self, function: str, dtype: ElementType, total: np.ndarray, terms: Iterable[np.ndarray]) -> np.ndarray:
        op = ops.Elementwise(function)
        for each in terms:
            total = self._apply(op, dtype, [total, each])
        return total

    def _dot(self, op: ops.Dot, dtype: ElementType, lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        def arranged(x: np.ndarray, contracting: Sequence[int], batch: Sequence[int]) -> np.ndarray:
            sizes = [math.prod(x.shape[d] for d in axes) for axes in (contracting, batch)]
            return np.moveaxis(x, [*contracting, *batch], range(len(contracting) + len(batch))).reshape(*sizes, -1)

        left, right = arranged(lhs, op.lhs_contracting, op.lhs_batch), arranged(rhs, op.rhs_contracting, op.rhs_batch)
        products = self._apply(ops.Elementwise("multiply"), dtype, [left[..., None], right[..., None, :]])
        return self._fold("add", dtype, products[0], products[1:])

    def _array(self, terms: Sequence[Term], dimensions: Sequence[int]) -> np.ndarray:
        return np.array([each.number * self._base for each in terms], np.int64).reshape(dimensions)

    def _lookup(self, numbers: np.ndarray) -> list[Term]:
        return [self._terms.all[each] for each in np.ravel(numbers).tolist()]

    def _values(self, array: np.ndarray) -> np.ndarray:
        values = [each.simple.value for each in self._lookup(array // self._base)]
        if any(each is None for each in values):
            raise NotUnrollable
        return np.array(values, np.int64).reshape(array.shape)
