"""The values that are known while tracing: those that depend only on constants, even through loops and branches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from pyxla.interpreter import evaluate, evaluate_instruction
from pyxla.ir import Builder, ElementType, Instruction, Module, Shape, ops
from pyxla.resources.regions import Branch, Closer, Loop, Result, reachable, result_of

Array = npt.NDArray[Any]

SMALL = 64
"""Elements of a constant that is compared by value, and of a value that is followed through a loop."""

_MOST_FOLDED_ELEMENTS = 1 << 22
_MOST_SIMULATED_STEPS = 10_000


class Simulation(NamedTuple):
    """What the part of a loop that depends on no input, such as its counters, tells about the whole."""

    most_steps: int | None  # if that part limits them
    results: dict[int, Array]  # its own, by index, if it alone decides when the loop ends


class Folder:
    """Computes, when asked, the values that depend only on constants and on `given`."""

    def __init__(self, build: Builder, times: Mapping[Instruction, int], given: Mapping[Instruction, Array]) -> None:
        self._build, self._times = build, times
        self._values: dict[Instruction, Any] = dict(given)  # None for one that is known to be unknown
        self._simulations: dict[Loop, Simulation] = {}

    def value_of(self, wanted: Instruction) -> Array | None:
        values, pending = self._values, [wanted]
        while pending:
            each = pending[-1]
            if each in values:
                pending.pop()
            elif _is_opaque(each) or any(operand in values and values[operand] is None for operand in each.operands):
                values[each] = None
            elif missing := [operand for operand in each.operands if operand not in values]:
                pending.append(missing[0])  # One at a time: if it is unknown, the others need not be computed.
            else:
                values[each] = self._compute(each)
        return values[wanted]  # type: ignore[no-any-return]

    def simulate(self, loop: Loop) -> Simulation:
        if loop not in self._simulations:
            self._simulations[loop] = self._simulate(loop)
        return self._simulations[loop]

    def _compute(self, instruction: Instruction) -> Any:
        match instruction.op:
            case ops.Constant(literal) if literal and literal.shape.is_array:
                return literal.view()
            case Result(Loop() as loop, index):
                return self.simulate(loop).results.get(index)
            case Result(Branch() as branch, index):
                if (selector := self.value_of(branch.selector)) is None:
                    return None
                return self.value_of(branch.arms[chosen_arm(selector, len(branch.arms))][index])
        return evaluate_instruction(instruction, [self._values[operand] for operand in instruction.operands])

    def _simulate(self, loop: Loop) -> Simulation:
        """Run the loop with its counters alone. Of a test such as `i < 10 and x > 0`, that leaves `i < 10`."""
        counters = self._counters(loop)
        terms = list(_conjuncts(loop.test))
        known_terms = [term for term in terms if self._unknowns(loop, term) <= counters]
        if not known_terms:
            return Simulation(None, {})

        build = self._build
        steps = build.parameter(Shape(ElementType.S32))
        test = build.compare(steps, "LT", _MOST_SIMULATED_STEPS)
        for term in known_terms:
            test = build.and_(test, term)
        starts, updates = (*loop.starts, build.constant(np.int32(0))), (*loop.updates, build.add(steps, 1))
        counted = Loop(loop.born, (*loop.placeholders, steps), starts, updates, test)

        is_exact = known_terms == terms
        indices = [index for index, each in enumerate(loop.placeholders) if is_exact and each in counters]
        *results, count = self._run([result_of(build, counted, index) for index in (*indices, len(loop.placeholders))])
        if count >= _MOST_SIMULATED_STEPS:
            return Simulation(None, {})
        return Simulation(int(count), dict(zip(indices, results, strict=True)))

    def _counters(self, loop: Loop) -> set[Instruction]:
        """The small placeholders whose starts are known, and whose updates need no unknown but each other."""
        needs = {
            placeholder: self._unknowns(loop, update)
            for placeholder, start, update in zip(loop.placeholders, loop.starts, loop.updates, strict=True)
            if start.shape.size <= SMALL and self.value_of(start) is not None
        }
        while lost := [each for each, needed in needs.items() if not needed <= needs.keys()]:
            for each in lost:
                del needs[each]
        return set(needs)

    def _unknowns(self, loop: Loop, instruction: Instruction) -> set[Instruction]:
        """What an instruction of a loop depends on that cannot be computed from anything else."""

        def is_followed(each: Instruction) -> bool:
            is_inner_loop = isinstance(each.op, Result) and isinstance(each.op.region, Loop)
            return self._times[each] >= loop.born and not is_inner_loop and not _is_opaque(each)

        ends = [each for each in reachable([instruction], is_followed) if not is_followed(each)]
        return {each for each in ends if self.value_of(each) is None}

    def _run(self, roots: list[Instruction]) -> Any:
        """The values of the roots, from a module that takes as arguments those that have been computed already."""

        def is_open(each: Instruction) -> bool:
            return self._values.get(each) is None or isinstance(each.op, ops.Constant)

        given = [each for each in reachable(roots, is_open) if not is_open(each)]
        program = Module("steps", Closer(self._times, roots, given).computation("steps", given))
        return evaluate(program, *(self._values[each] for each in given))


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
