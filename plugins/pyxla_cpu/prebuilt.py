"""Tiny programs as steps over the kernels of `runtime/prebuilt.c`, which need no C compiler.

A script's eager operations make hundreds of programs that run for microseconds. Here each array is a strided view, so
moving elements is free, and every other instruction is one pass of a kernel:

    %b = f32[2,3] broadcast(%y), dimensions={1}         add_f32  result[12, 4], x[12, 4], y[0, 4]  over [2, 3]
    %z = f32[2,3] add(%x, %b)

Whether a program runs this way depends on the program alone, so it gives the same bits in every run.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyxla import ElementType, Literal, Module, Shape
from pyxla.plugin import Computation, Instruction, ops
from pyxla.provisional import evaluate_instruction, expand, plain_function
from pyxla_cpu.build.artifact import Artifact
from pyxla_cpu.rounding import round_up
from pyxla_cpu.runtime.executable import runtime_function

PRED, S64, F64 = ElementType.PRED, ElementType.S64, ElementType.F64
Ints = Sequence[int]

# About how many nanoseconds a call loses beside generated code. The kernels are the same on every target. What is
# lost in all must stay below what JAX itself takes for a call.
_MOST_LOST = 5000
_STEP_COST, _ROW_COST, _DENSE_COST, _STRIDED_COST = 12, 5, 0.08, 1
_MOST_INSTRUCTIONS = 1500  # that are looked at, with loops written out
_SCALAR_KERNELS = ("take", "put", "select", "floor", "ceil", "round", "remainder")  # no stride makes them fast

_ARGUMENT, _RESULT, _CONSTANT, _ARENA = range(4)
_MOST_ARRAYS = 4
_find_kernel = functools.cache(runtime_function("find_kernel", "int", "char *"))


class _DeclinedError(Exception):
    """The program has an operation that no kernel does, or is worth compiling."""


@dataclass(eq=False)
class _Buffer:
    space: int
    index: int = 0
    byte_size: int = 0
    offset: int = 0


@dataclass(slots=True)
class _View:
    """Strides and the offset are in bytes. An integer scalar that is `known` may decide a loop."""

    buffer: _Buffer
    dtype: ElementType
    dimensions: Ints
    strides: Ints
    offset: int = 0
    known: Any = None

    def arranged(self, dimensions: Ints, strides: Ints, further: int = 0) -> _View:
        return _View(self.buffer, self.dtype, dimensions, strides, self.offset + further)

    def spread(self, dimensions: Ints, placement: Ints = ()) -> _View:
        """A broadcast, whose dimension `placement[i]` is dimension i of this view."""
        strides = {
            d: stride for d, size, stride in zip(placement, self.dimensions, self.strides, strict=True) if size > 1
        }
        return self.arranged(dimensions, [strides.get(d, 0) for d in range(len(dimensions))])

    def window(self, starts: Ints, sizes: Ints, steps: Ints) -> _View:
        strides = [stride * step for stride, step in zip(self.strides, steps, strict=True)]
        return self.arranged(sizes, strides, sum(map(math.prod, zip(starts, self.strides, strict=True))))

    @property
    def is_dense(self) -> bool:
        rows = zip(self.dimensions, self.strides, _row_major(self.dimensions, self.dtype), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in rows)


Value = Any  # a view, or a tuple of values


def _row_major(dimensions: Ints, dtype: ElementType) -> Ints:
    return [dtype.byte_width * math.prod(dimensions[d + 1 :]) for d in range(len(dimensions))]


def from_prebuilt_kernels(module: Module) -> Artifact | None:
    """The module as steps; or None, if it has to be compiled."""
    if module.aliases or sum(len(each.instructions) for each in module.computations) > _MOST_INSTRUCTIONS // 5:
        return None
    if sum(leaf.size for _, leaf in module.entry.root.shape.leaves()) * _DENSE_COST > _MOST_LOST:
        return None
    try:
        return _Steps().artifact(expand(module).entry)
    except _DeclinedError:
        return None


class _Steps:
    def __init__(self) -> None:
        self._steps: list[tuple[int, list[_View], list[list[int]]]] = []
        self._constants: dict[Literal, int] = {}
        self._temporaries: list[_Buffer] = []
        self._lost, self._instructions = 0.0, 0

    def artifact(self, entry: Computation) -> Artifact:
        if any(each.shape.is_tuple for each in entry.parameters):
            raise _DeclinedError
        arguments = [self._dense(_Buffer(_ARGUMENT, n), each.shape) for n, each in enumerate(entry.parameters)]
        root = self._computation(entry, arguments)
        for number, view in enumerate(root if isinstance(root, tuple) else [root]):
            self._give(number, view)
        temp_bytes = 0
        for buffer in self._temporaries:
            if buffer.space == _ARENA:
                buffer.offset, temp_bytes = temp_bytes, round_up(temp_bytes + buffer.byte_size, 16)
        words = []
        for kernel, views, loops in self._steps:
            places = [n for x in views for n in (x.buffer.space, x.buffer.index, x.buffer.offset + x.offset)]
            words += [kernel, len(loops), *places, *(n for loop in loops for n in loop)]
        constants = [Literal.of(np.array([*words, 0, 0], np.int64)), *self._constants]
        return Artifact(b"", "", temp_bytes, 0, 1, {}, constants, [], {})

    def _give(self, number: int, view: Value) -> None:
        """The last step writes to the result itself, if that is all of its temporary."""
        if isinstance(view, tuple):
            raise _DeclinedError
        buffer, shape = view.buffer, Shape(view.dtype, tuple(view.dimensions))
        if buffer.space == _ARENA and buffer.byte_size == shape.byte_size and view.is_dense:
            buffer.space, buffer.index = _RESULT, number
        else:
            self._move("copy", self._dense(_Buffer(_RESULT, number), shape), view)

    # Steps

    def _step(self, kernel: str, *views: _View) -> _View:
        """Run a kernel over views of the same dimensions, of which the first is written."""
        number, result = _find_kernel(kernel.replace("-", "_").encode()), views[0]
        if 0 in result.dimensions:
            return result
        padded = [*views, *[result] * (_MOST_ARRAYS - len(views))]
        loops: list[list[int]] = []
        for extent, *strides in zip(result.dimensions, *(each.strides for each in padded), strict=True):
            if loops and loops[-1][1:] == [extent * stride for stride in strides]:
                loops[-1] = [loops[-1][0] * extent, *strides]
            elif extent > 1:
                loops.append([extent, *strides])
        *outer, (length, *strides) = loops = loops or [[1, *[0] * _MOST_ARRAYS]]
        is_dense = all(stride in (0, each.dtype.byte_width) for stride, each in zip(strides, views, strict=False))
        is_fast = is_dense and strides[0] and not kernel.startswith(_SCALAR_KERNELS)
        row_cost = _ROW_COST + length * (_DENSE_COST if is_fast else _STRIDED_COST)
        self._lost += _STEP_COST + math.prod(each[0] for each in outer) * row_cost
        if number < 0 or self._lost > _MOST_LOST:
            raise _DeclinedError
        self._steps.append((number, padded, loops))
        return result

    def _move(self, kernel: str, result: _View, *operands: _View) -> _View:
        return self._step(f"{kernel}_u{8 * result.dtype.byte_width}", result, *operands)

    def _apply(self, function: str, *operands: _View, dtype: ElementType | None = None) -> _View:
        first = operands[0]
        return self._step(f"{function}_{_stored(first)}", self._new(dtype or first.dtype, first.dimensions), *operands)

    def _convert(self, x: _View, dtype: ElementType) -> _View:
        return x if x.dtype is dtype else self._step(f"{_stored(x)}_to_{dtype}", self._new(dtype, x.dimensions), x)

    def _copy(self, x: _View) -> _View:
        return self._move("copy", self._new(x.dtype, x.dimensions), x)

    # Arrays

    @staticmethod
    def _dense(buffer: _Buffer, shape: Shape) -> _View:
        if not shape.is_array:
            raise _DeclinedError
        return _View(buffer, shape.element_type, shape.dimensions, _row_major(shape.dimensions, shape.element_type))

    def _new(self, dtype: ElementType, dimensions: Ints) -> _View:
        self._temporaries.append(buffer := _Buffer(_ARENA, byte_size=math.prod(dimensions) * dtype.byte_width))
        return _View(buffer, dtype, dimensions, _row_major(dimensions, dtype))

    def _constant(self, literal: Literal) -> _View:
        number = self._constants.setdefault(literal, len(self._constants) + 1)
        view = self._dense(_Buffer(_CONSTANT, number), literal.shape)
        if not view.dimensions and (view.dtype.is_integer or view.dtype is PRED):
            view.known = literal.view()
        return view

    def _filled(self, value: int, dtype: ElementType, dimensions: Ints) -> _View:
        return self._constant(Literal.of(np.array(value, dtype.dtype))).spread(dimensions)

    # Instructions

    def _computation(self, computation: Computation, arguments: Sequence[Value]) -> Value:
        self._instructions += len(computation.instructions)
        if self._instructions > _MOST_INSTRUCTIONS:
            raise _DeclinedError
        values = dict(zip(computation.parameters, arguments, strict=True))
        for each in computation.instructions:
            if each not in values:
                values[each] = self._instruction(each, [values[operand] for operand in each.operands])
        return values[computation.root]

    def _instruction(self, instruction: Instruction, operands: list[Value]) -> Value:
        match op := instruction.op:
            case ops.Tuple():
                return tuple(operands)
            case ops.GetTupleElement(index):
                return operands[0][index]
            case ops.While(condition, body):
                while (go_on := self._computation(condition, operands).known) is not None:
                    if not go_on:
                        return operands[0]
                    operands = [self._computation(body, operands)]
            case _ if not instruction.shape.is_array:
                pass
            case ops.Constant(literal) if literal:
                return self._constant(literal)
            case ops.Iota(dimension):
                dtype, dimensions = instruction.shape.element_type, instruction.shape.dimensions
                counting = Literal.of(np.arange(dimensions[dimension]).astype(dtype.dtype))
                return self._constant(counting).spread(dimensions, [dimension])
            case ops.Pointwise() if all(each.known is not None for each in operands):
                return self._constant(Literal.of(evaluate_instruction(instruction, [x.known for x in operands])))
            case ops.Pointwise():
                return self._pointwise(instruction, operands)
            case ops.Movement():
                return self._movement(instruction, *operands)
            case ops.Reduce(dimensions, reducer) if (function := plain_function(reducer)) and not op.selects:
                return self._reduce(function, operands[0], operands[1], dimensions)
            case ops.Dot():
                return self._dot(op, instruction.shape, *operands)
        raise _DeclinedError

    def _pointwise(self, instruction: Instruction, operands: list[_View]) -> _View:
        x, shape = operands[0], instruction.shape
        match instruction.op:
            case ops.Elementwise("not") if x.dtype is PRED:
                return self._apply("xor", x, self._filled(1, PRED, x.dimensions))
            case ops.Elementwise(function) if x.dtype is not PRED or function in ("and", "or", "xor"):
                return self._apply(function, *operands)
            case ops.Compare(direction, kind) if kind != "TOTALORDER":
                ordered = operands[::-1] if direction.startswith("G") else operands
                return self._apply(direction.replace("G", "L"), *ordered, dtype=PRED)
            case ops.Select():
                condition = x if x.dimensions else x.spread(shape.dimensions)
                return self._move("select", self._new(shape.element_type, shape.dimensions), condition, *operands[1:])
            case ops.Convert():
                return self._convert(x, shape.element_type)
            case ops.BitcastConvert() if x.dtype.bits == shape.element_type.bits:
                return replace(x, dtype=shape.element_type, known=None)
        raise _DeclinedError

    def _movement(self, instruction: Instruction, x: _View, *others: _View) -> _View:
        dimensions = instruction.shape.dimensions
        zeros, ones = [0] * len(dimensions), [1] * len(dimensions)
        match op := instruction.op:
            case ops.Reshape():
                return (x if x.is_dense else self._copy(x)).arranged(dimensions, _row_major(dimensions, x.dtype))
            case ops.Broadcast(placement):
                return x.spread(dimensions, placement)
            case ops.Transpose(permutation):
                return x.arranged(dimensions, [x.strides[d] for d in permutation])
            case ops.Reverse(flipped):
                starts = [size - 1 if d in flipped else 0 for d, size in enumerate(dimensions)]
                return x.window(starts, dimensions, [-1 if d in flipped else 1 for d in range(len(dimensions))])
            case ops.Slice(ranges):
                return x.window([each.start for each in ranges], dimensions, [each.stride for each in ranges])
            case ops.Concatenate(axis):
                result, starts = self._new(x.dtype, dimensions), zeros
                for part in x, *others:
                    self._move("copy", result.window(starts, part.dimensions, ones), part)
                    starts[axis] += part.dimensions[axis]
                return result
            case ops.Pad(padding) if all(min(each) >= 0 for each in padding):
                result, steps = self._copy(others[0].spread(dimensions)), [each.interior + 1 for each in padding]
                self._move("copy", result.window([each.low for each in padding], x.dimensions, steps), x)
                return result
            case ops.DynamicSlice():
                offset = self._offsets(x, dimensions, dict(enumerate(others))).spread(dimensions)
                return self._move("take", self._new(x.dtype, dimensions), x.window(zeros, dimensions, ones), offset)
            case ops.DynamicUpdateSlice():
                result, (update, *indices), sizes = self._copy(x), others, others[0].dimensions
                offset = self._offsets(result, sizes, dict(enumerate(indices))).spread(sizes)
                self._move("put", result.window(zeros, sizes, ones), update, offset)
                return result
            case ops.Gather() if not op.operand_batching_dims:
                return self._gather(op, dimensions, x, others[0])
        raise _DeclinedError

    def _offsets(self, x: _View, sizes: Ints, starts: dict[int, _View], dimensions: Ints = ()) -> _View:
        """How many bytes into `x` each window begins. One that overhangs is moved back inside."""
        total = self._filled(0, S64, dimensions)
        for axis, start in starts.items():
            if start.dtype is ElementType.U64:
                raise _DeclinedError
            start = self._apply("maximum", self._convert(start, S64), self._filled(0, S64, dimensions))
            start = self._apply("minimum", start, self._filled(x.dimensions[axis] - sizes[axis], S64, dimensions))
            distance = self._apply("multiply", start, self._filled(x.strides[axis], S64, dimensions))
            total = self._apply("add", total, distance)
        return total

    def _gather(self, op: ops.Gather, dimensions: Ints, x: _View, indices: _View) -> _View:
        axes = [d for d in range(len(indices.dimensions)) if d != op.index_vector_dim]
        batch, strides = [indices.dimensions[d] for d in axes], [indices.strides[d] for d in axes]
        step = [*indices.strides, 0][op.index_vector_dim]
        starts = {axis: indices.arranged(batch, strides, n * step) for n, axis in enumerate(op.start_index_map)}
        offsets = self._offsets(x, op.slice_sizes, starts, batch)
        offsets = offsets.spread(dimensions, [d for d in range(len(dimensions)) if d not in op.offset_dims])
        kept = [d for d in range(len(x.dimensions)) if d not in op.collapsed_slice_dims]
        window = x.arranged([op.slice_sizes[d] for d in kept], [x.strides[d] for d in kept])
        return self._move("take", self._new(x.dtype, dimensions), window.spread(dimensions, op.offset_dims), offsets)

    def _reduce(self, function: str, x: _View, initial: _View, axes: Ints) -> _View:
        """Sums of floats are taken in f64, and so need no order to be accurate."""
        if function not in (
            "and",
            "or",
            "xor",
            "maximum",
            "minimum",
            *(() if x.dtype is PRED else ("add", "multiply")),
        ):
            raise _DeclinedError
        dtype = F64 if function == "add" and x.dtype.is_float else x.dtype
        kept = [d for d in range(len(x.dimensions)) if d not in axes]
        result = self._copy(self._convert(initial, dtype).spread([x.dimensions[d] for d in kept]))
        accumulators = result.spread(x.dimensions, kept)
        self._step(f"{function}_{_stored(result)}", accumulators, accumulators, self._convert(x, dtype))
        return self._convert(result, x.dtype)

    def _dot(self, op: ops.Dot, shape: Shape, lhs: _View, rhs: _View) -> _View:
        if not (lhs.dtype is rhs.dtype is shape.element_type is not PRED):
            raise _DeclinedError
        dimensions = [*shape.dimensions, *(lhs.dimensions[d] for d in op.lhs_contracting)]
        summed, free = range(shape.rank, len(dimensions)), iter(range(len(op.lhs_batch), shape.rank))

        def spread(x: _View, batch: Ints, contracting: Ints) -> _View:
            places = {d: n for n, d in enumerate(batch)} | dict(zip(contracting, summed, strict=True))
            return x.spread(dimensions, [places[d] if d in places else next(free) for d in range(len(x.dimensions))])

        factors = spread(lhs, op.lhs_batch, op.lhs_contracting), spread(rhs, op.rhs_batch, op.rhs_contracting)
        return self._reduce("add", self._apply("multiply", *factors), self._filled(0, lhs.dtype, ()), summed)


def _stored(x: _View) -> str:
    return "u8" if x.dtype is PRED else str(x.dtype)
