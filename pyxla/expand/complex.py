"""Complex arrays, as separate arrays of real and imaginary parts.

c64 add(x, y)     =>     (f32 add(x.real, y.real), f32 add(x.imag, y.imag))
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyxla.analysis.patterns import plain_function
from pyxla.expand import complex_functions
from pyxla.expand.complex_functions import Complex
from pyxla.expand.representation import COMBINING, MOVING, Parts, Representation
from pyxla.formulas.term import Term
from pyxla.ir import Builder, ElementType, Instruction, Module, Shape, ops
from pyxla.routines.routine import reinterpret


def lower_complex(module: Module) -> Module:
    """The same program, with complex types only where the outside sees them."""
    return _RealAndImaginary().apply(module)


class _RealAndImaginary(Representation):
    types = frozenset({ElementType.C64, ElementType.C128})

    def part_shapes(self, shape: Shape) -> list[Shape]:
        return [_part_shape(shape)] * 2

    def split_values(self, values: np.ndarray) -> Sequence[np.ndarray]:
        return values.real, values.imag

    def split(self, build: Builder, x: Instruction) -> Parts:
        dimensions = x.shape.dimensions
        pairs = reinterpret(build, x, _pairs_shape(x.shape))
        return [build.reshape(build.slice_along(pairs, len(dimensions), i, i + 1), dimensions) for i in (0, 1)]

    def join(self, build: Builder, parts: Parts, shape: Shape) -> Instruction:
        columns = [build.reshape(each, (*shape.dimensions, 1)) for each in parts]
        return reinterpret(build, build.concatenate(columns, shape.rank), shape)

    def lower(self, build: Builder, instruction: Instruction, operands: Sequence[Parts]) -> Parts | None:
        op, shape = instruction.op, _part_shape(instruction.shape)
        if isinstance(op, MOVING):
            return [build.emit(op, *_side(operands, i), shape=shape, name=instruction.name) for i in (0, -1)]
        if isinstance(op, COMBINING):
            if plain_function(op.callees[0]) != "add":
                return None
            # Two plain sums are faster, and more accurate, than one reduction of pairs.
            op = op.map_callees(lambda _: build.reducer("add", shape.element_type))
            return [build.emit(op, *_side(operands, i), name=instruction.name) for i in (0, -1)]
        match op:
            case ops.Iota(dimension):
                return build.iota(shape, dimension), build.full(shape, 0)
            case ops.Convert():
                return _convert(build, operands[0], instruction.shape.element_type)
            case ops.BitcastConvert():
                parts, source = operands[0], instruction.operands[0].shape
                whole = self.join(build, parts, source) if source.element_type.is_complex else parts[0]
                cast = reinterpret(build, whole, instruction.shape)
                return self.split(build, cast) if cast.shape.element_type.is_complex else [cast]
            case ops.Contraction():
                (a, b), (c, d) = operands
                ac, bd, ad, bc = (build.emit(op, *pair, shape=shape) for pair in ((a, c), (b, d), (a, d), (b, c)))
                return build.subtract(ac, bd), build.add(ad, bc)
            case ops.Elementwise("complex"):
                return _side(operands, 0)
            case ops.Elementwise(function) if function in complex_functions.FUNCTIONS:
                result = complex_functions.FUNCTIONS[function](*_numbers(build, operands, shape))
            case ops.Compare(direction):
                x, y = _numbers(build, operands, shape)
                result = complex_functions.compare(x, direction, y)
            case ops.Clamp():
                low, x, high = _numbers(build, operands, shape)
                result = complex_functions.minimum(complex_functions.maximum(low, x), high)
            case _:
                return None
        return [result.instruction] if isinstance(result, Term) else [result.re.instruction, result.im.instruction]


def _part_shape(shape: Shape) -> Shape:
    return shape.with_type(shape.element_type.real_type)


def _pairs_shape(shape: Shape) -> Shape:
    return Shape(shape.element_type.real_type, (*shape.dimensions, 2))


def _side(operands: Sequence[Parts], index: int) -> list[Instruction]:
    """The first or the last part of each operand. An index or a condition has one part, and so is in both."""
    return [each[index] for each in operands]


def _numbers(build: Builder, operands: Sequence[Parts], shape: Shape) -> list[Complex]:
    def term(part: Instruction) -> Term:
        return Term(build, part if part.shape.rank else build.broadcast(part, shape.dimensions))

    return [Complex(term(re), term(im)) for re, im in operands]


def _convert(build: Builder, parts: Parts, target: ElementType) -> Parts:
    converted = [build.convert(each, target.real_type) for each in parts]
    if target is ElementType.PRED:
        return [build.or_(*converted)]
    if not target.is_complex:
        return converted[:1]
    return converted if len(parts) == 2 else [converted[0], build.full_like(converted[0], 0)]
