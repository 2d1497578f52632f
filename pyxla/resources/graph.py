"""A builder whose instructions belong to no computation yet, and which can tell those whose values are known."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from pyxla.evaluator import evaluate, evaluate_instruction
from pyxla.ir import Builder, Computation, ElementType, Instruction, Module, Shape, ops
from pyxla.resources.regions import Branch, Closer, Loop, Result, reachable

Array = npt.NDArray[Any]

SMALL = 64
"""Elements of a constant that is compared by value, and of a value that is followed through a loop."""

_MOST_FOLDED_ELEMENTS = 1 << 22
_MOST_SIMULATED_STEPS = 10_000


class Graph(Builder):
    """Building the same instruction twice gives the same object, so `is` tells that a value has not changed."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.times: dict[Instruction, int] = {}
        self._unique: dict[Hashable, Instruction] = {}
        self._reducers: dict[tuple[str, ElementType], Computation] = {}
        self._folder = Folder(self, {})

    @property
    def clock(self) -> int:
        """The time of the next instruction."""
        return len(self.times)

    def keep(self, instruction: Instruction) -> Instruction:
        self.times[instruction] = self.clock
        return super().keep(instruction)

    def append(self, instruction: Instruction) -> Instruction:
        op: Hashable = instruction.op
        if isinstance(op, ops.Constant) and op.literal and op.literal.shape.is_array and op.literal.shape.size <= SMALL:
            op = op.literal.view().tobytes()
        key = op, instruction.operands, instruction.shape
        if key not in self._unique:
            self._unique[key] = self.keep(replace(instruction, name=self.metadata.op_name or instruction.name))
        return self._unique[key]

    def reducer(self, function: str, element_type: ElementType) -> Computation:
        if (function, element_type) not in self._reducers:
            self._reducers[function, element_type] = super().reducer(function, element_type)
        return self._reducers[function, element_type]

    def value_of(self, instruction: Instruction) -> Array | None:
        """The instruction's value, if that is the same in every call and every step of a loop and easy to find."""
        return self._folder.value_of(instruction)

    def _result(self, region: Loop | Branch, index: int) -> Instruction:
        like = region.placeholders[index] if isinstance(region, Loop) else region.arms[0][index]
        return self.emit(Result(region, index), shape=like.shape, name="result")

    def _most_steps(self, loop: Loop) -> int | None:
        return self._folder.simulate(loop)[0]


class Folder:
    """Computes, when asked, the values that depend only on constants and on `given`."""

    def __init__(self, graph: Graph, given: Mapping[Instruction, Array]) -> None:
        self._graph = graph
        self._values: dict[Instruction, Any] = dict(given)
        self._simulated: dict[Loop, tuple[int | None, dict[int, Array]]] = {}

    def value_of(self, wanted: Instruction) -> Array | None:
        values, pending = self._values, [wanted]
        while pending:
            each = pending[-1]
            if each in values:
                pending.pop()
            elif _is_opaque(each) or any(values.get(operand, 0) is None for operand in each.operands):
                values[each] = None
            elif missing := [operand for operand in each.operands if operand not in values]:
                pending.append(missing[0])
            else:
                values[each] = self._compute(each)
        return values[wanted]  # type: ignore[no-any-return]

    def _compute(self, instruction: Instruction) -> Any:
        match instruction.op:
            case ops.Constant(literal) if literal and literal.shape.is_array:
                return literal.view()
            case Result(Loop() as loop, index):
                return self.simulate(loop)[1].get(index)
            case Result(Branch() as branch, index):
                if (selector := self.value_of(branch.selector)) is None:
                    return None
                return self.value_of(branch.arms[chosen_arm(selector, len(branch.arms))][index])
        return evaluate_instruction(instruction, [self._values[operand] for operand in instruction.operands])

    def simulate(self, loop: Loop) -> tuple[int | None, dict[int, Array]]:
        """Run the part of a loop that depends on no input, such as its counters.

        Gives the most steps that the loop can take, if that part limits them; and, if it decides them alone, the
        results that it has, by index.
        """
        if loop not in self._simulated:
            self._simulated[loop] = self._simulate(loop)
        return self._simulated[loop]

    def _simulate(self, loop: Loop) -> tuple[int | None, dict[int, Array]]:
        graph = self._graph
        needs = {
            placeholder: self._unknowns(loop, update)
            for placeholder, start, update in zip(loop.placeholders, loop.starts, loop.updates, strict=True)
            if start.shape.size <= SMALL and self.value_of(start) is not None
        }
        while lost := [each for each, needed in needs.items() if not needed <= needs.keys()]:
            for each in lost:
                del needs[each]
        terms = list(_conjuncts(loop.test))
        known = [term for term in terms if self._unknowns(loop, term) <= needs.keys()]
        if not known:
            return None, {}

        steps = graph.parameter(Shape(ElementType.S32))
        test = graph.compare(steps, "LT", _MOST_SIMULATED_STEPS)
        for term in known:
            test = graph.and_(test, term)
        starts, updates = (*loop.starts, graph.constant(np.int32(0))), (*loop.updates, graph.add(steps, 1))
        counted = Loop(loop.born, (*loop.placeholders, steps), starts, updates, test)
        indices = [index for index, each in enumerate(loop.placeholders) if each in needs and known == terms]
        roots = [graph._result(counted, index) for index in (*indices, len(loop.placeholders))]
        given = [each for each in reachable(roots, self._is_open) if not self._is_open(each)]
        program = Module("steps", Closer(graph.times, roots, given).computation("steps", given))
        *results, count = evaluate(program, *(self._values[each] for each in given))
        return (int(count), dict(zip(indices, results, strict=True))) if count < _MOST_SIMULATED_STEPS else (None, {})

    def _is_open(self, instruction: Instruction) -> bool:
        return self._values.get(instruction) is None or isinstance(instruction.op, ops.Constant)

    def _unknowns(self, loop: Loop, instruction: Instruction) -> set[Instruction]:
        """What an instruction of a loop depends on that cannot be computed from anything else."""
        times = self._graph.times

        def is_followed(each: Instruction) -> bool:
            is_inner_loop = isinstance(each.op, Result) and isinstance(each.op.region, Loop)
            return times[each] >= loop.born and not is_inner_loop and not _is_opaque(each)

        ends: Sequence[Instruction] = [x for x in reachable([instruction], is_followed) if not is_followed(x)]
        return {each for each in ends if self.value_of(each) is None}


def _is_opaque(instruction: Instruction) -> bool:
    if isinstance(instruction.op, ops.Parameter | ops.While | ops.CustomCall):
        return True
    return instruction.shape.size > _MOST_FOLDED_ELEMENTS


def _conjuncts(test: Instruction) -> Iterator[Instruction]:
    pending = [test]
    while pending:
        if (each := pending.pop()).opcode == "and":
            pending += each.operands
        else:
            yield each


def chosen_arm(selector: Array, count: int) -> int:
    """True picks the first arm, and an index that is out of range the last."""
    if selector.dtype == np.bool_:
        return 0 if selector else 1
    return int(selector) if 0 <= selector < count else count - 1
