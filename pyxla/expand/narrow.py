"""Floats narrower than f32 and integers narrower than a byte, stored as unsigned bits.

    bf16 add(x, y)     =>     u16 encode(f32 add(decode(x), decode(y)))

An operation decodes its operands, computes in a wider type, and rounds its result back. A dot or a sum rounds only
once, at its end.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from pyxla.analysis.patterns import plain_function, uniform_value
from pyxla.expand.elementwise import from_bits, reduce_precision, regroup, to_bits, unsigned
from pyxla.expand.narrow_formats import decode, encode, extend, saturate, wide_type
from pyxla.expand.representation import COMBINING, MOVING, Parts, Representation
from pyxla.formulas.term import Term
from pyxla.interpreter.numbers import widen
from pyxla.ir import Builder, ElementType, Instruction, Module, Op, Shape, ops
from pyxla.routines.routine import reinterpret

_HALVES = (ElementType.F16, ElementType.BF16)
_ACCUMULATING = ("add", "multiply", "maximum", "minimum", "and", "or", "xor")
# The operands from here on are indices, which are needed as numbers where the others move as bits.
_FIRST_INDEX: dict[type[Op], int] = {ops.DynamicSlice: 1, ops.Gather: 1, ops.DynamicUpdateSlice: 2}


def lower_narrow_types(
    module: Module, keep_structure: bool = False, native_types: Collection[ElementType] = ()
) -> Module:
    """The same program, with narrow types only where the outside sees them. Lower complex types first."""
    return _Bits(keep_structure, native_types).apply(module)


class _Bits(Representation):
    types = frozenset(each for each in ElementType if each.is_array and each.bits < (32 if each.is_float else 8))

    def __init__(self, keep_structure: bool, native_types: Collection[ElementType]) -> None:
        super().__init__()
        self._native = native_types
        self._contracted = {ElementType.BF16, ElementType.F32} if keep_structure else set()

    def part_shapes(self, shape: Shape) -> list[Shape]:
        return [shape.with_type(unsigned(shape.element_type.bits))]

    def split_values(self, values: np.ndarray) -> Sequence[np.ndarray]:
        return [values.view(f"u{values.itemsize}")]

    def split(self, build: Builder, x: Instruction) -> Parts:
        return [reinterpret(build, x, self.part_shapes(x.shape)[0])]

    def join(self, build: Builder, parts: Parts, shape: Shape) -> Instruction:
        return reinterpret(build, parts[0], shape)

    def lower(self, build: Builder, instruction: Instruction, operands: Sequence[Parts]) -> Parts | None:
        op = instruction.op
        if isinstance(op, ops.Fusible):
            stored = [Term(build, part) for (part,) in operands]
            if isinstance(op, COMBINING):
                return self._combine(build, instruction, stored)
            return [self._compute(build, instruction, stored).instruction]
        return None

    def _compute(self, build: Builder, instruction: Instruction, stored: list[Term]) -> Term:
        op, dtype = instruction.op, instruction.shape.element_type
        given = [each.shape.element_type for each in instruction.operands]
        if isinstance(op, MOVING):
            first_index = _FIRST_INDEX.get(type(op), len(stored))
            arguments = stored[:first_index] + self._values(instruction, stored, first_index)
            return _emit(build, instruction, arguments, stored[-1 if isinstance(op, ops.Select) else 0].element_type)
        match op:
            case ops.Iota(dimension):
                counter = ElementType.S32 if instruction.shape.dimensions[dimension] < 2**31 else ElementType.S64
                return self._encode(_emit(build, instruction, [], counter), dtype)
            case ops.Convert():
                (value,) = self._values(instruction, stored)
                return self._encode(value, dtype)
            case ops.BitcastConvert():
                bits = regroup(to_bits(stored[0]), given[0].bits, dtype.bits)
                return bits if dtype in self.types else from_bits(bits, dtype)
            case ops.Contraction() if self._contracted.issuperset([dtype, *given]):
                factors = list(map(Term.bitcast, stored, given))
                return self._encode(_emit(build, instruction, factors, ElementType.F32), dtype)
            case ops.ReducePrecision() if dtype in _HALVES:
                return reduce_precision(stored[0], dtype, op)
            case ops.Elementwise("negate") if dtype in _HALVES:
                return stored[0] ^ 0x8000
            case ops.Elementwise("abs") if dtype in _HALVES:
                return stored[0] & 0x7FFF
            case ops.Elementwise(function) if dtype.is_integer and (result := _on_few_bits(function, dtype, stored)):
                return self._encode(result, dtype)
        values = self._values(instruction, stored)
        if isinstance(op, ops.StochasticConvert) and (spare := 8 - given[1].bits) > 0:
            values[1] = (values[1] << spare) | ((1 << spare) - 1)
        if dtype not in self.types:
            return _emit(build, instruction, values, dtype)
        result = _emit(build, instruction, values, wide_type(dtype))
        return self._encode(saturate(result, dtype) if isinstance(op, ops.StochasticConvert) else result, dtype)

    def _combine(self, build: Builder, instruction: Instruction, stored: list[Term]) -> Parts:
        op, dtype, values = instruction.op, instruction.shape.element_type, self._values(instruction, stored)
        function = plain_function(op.callees[0])
        if dtype in self.types and function in _ACCUMULATING and _may_collide(instruction):
            op = op.map_callees(lambda _: build.reducer(function, wide_type(dtype)))
            total = build.emit(op, *(each.instruction for each in values), name=instruction.name)
            return [self._encode(Term(build, total), dtype).instruction]
        if isinstance(op, ops.Scatter):
            stored[len(stored) // 2] = values[len(stored) // 2]  # the indices
        return self.combine_parts(build, instruction, [each.instruction for each in stored])

    def _values(self, instruction: Instruction, stored: list[Term], first: int = 0) -> list[Term]:
        """The operands from the `first` on, in the types that they compute in."""
        values = []
        for operand, bits in zip(instruction.operands[first:], stored[first:], strict=True):
            dtype, build = operand.shape.element_type, bits.build
            if dtype not in self.types:
                values.append(bits)
            elif (value := uniform_value(operand)) is not None:
                scalar = build.constant(widen(np.asarray(value)))
                values.append(Term(build, build.broadcast(scalar, operand.shape.dimensions)))
            elif dtype in self._native:
                values.append(bits.bitcast(dtype).convert(ElementType.F32))
            else:
                values.append(decode(bits, dtype))
        return values

    def _encode(self, x: Term, dtype: ElementType) -> Term:
        if dtype in self._native:
            return x.convert(ElementType.F32).convert(dtype).bitcast(unsigned(dtype.bits))
        return encode(x, dtype) if dtype in self.types else x.convert(dtype)


def _emit(build: Builder, like: Instruction, operands: Sequence[Term], dtype: ElementType) -> Term:
    arguments = [each.instruction for each in operands]
    return Term(build, build.emit(like.op, *arguments, shape=like.shape.with_type(dtype), name=like.name))


def _may_collide(instruction: Instruction) -> bool:
    """Whether an element can get several terms. If not, a scatter rounds once anyway, and can stay in place."""
    if not isinstance(op := instruction.op, ops.Scatter):
        return True
    return not op.unique_indices and instruction.operands[1].shape.size > len(op.start_index_map)


def _on_few_bits(function: str, dtype: ElementType, stored: list[Term]) -> Term | None:
    """The integer functions that depend on the width itself."""
    width = dtype.bits
    x, y = extend(stored[0], width, signed=False), extend(stored[-1], width, signed=False)
    match function:
        case "popcnt":
            return x.apply(function)
        case "count-leading-zeros":
            return x.apply(function) - (8 - width)
        case "shift-left":
            return x << y
        case "shift-right-logical":
            return x >> y
        case "shift-right-arithmetic":
            return extend(x, width, signed=True).shift_signed(y.convert(ElementType.S8))
        case "mulhi":
            return (decode(x, dtype) * decode(y, dtype)) >> width
    return None
