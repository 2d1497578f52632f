"""Builds computations one instruction at a time, inferring each shape."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pyxla.errors import ArgumentError, VerifyError
from pyxla.ir import ops
from pyxla.ir.element_type import ElementType
from pyxla.ir.instruction import NO_METADATA, Computation, Instruction
from pyxla.ir.literal import Literal
from pyxla.ir.module import Module
from pyxla.ir.op import Op
from pyxla.ir.shape import Shape
from pyxla.ir.verifier import infer, verify

Operand = Instruction | bool | int | float | complex
"""Elementwise methods take Python numbers and scalars beside arrays, and broadcast them.

A number is cast to the array's element type, so beside integers it must be whole.
"""

Rule = Callable[["Builder", Instruction], Instruction | None]
"""Gives an instruction's replacement, made with the builder, or None to keep it."""

Ints = Sequence[int]
Several = Sequence[Instruction]
_UNDECLARED = Shape.tuple(())


def _unary(function: str) -> Callable[[Builder, Instruction], Instruction]:
    op = ops.Elementwise(function)
    return lambda self, x: self.emit(op, x)


def _binary(function: str) -> Callable[[Builder, Operand, Operand], Instruction]:
    op = ops.Elementwise(function)
    return lambda self, x, y: self.emit(op, *self._alike(x, y))


def _cast(value: Any, element_type: ElementType) -> Any:
    """Integers wrap, and floats that are too large become infinite."""
    if element_type.is_integer and isinstance(value, int):
        value = np.uint64(value % 2**64)
    try:
        with np.errstate(all="ignore"):
            return np.asarray(value).astype(element_type.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"cannot make a constant of type {element_type}: {error}") from error


