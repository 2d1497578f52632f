"""Questions about instructions that the optimiser and the loop IR must answer alike."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from pyxla.ir import Builder, Computation, Instruction, Literal, ops

UNROLLED_TERMS = 4
"""A reduction of so few terms is written out, and is then as good as elementwise."""

_LARGE_IMAGE = 4096  # elements
SMALL_CONSTANT = 64
"""A constant of up to so many elements is part of the kernels that read it."""

COMPARISONS = {name.upper(): getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

_MOST_CHOICES = 4  # parts of a concatenation that a kernel may choose among at each element
_MOST_CHOICES_IF_SHORT = 16
_SHORT = 64  # elements
_EXACT_OR_SUMS = frozenset(
    ["add", "subtract", "fma", "negate", "abs", "maximum", "minimum", "floor", "ceil", "sqrt", "divide"]
)


class Monoid(NamedTuple):
    """A reducer that is one associative function, and the value that leaves it unmoved."""

    function: str
    identity: Any


def plain_function(reducer: Computation) -> str | None:
    """The opcode of a reducer that is one instruction on its two parameters, in either order."""
    root, parameters = reducer.root, reducer.parameters
    is_plain = len(parameters) == 2 and root.operands in (parameters, parameters[::-1])
    return root.opcode if is_plain else None


def monoid_of(reducer: Computation) -> Monoid | None:
    function, dtype = plain_function(reducer), reducer.root.shape.element_type
    if function in ("maximum", "minimum") and (dtype.is_float or dtype.is_integer):
        low, high = (-np.inf, np.inf) if dtype.is_float else (np.iinfo(dtype.dtype).min, np.iinfo(dtype.dtype).max)
        return Monoid(function, low if function == "maximum" else high)
    if function in ("add", "or", "xor"):
        return Monoid(function, 0)
    if function == "multiply":
        return Monoid(function, 1)
    return Monoid(function, ~dtype.dtype.type(0)) if function == "and" else None


def constant_behind(instruction: Instruction) -> Literal | None:
    """The literal of a constant, or of a scalar constant's broadcast."""
    op = instruction.op
    if isinstance(op, ops.Broadcast) and not op.dimensions:
        op = instruction.operands[0].op
    return op.literal if isinstance(op, ops.Constant) else None


def uniform_value(instruction: Instruction) -> Any:
    """The NumPy scalar that fills a constant or its broadcast; None for anything else."""
    literal = constant_behind(instruction)
    return literal.view()[()] if literal and not literal.shape.dimensions and literal.shape.is_array else None


def ends_in_multiply(instruction: Instruction) -> bool:
    """Whether its last step may be a multiplication of floats, as that of a function's series may."""
    if not instruction.shape.element_type.is_float:
        return False
    if isinstance(instruction.op, (ops.Reduce, ops.ReduceWindow)):
        return plain_function(instruction.op.reducer) not in _EXACT_OR_SUMS
    return isinstance(instruction.op, ops.Elementwise) and instruction.op.function not in _EXACT_OR_SUMS


def rounded(build: Builder, x: Instruction) -> Instruction:
    """The same float, behind a rounding to its own precision, which keeps its multiply from fusing with an add."""
    limits = np.finfo(x.shape.element_type.dtype)
    return build.keep(x.with_operands((x,), ops.ReducePrecision(limits.nexp, limits.nmant)))


def term_count(instruction: Instruction) -> int:
    """How many terms a reduction, dot or convolution combines into each element; 1 for any other instruction."""
    if not isinstance(instruction.op, ops.Reducing):
        return 1
    match instruction.op:
        case ops.Reduce(dimensions=axes) | ops.Dot(lhs_contracting=axes):
            return math.prod(instruction.operands[0].shape.dimensions[d] for d in axes)
        case ops.ReduceWindow(window=window):
            return math.prod(each.size for each in window)
        case ops.Convolution(dimensions=labels):
            weights = instruction.operands[1].shape
            return weights.size // max(weights.dimensions[labels.kernel_output_feature], 1)
    return 1


def is_reduction(instruction: Instruction) -> bool:
    """Whether each element takes a loop of its own."""
    return isinstance(instruction.op, ops.Reducing) and term_count(instruction) > UNROLLED_TERMS


def is_joined_in_pieces(instruction: Instruction) -> bool:
    """Whether it is a concatenation of too many parts to choose among at each element."""
    if not isinstance(instruction.op, ops.Concatenate):
        return False
    return len(instruction.operands) > (_MOST_CHOICES_IF_SHORT if instruction.shape.size <= _SHORT else _MOST_CHOICES)


def pads_a_reduction(function: Computation) -> bool:
    """Whether a fused computation stores a reduction's results inside a border."""
    return isinstance(function.root.op, ops.Pad) and any(map(is_reduction, function.instructions))


def pads_an_image(function: Computation) -> bool:
    """Whether a fused computation puts a constant border around a large array of pixels, which it leaves whole."""
    root = function.root
    if not isinstance(root.op, ops.Pad) or root.shape.size < _LARGE_IMAGE or uniform_value(root.operands[1]) is None:
        return False
    is_border = all(not each.interior and min(each.low, each.high) >= 0 for each in root.op.padding)
    return is_border and sum(map(any, root.op.padding)) > 1 and not any(root.op.padding[-1])


def dimensions_of(instruction: Instruction) -> tuple[int, ...]:
    """The dimensions of its result; of each result, for a variadic instruction."""
    return (instruction.shape.elements or [instruction.shape])[0].dimensions


def results_of(function: Computation) -> tuple[Instruction, ...]:
    """The instructions that a fused computation returns."""
    return function.root.operands if isinstance(function.root.op, ops.Tuple) else (function.root,)


def nest_dimensions(function: Computation) -> tuple[int, ...]:
    """The box that a fused computation's loops run over: its reduction's, or else its most finely divided result's."""
    reduction = next(filter(is_reduction, function.instructions), None)
    return dimensions_of(reduction) if reduction else max(map(dimensions_of, results_of(function)), key=len)


def structure(computation: Computation) -> tuple[object, ...]:
    """Equal for two computations that do the same, whatever their names and source lines."""
    numbers = {each: number for number, each in enumerate(computation.instructions)}
    steps = [(step_key(each), *map(numbers.get, each.operands)) for each in computation.instructions]
    return (*steps, numbers[computation.root])


def step_key(instruction: Instruction) -> object:
    """Equal for two instructions that do the same to their operands. It is plain tuples, which are fast to hash."""
    op, shape = instruction.op, instruction.shape
    if type(op) is ops.Constant and op.literal and shape.size <= SMALL_CONSTANT:
        return op.literal.view().tobytes(), shape.element_type, shape.dimensions
    if type(op) is ops.Constant and not op.literal:
        return instruction
    if op._callee_fields:
        op = op.map_callees(structure)  # type: ignore[arg-type]
    return type(op), shape.element_type, shape.dimensions, shape.elements, *op.__dict__.values()
