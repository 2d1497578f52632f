"""Instructions with NumPy's manners, so that a rule reads like the formula that it is."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from pyxla import ElementType, Shape, UnsupportedError, VerifyError
from pyxla.plugin import Instruction, Tracer, ops

Array = npt.NDArray[Any]
Ints = Sequence[int]


def _binary(function: str, reflected: bool = False) -> Callable[[Tensor, Like], Tensor]:
    if reflected:
        return lambda self, other: self.like(other).apply(function, self)
    return lambda self, other: self.apply(function, other)


def _comparison(direction: str) -> Callable[[Tensor, Like], Tensor]:
    return lambda self, other: self.emit(ops.Compare(direction), *alike(self, other))


def _unary(function: str) -> Callable[[Tensor], Tensor]:
    return lambda self: self.apply(function)


@dataclass(frozen=True, eq=False)
class Tensor:
    """Operators broadcast, and a Python number takes the other operand's type. `/` on integers truncates."""

    build: Tracer
    instruction: Instruction

    @staticmethod
    def constant(build: Tracer, value: Any, dtype: ElementType | None = None) -> Tensor:
        return Tensor(build, build.constant(value, dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.instruction.shape.dimensions

    @property
    def dtype(self) -> ElementType:
        return self.instruction.shape.element_type

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def axis(self, axis: int, extra: int = 0) -> int:
        """An axis that may count from the end, of an array with `extra` more dimensions than this."""
        rank = self.rank + extra
        if not -rank <= axis < rank:
            raise VerifyError(f"the axis {axis} is outside of {self.instruction.shape}")
        return axis % rank

    # Values that must be known while loading

    @property
    def value(self) -> Array | None:
        return self.build.value_of(self.instruction)

    def known(self) -> Array:
        if (value := self.value) is None:
            raise UnsupportedError(
                f"{self.instruction.name!r} decides a shape, and so must be a constant;"
                " but it depends on the inputs, the variables or the step of a loop"
            )
        return value

    def ints(self) -> list[int]:
        return [int(each) for each in self.known().reshape(-1)]

    def __int__(self) -> int:
        return int(self.known().item())

    # Making tensors

    def wrap(self, instruction: Instruction) -> Tensor:
        return Tensor(self.build, instruction)

    def emit(self, op: Any, *operands: Tensor, dtype: ElementType | None = None) -> Tensor:
        """Any operation. One that must be told its element type gets this tensor's, by default."""
        shape = Shape(dtype or self.dtype)
        return self.wrap(self.build.emit(op, *(each.instruction for each in operands), shape=shape))

    def parts(self) -> list[Tensor]:
        """The elements of a tuple."""
        return list(map(self.wrap, self.build.unpack(self.instruction)))

    def like(self, value: Like) -> Tensor:
        """A tensor as it is; anything else as a constant of this tensor's type."""
        return value if isinstance(value, Tensor) else Tensor.constant(self.build, value, self.dtype)

    def full(self, value: Like, shape: Ints | None = None) -> Tensor:
        return self.like(value).broadcast_to(self.shape if shape is None else shape)

    def iota(self, shape: Ints, axis: int, dtype: ElementType = ElementType.S32) -> Tensor:
        return self.wrap(self.build.iota(checked_shape(dtype, shape), axis % len(shape)))

    # Elementwise

    def apply(self, function: str, *others: Like) -> Tensor:
        """An elementwise function, by its opcode in HLO."""
        return self.emit(ops.Elementwise(function), *alike(self, *others))

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shift-left"), _binary("shift-right-logical")
    __pow__, remainder, maximum, minimum = map(_binary, ("power", "remainder", "maximum", "minimum"))
    __lt__, __le__, __gt__, __ge__, equals, differs = map(_comparison, ("LT", "LE", "GT", "GE", "EQ", "NE"))
    __neg__, __abs__, __invert__, sign, floor = map(_unary, ("negate", "abs", "not", "sign", "floor"))
    exp, log, sqrt, rsqrt, sigmoid = map(_unary, ("exponential", "log", "sqrt", "rsqrt", "logistic"))

    def where(self, on_true: Like, on_false: Like) -> Tensor:
        """For each element of this condition, the element of one of two. At least one must be a tensor."""
        typed = on_true if isinstance(on_true, Tensor) else on_false
        assert isinstance(typed, Tensor)
        return self.emit(ops.Select(), *alike(self, typed.like(on_true), typed.like(on_false)))

    def clip(self, low: Like, high: Like) -> Tensor:
        return self.maximum(low).minimum(high)

    def conjugate(self) -> Tensor:
        return self.apply("real").apply("complex", -self.apply("imag")) if self.dtype.is_complex else self

    def astype(self, dtype: ElementType) -> Tensor:
        return self.wrap(self.build.convert(self.instruction, checked_type(dtype)))

    def view(self, dtype: ElementType) -> Tensor:
        return self.wrap(self.build.bitcast_convert(self.instruction, checked_type(dtype)))

    def widened(self) -> Tensor:
        """Half precision as f32, for steps whose rounding would add up."""
        return self.astype(ElementType.F32) if self.dtype.is_float and self.dtype.bits < 32 else self

    # Moving elements

    def reshape(self, shape: Iterable[int]) -> Tensor:
        """One dimension may be -1, for whatever is left."""
        shape = list(shape)
        if shape.count(-1) == 1:
            # If the new shape has a zero, the zeros of both shapes are left out of the count.
            whole = math.prod(size for size in self.shape if size) if 0 in shape else self.size
            shape[shape.index(-1)] = whole // math.prod(size for size in shape if size > 0)
        return self.wrap(self.build.reshape(self.instruction, checked_shape(self.dtype, shape).dimensions))

    def expand_dims(self, axis: int) -> Tensor:
        axis = self.axis(axis, extra=1)
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def along(self, axis: int, rank: int) -> Tensor:
        """A vector that broadcasts along one axis of an array of that rank."""
        return self.reshape([self.size if d == axis % rank else 1 for d in range(rank)])

    def broadcast_to(self, shape: Ints) -> Tensor:
        if tuple(shape) == self.shape:
            return self
        if self.rank > len(shape):
            raise VerifyError(f"{self.instruction.shape} cannot be broadcast to {list(shape)}")
        kept = [d for d, size in enumerate(self.shape, len(shape) - self.rank) if size != 1]
        source = self.reshape([size for size in self.shape if size != 1]).instruction
        return self.wrap(self.build.broadcast(source, checked_shape(self.dtype, shape).dimensions, kept))

    def transpose(self, permutation: Iterable[int]) -> Tensor:
        return self.wrap(self.build.transpose(self.instruction, list(permutation)))

    def moveaxis(self, source: int, target: int) -> Tensor:
        order = [d for d in range(self.rank) if d != self.axis(source)]
        order.insert(self.axis(target), self.axis(source))
        return self.transpose(order)

    def reverse(self, axes: Iterable[int]) -> Tensor:
        return self.wrap(self.build.reverse(self.instruction, sorted(map(self.axis, axes))))

    def slice(self, axis: int, start: int, limit: int, stride: int = 1) -> Tensor:
        if (start, limit, stride) == (0, self.shape[axis], 1):
            return self
        return self.wrap(self.build.slice_along(self.instruction, self.axis(axis), start, limit, stride))

    def take(self, index: int, axis: int = 0) -> Tensor:
        """The slice at one index, without that axis."""
        axis = self.axis(axis)
        return self.slice(axis, index, index + 1).reshape(self.shape[:axis] + self.shape[axis + 1 :])

    def pad(self, padding: Sequence[Ints], value: Like = 0) -> Tensor:
        """`padding` has (low, high) or (low, high, interior) for each dimension. A negative edge cuts."""
        if len(padding) == self.rank and not any(map(any, padding)):
            return self
        return self.wrap(self.build.pad(self.instruction, self.like(value).instruction, padding))

    # Reductions

    def reduce(self, function: str, axes: Iterable[int] | None = None, keep: bool = False) -> Tensor:
        """Fold with "add", "multiply", "maximum", "minimum", "and" or "or"; by default, along all axes."""
        axes = range(self.rank) if axes is None else sorted(set(map(self.axis, axes)))
        if not axes:
            return self
        x = self.widened()
        folded = self.wrap(self.build.reduce(x.instruction, neutral(function, x.dtype), axes, function))
        kept = [1 if d in axes else size for d, size in enumerate(self.shape) if keep or d not in axes]
        return folded.astype(self.dtype).reshape(kept)

    def sum(self, axes: Iterable[int] | None = None, keep: bool = False) -> Tensor:
        return self.reduce("add", axes, keep)

    def mean(self, axes: Iterable[int], keep: bool = False) -> Tensor:
        axes = set(map(self.axis, axes))
        return (self.widened().sum(axes, keep) / math.prod(self.shape[d] for d in axes)).astype(self.dtype)

    def dot(
        self,
        other: Tensor,
        contracting: tuple[Ints, Ints],
        batch: tuple[Ints, Ints] = ((), ()),
        dtype: ElementType | None = None,
    ) -> Tensor:
        """`dtype` is the result's, if that is wider than the operands'."""
        return self.emit(ops.Dot(*map(tuple, (*contracting, *batch))), self, other, dtype=dtype)


Like = Tensor | bool | int | float | Array


def alike(first: Tensor, *others: Like) -> list[Tensor]:
    """All as tensors of one shape."""
    tensors = [first, *map(first.like, others)]
    shape = common_shape(*(each.shape for each in tensors))
    return [each.broadcast_to(shape) for each in tensors]


def common_shape(*shapes: Ints) -> tuple[int, ...]:
    if len(set(map(tuple, shapes))) == 1:  # Most are equal, and NumPy is slow to say so.
        return tuple(shapes[0])
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise VerifyError(f"the shapes {' and '.join(str(list(each)) for each in shapes)} do not broadcast") from None


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = parts[0]
    return first.wrap(first.build.concatenate([each.instruction for each in parts], first.axis(axis)))


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate([each.expand_dims(axis) for each in parts], axis)


def neutral(function: str, dtype: ElementType) -> bool | int | float:
    """The value that a fold with `function` starts from."""
    if function not in ("maximum", "minimum"):
        return int(function in ("multiply", "and"))
    lowest, highest = -math.inf, math.inf
    if dtype is ElementType.PRED:
        lowest, highest = False, True
    elif dtype.is_integer:
        limits = np.iinfo(dtype.dtype)
        lowest, highest = int(limits.min), int(limits.max)
    return lowest if function == "maximum" else highest


def checked_type(dtype: ElementType | str) -> ElementType:
    """A type that came from a file, unless it is one such as "string"."""
    if not isinstance(dtype, ElementType):
        raise UnsupportedError(f"pyxla has no tensors of the type {dtype}")
    return dtype


def checked_shape(dtype: ElementType | str, dimensions: Iterable[int]) -> Shape:
    """The shape of a type and dimensions that came from a file."""
    shape = Shape(checked_type(dtype), tuple(map(int, dimensions)))
    shape.check()
    return shape