class Builder:
    """A computation under construction.

    With a `rule`, every instruction is offered to the rule as it is added, also those that the rule itself adds.
    """

    def __init__(self, name: str = "main", rule: Rule | None = None) -> None:
        self.name = name
        self.metadata = NO_METADATA  # given to each new instruction, as is `line`
        self.line = 0
        self._rule = rule
        self._instructions: list[Instruction] = []
        self._parameter_count = 0

    # Any instruction

    def emit(self, op: Op, *operands: Instruction, shape: Shape = _UNDECLARED, name: str = "") -> Instruction:
        """Add an instruction. `shape` is needed only for what the operands leave open."""
        inferred = infer(op, [each.shape for each in operands], shape)
        name = name or f"{op.opcode}.{len(self._instructions)}"
        return self.append(Instruction(op, operands, inferred, name, self.metadata, self.line))

    def append(self, instruction: Instruction) -> Instruction:
        """Add a ready instruction whose operands are here already; give it, or the rule's replacement."""
        replacement = self._rule(self, instruction) if self._rule else None
        if replacement is not None and replacement is not instruction:
            return replacement
        self._instructions.append(instruction)
        return instruction

    def keep(self, instruction: Instruction) -> Instruction:
        """Add a ready instruction without offering it to the rule."""
        self._instructions.append(instruction)
        return instruction

    def parameter(self, shape: Shape, name: str = "") -> Instruction:
        """The next parameter."""
        number = self._parameter_count
        self._parameter_count += 1
        return self.keep(Instruction(ops.Parameter(number), (), shape, name or f"parameter.{number}", self.metadata))

    def finish(self, root: Instruction) -> Computation:
        """The computation that returns `root`, without the instructions that nothing needs."""
        needed, kept = {root}, []
        for instruction in reversed(self._instructions):
            if instruction in needed or isinstance(instruction.op, ops.Parameter) or instruction.has_effect:
                needed.update(instruction.operands)
                kept.append(instruction)
        return Computation(self.name, tuple(reversed(kept)), root)

    def module(self, root: Instruction) -> Module:
        """The module whose entry returns `root`."""
        module = Module(self.name, self.finish(root))
        # A reader checks each shape as it reads it; here nothing has yet.
        for computation in module.computations:
            for instruction in computation.instructions:
                try:
                    instruction.shape.check()
                except VerifyError as error:
                    raise VerifyError(f"in %{computation.name}, {instruction.place}: {error}") from None
        return verify(module)

    def computation(self, name: str, parameters: Iterable[Shape], body: Callable[..., Instruction]) -> Computation:
        """Another computation: `body(builder, *parameters)` gives its root."""
        inner = Builder(name, self._rule)
        inner.metadata, inner.line = self.metadata, self.line
        return inner.finish(body(inner, *(inner.parameter(shape) for shape in parameters)))

    def inline(self, computation: Computation, arguments: Several) -> Instruction:
        """Add the instructions of `computation`, reading `arguments` for its parameters."""
        of_the_call, line = self.metadata, self.line
        copies = dict(zip(computation.parameters, arguments, strict=True))
        for each in computation.instructions:
            if each not in copies:
                # Often only the call knows the source line.
                inherits = of_the_call.source_file and not each.metadata.source_file
                self.metadata = of_the_call if inherits else each.metadata
                self.line = each.line
                operands = tuple([copies[operand] for operand in each.operands])
                copy = Instruction(each.op, operands, each.shape, each.name, self.metadata, each.line, each.extras)
                copies[each] = self.append(copy)
        self.metadata, self.line = of_the_call, line
        return copies[computation.root]

    # Constants

    def constant(self, value: Any, element_type: ElementType | None = None) -> Instruction:
        """A constant from a `Literal`, a NumPy array or a number."""
        if not isinstance(value, Literal):
            value = Literal.of(_cast(value, element_type) if element_type else value)
        return self.emit(ops.Constant(value))

    def full(self, shape: Shape, value: Operand) -> Instruction:
        scalar = value if isinstance(value, Instruction) else self.constant(value, shape.element_type)
        return self.broadcast(scalar, shape.dimensions)

    def full_like(self, like: Instruction, value: Operand) -> Instruction:
        return self.full(like.shape, value)

    def iota(self, shape: Shape, dimension: int = 0) -> Instruction:
        return self.emit(ops.Iota(dimension), shape=shape)

    # Elementwise

    def _alike(self, *operands: Operand, dimensions: Ints = ()) -> list[Instruction]:
        """The operands with each scalar broadcast: like an array among them, or else to `dimensions`."""
        arrays = [each for each in operands if isinstance(each, Instruction)]
        if not arrays:
            raise VerifyError("one operand must be an instruction, to give the element type")
        like = max(arrays, key=lambda each: each.shape.rank).shape
        if like.element_type.is_integer and any(isinstance(x, float) and not x.is_integer() for x in operands):
            raise VerifyError(f"a number beside {like} must be whole; convert the array to a float type first")
        like = like if like.rank or not dimensions else like.with_dimensions(tuple(dimensions))
        return [x if isinstance(x, Instruction) and x.shape.rank else self.full(like, x) for x in operands]

    def apply(self, function: str, *operands: Operand) -> Instruction:
        """Any elementwise function, by its opcode."""
        return self.emit(ops.Elementwise(function), *self._alike(*operands))

    add, subtract, multiply, divide = _binary("add"), _binary("subtract"), _binary("multiply"), _binary("divide")
    remainder, power = _binary("remainder"), _binary("power")
    maximum, minimum = _binary("maximum"), _binary("minimum")
    and_, or_, xor, not_ = _binary("and"), _binary("or"), _binary("xor"), _unary("not")
    negate, abs, sqrt, exp, log = _unary("negate"), _unary("abs"), _unary("sqrt"), _unary("exponential"), _unary("log")

    def compare(self, x: Operand, direction: str, y: Operand) -> Instruction:
        """`direction` is EQ, NE, LT, LE, GT or GE."""
        return self.emit(ops.Compare(direction), *self._alike(x, y))

    def select(self, condition: Instruction, on_true: Operand, on_false: Operand) -> Instruction:
        choices = self._alike(on_true, on_false, dimensions=condition.shape.dimensions)
        if not condition.shape.rank:
            condition = self.full_like(choices[0], condition)
        return self.emit(ops.Select(), condition, *choices)

    def clamp(self, low: Operand, x: Instruction, high: Operand) -> Instruction:
        return self.minimum(self.maximum(low, x), high)

    def convert(self, x: Instruction, element_type: ElementType) -> Instruction:
        return x if x.shape.element_type is element_type else self.emit(ops.Convert(), x, shape=Shape(element_type))

    def bitcast_convert(self, x: Instruction, element_type: ElementType) -> Instruction:
        if x.shape.element_type is element_type:
            return x
        return self.emit(ops.BitcastConvert(), x, shape=Shape(element_type))

    # Moving elements

    def reshape(self, x: Instruction, dimensions: Ints) -> Instruction:
        if tuple(dimensions) == x.shape.dimensions:
            return x
        return self.emit(ops.Reshape(), x, shape=x.shape.with_dimensions(tuple(dimensions)))

    def broadcast(self, x: Instruction, dimensions: Ints, placement: Ints = ()) -> Instruction:
        """An array of `dimensions`, whose dimension `placement[i]` is dimension i of `x`."""
        if tuple(dimensions) == x.shape.dimensions and list(placement) == list(range(x.shape.rank)):
            return x
        return self.emit(ops.Broadcast(tuple(placement)), x, shape=x.shape.with_dimensions(tuple(dimensions)))

    def transpose(self, x: Instruction, permutation: Ints) -> Instruction:
        return x if list(permutation) == list(range(x.shape.rank)) else self.emit(ops.Transpose(tuple(permutation)), x)

    def reverse(self, x: Instruction, dimensions: Ints) -> Instruction:
        return self.emit(ops.Reverse(tuple(dimensions)), x) if dimensions else x

    def slice(self, x: Instruction, ranges: Iterable[Ints]) -> Instruction:
        """`ranges` has (start, limit) or (start, limit, stride) for each dimension."""
        return self.emit(ops.Slice(tuple(ops.Range(*each) for each in ranges)), x)

    def slice_along(self, x: Instruction, dimension: int, start: int, limit: int, stride: int = 1) -> Instruction:
        if not -x.shape.rank <= dimension < x.shape.rank:
            raise VerifyError(f"{x.shape} has no dimension {dimension}")
        ranges = [(0, size, 1) for size in x.shape.dimensions]
        ranges[dimension] = (start, limit, stride)
        return self.slice(x, ranges)

    def concatenate(self, parts: Several, dimension: int) -> Instruction:
        return parts[0] if len(parts) == 1 else self.emit(ops.Concatenate(dimension), *parts)

    def pad(self, x: Instruction, value: Operand, padding: Iterable[Ints]) -> Instruction:
        """`padding` has (low, high) or (low, high, interior) for each dimension."""
        scalar = self.full(Shape(x.shape.element_type), value)
        return self.emit(ops.Pad(tuple(ops.Padding(*each) for each in padding)), x, scalar)

    def _starts(self, starts: Sequence[Instruction | int]) -> list[Instruction]:
        dtype = next((each.shape.element_type for each in starts if isinstance(each, Instruction)), ElementType.S32)
        return [each if isinstance(each, Instruction) else self.constant(each, dtype) for each in starts]

    def dynamic_slice(self, x: Instruction, starts: Sequence[Instruction | int], sizes: Ints) -> Instruction:
        return self.emit(ops.DynamicSlice(tuple(sizes)), x, *self._starts(starts))

    def dynamic_update_slice(
        self, x: Instruction, update: Instruction, starts: Sequence[Instruction | int]
    ) -> Instruction:
        return self.emit(ops.DynamicUpdateSlice(), x, update, *self._starts(starts))

    # Combining elements

    def reducer(self, function: str, element_type: ElementType) -> Computation:
        """The computation that applies a binary elementwise function to two scalars."""
        return self.computation(function, [Shape(element_type)] * 2, lambda build, x, y: build.apply(function, x, y))

    def reduce(self, x: Instruction, initial: Operand, dimensions: Ints, function: str = "add") -> Instruction:
        dtype = x.shape.element_type
        op = ops.Reduce(tuple(dimensions), self.reducer(function, dtype))
        return self.emit(op, x, self.full(Shape(dtype), initial))

    def dot(
        self, lhs: Instruction, rhs: Instruction, contracting: tuple[Ints, Ints], batch: tuple[Ints, Ints] = ((), ())
    ) -> Instruction:
        """`contracting` and `batch` each hold the left operand's dimensions, then the right one's."""
        return self.emit(ops.Dot(*map(tuple, (*contracting, *batch))), lhs, rhs, shape=Shape(lhs.shape.element_type))

    # Tuples and control flow

    def pack(self, elements: Iterable[Instruction]) -> Instruction:
        """A tuple."""
        return self.emit(ops.Tuple(), *elements)

    def element(self, x: Instruction, index: int) -> Instruction:
        """One element of a tuple."""
        if isinstance(x.op, ops.Tuple) and 0 <= index < len(x.operands):
            return x.operands[index]
        return self.emit(ops.GetTupleElement(index), x)

    def unpack(self, x: Instruction) -> list[Instruction]:
        """The elements of a tuple; for an array, the array alone."""
        return [self.element(x, index) for index in range(len(x.shape.elements))] if x.shape.is_tuple else [x]

    def while_loop(
        self, condition: Callable[..., Instruction], body: Callable[..., Several], state: Several
    ) -> list[Instruction]:
        """The last state. Both functions take `(builder, *state)`, and must use no other instruction from outside."""
        start = self.pack(state)
        test = self.computation("condition", [start.shape], lambda b, s: condition(b, *b.unpack(s)))
        step = self.computation("body", [start.shape], lambda b, s: b.pack(body(b, *b.unpack(s))))
        return self.unpack(self.emit(ops.While(test, step), start))

    def conditional(
        self, selector: Instruction, branches: Sequence[Callable[..., Several]], operands: Several
    ) -> list[Instruction]:
        """The results of `branch(builder, *operands)`, for the branch that `selector` picks; true picks the first."""
        packed = self.pack(operands)

        def traced(branch: Callable[..., Several]) -> Computation:
            return self.computation("branch", [packed.shape], lambda b, s: b.pack(branch(b, *b.unpack(s))))

        op = ops.Conditional(tuple(map(traced, branches)))
        return self.unpack(self.emit(op, selector, *[packed] * len(branches)))
