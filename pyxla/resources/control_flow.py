"""What branches and loops do to values and to the states of resources.

Only what differs between the arms of a branch passes through it, and only what a step changes is carried by a loop.
Everything else stays the instruction, the constant or the handle that it was.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.ir import Instruction
from pyxla.plugin import Resource
from pyxla.resources.folding import chosen_arm
from pyxla.resources.graph import Graph
from pyxla.resources.regions import Branch, Loop, is_constant, result_of
from pyxla.resources.values import Items, Value, arrays_of, common_form, in_form, map_arrays, with_arrays

Slots = dict[Resource | int, Value]
"""What a path through the program hands on: its results by position, and the states that it changed by resource."""

Condition = Callable[[Sequence[Value]], Instruction]
Body = Callable[[Sequence[Value]], Sequence[Value]]
_Found = TypeVar("_Found")

_MOST_UNROLLED_STEPS = 256
_CHANGES_OF_ONE_VALUE = 4  # from a constant to a list whose length and items are both carried


@dataclass
class _LoopTrace:
    """What is known of a loop so far: the values before it, as any step finds them, and as it leaves them."""

    born: int
    before: Slots
    found: Slots
    left: Slots = field(default_factory=dict)
    starts: dict[Instruction, Instruction] = field(default_factory=dict)  # of each placeholder


class ControlFlow(Graph):
    """A graph with the present state of each resource."""

    def __init__(self, name: str, max_steps: int) -> None:
        super().__init__(name)
        self._max_steps = max_steps
        self._states: dict[Resource, Value] = {}

    def branch(self, selector: Instruction, arms: Sequence[Callable[[], Sequence[Value]]]) -> list[Value]:
        """The results and effects of one arm. True picks the first, and an index that is out of range the last."""
        if (known := self.value_of(selector)) is not None:
            return list(arms[chosen_arm(known, len(arms))]())
        born = self._tick()
        paths = [self._explore(arm, born) for arm in arms]
        count = max(len(_results(path)) for path in paths)
        keys = dict.fromkeys([*range(count), *(key for path in paths for key in path)])
        slots = {key: self._aligned([self._at(path, key) for path in paths], born) for key in keys}
        # A row holds one array as each arm leaves it.
        rows = [row for values in slots.values() for row in zip(*map(arrays_of, values), strict=True)]
        differing = list(dict.fromkeys(row for row in rows if len(set(row)) > 1 or not self._is_older(born, row[0])))
        region = Branch(born, selector, list(zip(*differing, strict=True)))
        results = {row: result_of(self, region, index) for index, row in enumerate(differing)}
        arrays = iter([results.get(row, row[0]) for row in rows])
        return self._commit({key: with_arrays(values[0], arrays) for key, values in slots.items()})

    def choose(self, condition: Instruction, on_true: Value, on_false: Value) -> Value:
        """One of two values, both of which are computed."""
        first, second = self._aligned([on_true, on_false], self._clock)
        pairs = zip(arrays_of(first), arrays_of(second), strict=True)
        return with_arrays(first, (a if a is b else self.select(condition, a, b) for a, b in pairs))

    def alike(self, *values: Value) -> list[Value]:
        """The same values in one form: lists with the same room, and zeros for None."""
        form = self._form(values, self._clock)
        return [in_form(self, each, form) for each in values]

    def loop(self, condition: Condition, body: Body, values: Sequence[Value]) -> list[Value]:
        """Put `values` through `body` for as long as `condition` holds of them. Both may be traced several times."""
        values = list(values)
        enters, *effects = self._explore(lambda: [condition(values)], self._tick()).values()
        known = self.value_of(enters)
        if not effects and known is not None and not known:
            return values
        try:
            if not effects and (last := self._rolled(condition, body, values)) is not None:
                return last
        except UnsupportedError:
            if (last := self._unrolled(condition, body, values)) is None:
                raise
            return last

        # HLO's conditions cannot change anything, so this one runs before the loop and at the end of each step.
        def step(state: Sequence[Value]) -> list[Value]:
            new = body(state[1:])
            return [condition(new), *new]

        return self.loop(lambda state: state[0], step, [condition(values), *values])[1:]

    def aside(self, function: Callable[[], _Found]) -> _Found:
        """What `function()` gives, with every state left as it was."""
        before, self._states = self._states, self._states.copy()
        try:
            return function()
        finally:
            self._states = before

    def _unrolled(self, condition: Condition, body: Body, values: list[Value]) -> list[Value] | None:
        """The results of a copy of the body for each step, each with its own shapes; None unless the steps are few."""
        for _ in range(_MOST_UNROLLED_STEPS + 1):
            if (goes_on := self.value_of(condition(values))) is None:
                break
            if not goes_on:
                return values
            values = list(body(values))
        return None

    def _rolled(self, condition: Condition, body: Body, values: Sequence[Value]) -> list[Value] | None:
        """The results of one HLO loop, or None if the condition turns out to have an effect."""
        trace = _LoopTrace(self._tick(), dict(enumerate(values)), dict(enumerate(values)))
        self._settle(trace, body)
        region = self._region(trace, condition)
        bounds = self._make_room(trace, region) if region else {}
        if bounds:
            self._settle(trace, body)
            region = self._region(trace, condition)
        if region is None:
            return None
        results = {each: result_of(self, region, index) for index, each in enumerate(region.placeholders)}
        last = {key: map_arrays(lambda x: results.get(x, x), value) for key, value in trace.found.items()}
        return self._commit(last | {key: replace(last[key], most=most) for key, most in bounds.items()})

    def _make_room(self, trace: _LoopTrace, region: Loop) -> dict[Resource | int, int]:
        """Give each list that a step lengthens the room for all the steps, and say how much that is."""
        bounds: dict[Resource | int, int] = {}
        for key, items in trace.found.items():
            if growth := _growth(items, trace.left[key]):
                # A write at a constant index can have made more room than one step's growth needs.
                has_grown = items.capacity > getattr(self._at(trace.before, key), "capacity", 0)
                after_one_step = items.capacity if has_grown else items.most + growth
                steps = self._folder.simulate(region).most_steps or self._max_steps
                bounds[key] = after_one_step + growth * (steps - 1)
                roomy = items.with_room(self, bounds[key])
                trace.found[key], _ = self._widen(trace, key, roomy, roomy)
        return bounds

    def _settle(self, trace: _LoopTrace, body: Body) -> None:
        """Suppose that a step changes nothing, and give a placeholder to what it does change, until that is true."""
        for attempt in itertools.count():
            values = _results(trace.found)
            left = self._explore(functools.partial(body, values), trace.born, trace.found)
            if len(_results(left)) != len(values):
                raise VerifyError(f"the loop takes {len(values)} values, but its body gives {len(_results(left))}")
            found: Slots = {}
            for key in trace.found | left:
                found[key], trace.left[key] = self._widen(trace, key, self._at(trace.found, key), self._at(left, key))
            if found == trace.found:
                return
            if attempt > _CHANGES_OF_ONE_VALUE * len(found):
                raise UnsupportedError("a list grows at each step in a way that pyxla cannot bound")
            trace.found = found

    def _widen(self, trace: _LoopTrace, key: Resource | int, found: Value, left: Value) -> tuple[Value, Value]:
        """A value as a step finds it and as it leaves it, in one form, with placeholders for what differs."""
        before = self._at(trace.before, key)
        form = self._form([before, found, left], trace.born)
        first, found, left = (in_form(self, each, form) for each in (before, found, left))
        arrays = []
        for start, old, new in zip(*map(arrays_of, (first, found, left)), strict=True):
            if not (start is old is new):
                old = old if old in trace.starts else self.parameter(start.shape)
                trace.starts[old] = start
            arrays.append(old)
        found = with_arrays(found, iter(arrays))
        # Each trace of the body counts a list's growth from the same number.
        if isinstance(before, Items):
            found = replace(found, most=before.most)
        return found, left

    def _region(self, trace: _LoopTrace, condition: Condition) -> Loop | None:
        """The loop of a settled trace, or None if its condition has an effect."""
        slots = self._explore(lambda: [condition(_results(trace.found))], trace.born, trace.found)
        test = slots.pop(0)
        resources = [key for key in trace.found | slots if isinstance(key, Resource)]
        if any(self._at(slots, each) is not self._at(trace.found, each) for each in resources):
            return None
        updates = {
            placeholder: update
            for key, value in trace.found.items()
            for placeholder, update in zip(arrays_of(value), arrays_of(trace.left[key]), strict=True)
            if placeholder in trace.starts
        }
        return Loop(trace.born, list(updates), [trace.starts[each] for each in updates], list(updates.values()), test)

    def _explore(self, path: Callable[[], Sequence[Value]], born: int, start: Slots | None = None) -> Slots:
        """What a path hands on, leaving the present states as they are. Resources made since `born` end with it."""
        before = self._states
        self._states = before | {key: state for key, state in (start or {}).items() if isinstance(key, Resource)}
        try:
            slots: Slots = dict(enumerate(path()))
            for resource, state in self._states.items():
                if resource.born < born and state is not before.get(resource, resource.first):
                    slots[resource] = state
            return slots
        finally:
            self._states = before

    def _present(self, resource: Resource) -> Value:
        return self._states.get(resource, resource.first)

    def _at(self, slots: Slots, key: Resource | int) -> Value:
        """What a path hands on in a slot: for a resource that it left alone, the present state."""
        return slots.get(key) if isinstance(key, int) or key in slots else self._present(key)

    def _commit(self, slots: Slots) -> list[Value]:
        self._states.update((key, state) for key, state in slots.items() if isinstance(key, Resource))
        return _results(slots)

    def _is_older(self, born: int, instruction: Instruction) -> bool:
        return self._times[instruction] < born or is_constant(instruction)

    def _form(self, values: Sequence[Value], born: int) -> Value:
        return functools.reduce(lambda a, b: common_form(self, a, b, functools.partial(self._is_older, born)), values)

    def _aligned(self, values: Sequence[Value], born: int) -> list[Value]:
        """The values of several paths that began at `born`, in one form."""
        form = self._form(values, born)
        if isinstance(form, Instruction):
            # Nothing may use a None, so it can as well be the other value. A shape then stays a constant.
            known = self.value_of(form) if form.shape.rank < 2 and None in values else None
            filler = form if known is None else self.constant(known)
            if self._is_older(born, filler):
                values = [filler if each is None or each is form else each for each in values]
        return [in_form(self, each, form) for each in values]


def _results(slots: Slots) -> list[Value]:
    return [value for key, value in slots.items() if isinstance(key, int)]


def _growth(before: Value, after: Value) -> int:
    if isinstance(before, Items) and isinstance(after, Items) and before.most is not None and after.most is not None:
        return after.most - before.most
    return 0
