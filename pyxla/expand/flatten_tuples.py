"""Flattening tuples, so that loops, branches and custom calls take and give one flat tuple of arrays."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from pyxla.ir import Builder, Computation, Instruction, Op, Shape, ops


def is_flat(shape: Shape) -> bool:
    """Whether it is a tuple that holds no tuple."""
    return shape.is_tuple and not any(each.is_tuple for each in shape.elements)


def leaves(build: Builder, value: Instruction) -> list[Instruction]:
    """The arrays in a value, in order."""
    if not value.shape.is_tuple:
        return [value]
    return [leaf for element in build.unpack(value) for leaf in leaves(build, element)]


def nest(build: Builder, arrays: Iterable[Instruction], shape: Shape) -> Instruction:
    """The value of that shape whose leaves are `arrays`."""
    remaining = iter(arrays)
    return build.pack([nest(build, remaining, each) for each in shape.elements]) if shape.is_tuple else next(remaining)


def flatten_tuples(build: Builder, instruction: Instruction) -> Instruction | None:
    """The rule. A nested value is rebuilt around each flat one, and its readers then look through the tuples."""
    shape, operands = instruction.shape, instruction.operands
    match instruction.op:
        case ops.GetTupleElement(index) if isinstance(operands[0].op, ops.Tuple):
            return operands[0].operands[index]
        case ops.Constant(literal) if shape.is_tuple:
            parts = literal.elements if literal else [None] * len(shape.elements)
            pairs = zip(parts, shape.elements, strict=True)
            return build.pack([build.emit(ops.Constant(part), shape=like) for part, like in pairs])
        case ops.While(condition, body) if not is_flat(shape):
            loop = ops.While(_flat_function(build, condition, flat_result=False), _flat_function(build, body))
            return _nested_result(build, instruction, loop, [_flat_value(build, operands[0])])
        case ops.Conditional(branches) if not all(is_flat(each.shape) for each in (instruction, *operands[1:])):
            choice = ops.Conditional(tuple(_flat_function(build, each) for each in branches))
            arguments = [_flat_value(build, each) for each in operands[1:]]
            return _nested_result(build, instruction, choice, [operands[0], *arguments])
        case ops.CustomCall() as call if any(x.is_tuple for x in (*shape.elements, *(x.shape for x in operands))):
            arrays = [leaf for each in operands for leaf in leaves(build, each)]
            return _nested_result(build, instruction, _with_flat_aliases(call, instruction), arrays)
    return None


def _flat_shape(shape: Shape) -> Shape:
    return Shape.tuple(leaf for _, leaf in shape.leaves())


def _flat_value(build: Builder, value: Instruction) -> Instruction:
    return value if is_flat(value.shape) else build.pack(leaves(build, value))


def _flat_function(build: Builder, function: Computation, flat_result: bool = True) -> Computation:
    shape = function.parameters[0].shape

    def body(inner: Builder, flat: Instruction) -> Instruction:
        result = inner.inline(function, [nest(inner, inner.unpack(flat), shape)])
        return _flat_value(inner, result) if flat_result else result

    return build.computation(function.name, [_flat_shape(shape)], body)


def _nested_result(build: Builder, old: Instruction, op: Op, operands: list[Instruction]) -> Instruction:
    shape = old.shape if isinstance(op, ops.CustomCall) and not old.shape.is_tuple else _flat_shape(old.shape)
    return nest(build, build.unpack(build.emit(op, *operands, shape=shape, name=old.name)), old.shape)


def _with_flat_aliases(call: ops.CustomCall, instruction: Instruction) -> ops.CustomCall:
    results = [path for path, _ in instruction.shape.leaves()]
    sources = [(number, path) for number, each in enumerate(instruction.operands) for path, _ in each.shape.leaves()]
    aliases = tuple(
        ((results.index(output),) if output else (), sources.index((number, path)), ())
        for output, number, path in call.aliases
        if output in results and (number, path) in sources
    )
    return replace(call, aliases=aliases)
