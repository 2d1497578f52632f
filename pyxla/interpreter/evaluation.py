"""Runs computations one instruction at a time, by the rule that each kind of operation has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyxla import native
from pyxla.errors import OutOfMemoryError, UnsupportedError
from pyxla.interpreter.numbers import Array
from pyxla.ir import Builder, Computation, Instruction, Module, Op, Rule, Shape, ops

Value = Any
"""An array, or a tuple of values. A token is an empty array. Values share storage, so no rule writes to an operand."""

Meaning = Callable[..., Value]
"""Takes the machine, an instruction's op, the instruction, and the operands' values."""

_Function = TypeVar("_Function", bound=Meaning)
_RULES: dict[type[Op], tuple[Meaning, int]] = {}


def rule(*op_types: type[Op], copies: int = 1) -> Callable[[_Function], _Function]:
    """Register the meaning of these operations. It may hold `copies` of the largest array that it meets."""

    def register(meaning: _Function) -> _Function:
        _RULES.update(dict.fromkeys(op_types, (meaning, copies)))
        return meaning

    return register


class _Step(NamedTuple):
    instruction: Instruction
    meaning: Meaning
    last_uses: list[Instruction]


class Evaluator:
    """Evaluates the computations of one module, and remembers what it worked out about each."""

    def __init__(self, module: Module | None = None) -> None:
        self.module = module
        self._programs: dict[Computation, tuple[dict[Instruction, Value], list[_Step]]] = {}
        self._expansions: dict[Instruction, Computation] = {}
        self._pointwise: dict[Computation, bool] = {}

    def call(self, computation: Computation, arguments: Sequence[Value]) -> Value:
        """The computation's result."""
        if computation not in self._programs:
            self._programs[computation] = self._prepare(computation)
        fixed, steps = self._programs[computation]
        values = fixed.copy()
        values.update(zip(computation.parameters, arguments, strict=True))
        for instruction, meaning, last_uses in steps:
            value = meaning(self, instruction.op, instruction, *[values[each] for each in instruction.operands])
            values[instruction] = value if isinstance(value, tuple) else np.asarray(value)
            for dead in last_uses:
                del values[dead]
        return values[computation.root]

    def map(self, function: Computation, arrays: Sequence[Array]) -> list[Array]:
        """The results of a function of scalars, at each index of `arrays` broadcast together."""
        dimensions = np.broadcast_shapes(*(each.shape for each in arrays))
        if self._is_pointwise(function):
            return [np.broadcast_to(each, dimensions) for each in leaves(self.call(function, arrays))]
        arrays = np.broadcast_arrays(*arrays)
        results = [np.empty(dimensions, leaf.element_type.dtype) for _, leaf in function.root.shape.leaves()]
        for index in np.ndindex(dimensions):
            scalars = leaves(self.call(function, [np.asarray(each[index]) for each in arrays]))
            for result, scalar in zip(results, scalars, strict=True):
                result[index] = scalar
        return results

    def expansion(self, instruction: Instruction, expand: Rule) -> Computation:
        """The computation that `expand` makes of an instruction. It takes the instruction's operands."""
        if instruction not in self._expansions:
            build = Builder(instruction.opcode)
            build.metadata, build.line = instruction.metadata, instruction.line
            operands = [build.parameter(each.shape.without_layout()) for each in instruction.operands]
            for number, operand in enumerate(instruction.operands):
                if isinstance(operand.op, ops.Constant):  # an expansion may need to see it
                    operands[number] = build.keep(operand.with_operands(()))
            root = expand(build, instruction.with_operands(tuple(operands)))
            if root is None or not root.shape.compatible(instruction.shape):
                what = getattr(instruction.op, "target", instruction.opcode)
                raise UnsupportedError(f"{instruction.place}: the interpreter cannot run this form of {what}")
            self._expansions[instruction] = build.finish(root)
        return self._expansions[instruction]

    def _prepare(self, computation: Computation) -> tuple[dict[Instruction, Value], list[_Step]]:
        """Constants and their broadcasts, which are only views, are made once. The other steps run at every call."""
        fixed: dict[Instruction, Value] = {}
        steps = []
        for step in _steps_of(computation):
            each = step.instruction
            if isinstance(each.op, ops.Constant | ops.Broadcast) and all(x in fixed for x in each.operands):
                fixed[each] = step.meaning(self, each.op, each, *[fixed[x] for x in each.operands])
            else:
                steps.append(step)
        return fixed, steps

    def _is_pointwise(self, function: Computation) -> bool:
        """Whether the rules for its instructions, given arrays in place of scalars, work on each index alone."""
        if function not in self._pointwise:
            self._pointwise[function] = all(
                isinstance(each.op, _POINTWISE)
                and not any(leaf.rank for _, leaf in each.shape.leaves())
                and all(map(self._is_pointwise, each.op.callees))
                for each in function.instructions
            )
        return self._pointwise[function]


_POINTWISE = (
    ops.Pointwise,
    ops.Parameter,
    ops.Constant,
    ops.Tuple,
    ops.GetTupleElement,
    ops.Call,
    ops.Fusion,
    ops.Copy,
)


def _steps_of(computation: Computation) -> list[_Step]:
    """The instructions that must run, each with the values that can be dropped after it."""
    steps, needed_later = [], {computation.root}
    for instruction in reversed(computation.instructions):
        if not isinstance(instruction.op, ops.Parameter) and (instruction in needed_later or instruction.has_effect):
            last_uses = [each for each in dict.fromkeys(instruction.operands) if each not in needed_later]
            needed_later.update(last_uses)
            steps.append(_Step(instruction, _meaning_of(instruction), last_uses))
    return steps[::-1]


def _meaning_of(instruction: Instruction) -> Meaning:
    """Its rule; for large arrays, behind a check that there is memory for them."""
    if type(instruction.op) not in _RULES:
        raise UnsupportedError(f"{instruction.place}: the interpreter cannot run {instruction.opcode}")
    meaning, copies = _RULES[type(instruction.op)]
    if not copies:
        return meaning
    # Only computing rules work on copies of their operands, and they hold narrow types in 4 bytes.
    shapes = [instruction.shape, *(each.shape for each in instruction.operands if copies > 1)]
    arrays = [leaf for shape in shapes for _, leaf in shape.leaves()]
    least_width = 4 if copies > 1 else 0
    needed = copies * max((each.size * max(each.element_type.byte_width, least_width) for each in arrays), default=0)
    if needed < native.WORTH_CHECKING:
        return meaning

    def checked(*arguments: Any) -> Value:
        native.require_memory(needed, f"interpreting {instruction.place}")
        return meaning(*arguments)

    return checked


def leaves(value: Value) -> list[Array]:
    """The arrays in a value, in order."""
    return [leaf for element in value for leaf in leaves(element)] if isinstance(value, tuple) else [value]


def nest(shape: Shape, arrays: Iterator[Array]) -> Value:
    """The next arrays, in tuples as the shape has them."""
    return tuple([nest(element, arrays) for element in shape.elements]) if shape.is_tuple else next(arrays)


def run(evaluator: Evaluator, computation: Computation, arguments: Sequence[Value]) -> Value:
    """`evaluator.call` from outside."""
    return _quietly(computation.name, evaluator.call, computation, arguments)


def _quietly(name: str, function: Callable[..., Value], *arguments: Any) -> Value:
    """Overflow and NaN are silent, as in XLA, and a lack of memory is our own error."""
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except MemoryError as error:
        raise OutOfMemoryError(f"interpreting %{name} needs more memory than there is: {error}") from None


def evaluate(module: Module, *arguments: Value) -> Value:
    """The module's result. It may share storage with the arguments and with the module's constants."""
    values = [each if isinstance(each, tuple) else np.asarray(each) for each in arguments]
    return run(Evaluator(module), module.entry, values)


def evaluate_instruction(instruction: Instruction, operands: Sequence[Value]) -> Value:
    """The value of one instruction, given those of its operands. It may share storage with them."""
    value = _quietly(instruction.name, _meaning_of(instruction), Evaluator(), instruction.op, instruction, *operands)
    return value if isinstance(value, tuple) else np.asarray(value)
