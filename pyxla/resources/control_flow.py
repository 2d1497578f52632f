"""What branches and loops do to values and to the states of resources.

Only what differs between the arms of a branch passes through it, and only what a step changes is carried by a loop.
Everything else stays the instruction, the constant or the handle that it was.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.ir import ElementType, Instruction, Shape
from pyxla.plugin import Resource
from pyxla.resources.graph import Graph, chosen_arm
from pyxla.resources.regions import Branch, Loop, is_constant
from pyxla.resources.values import Items, Value, arrays_of, common_form, in_form, with_arrays

Slots = dict[Resource | int, Value]
"""What a path through the program hands on: its results by position, and the states that it changed by resource."""

Condition = Callable[[Sequence[Value]], Instruction]
Body = Callable[[Sequence[Value]], Sequence[Value]]

_MOST_UNROLLED_STEPS = 256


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
        rows = [row for values in slots.values() for row in zip(*map(arrays_of, values), strict=True)]
        differing = list(dict.fromkeys(row for row in rows if len(set(row)) > 1 or not self._is_older(born, row[0])))
        region = Branch(born, selector, list(zip(*differing, strict=True)))
        results = {row: self._result(region, index) for index, row in enumerate(differing)}
        arrays = iter([results.get(row, row[0]) for row in rows])
        return self._commit({key: with_arrays(values[0], arrays) for key, values in slots.items()})

    def choose(self, condition: Instruction, on_true: Value, on_false: Value) -> Value:
        """One of two values, both of which are computed."""
        first, second = self._aligned([on_true, on_false], self.clock)
        pairs = zip(arrays_of(first), arrays_of(second), strict=True)
        return with_arrays(first, (a if a is b else self.select(condition, a, b) for a, b in pairs))

    def alike(self, *values: Value) -> list[Value]:
        """The same values in one form: lists with the same room, and zeros for None."""
        form = self._form(values, self.clock)
        return [in_form(self, each, form) for each in values]

    def loop(self, condition: Condition, body: Body, values: Sequence[Value]) -> list[Value]:
        """Put `values` through `body` for as long as `condition` holds of them. Both may be traced several times."""
        values, (enters, *effects) = list(values), self.aside(lambda: [condition(values)])
        known = self.value_of(enters)
        if not effects and known is not None and not known:
            return values
        try:
            if not effects and (last := self._rolled(condition, body, values)) is not None:
                return last
        except UnsupportedError:
            # Shapes that depend on the step are fixed in each copy of the body.
            for _ in range(_MOST_UNROLLED_STEPS):
                if (known := self.value_of(condition(values))) is None:
                    break
                if not known:
                    return values
                values = list(body(values))
            raise

        # HLO's conditions cannot change anything, so this one runs before the loop and at the end of each step.
        def step(state: Sequence[Value]) -> list[Value]:
            new = body(state[1:])
            return [condition(new), *new]

        return self.loop(lambda state: state[0], step, [condition(values), *values])[1:]

    def aside(self, path: Callable[[], Sequence[Value]]) -> list[Value]:
        """The results of a path, followed by the states that it would change. They stay as they are."""
        return list(self._explore(path, self._tick()).values())

    def _rolled(self, condition: Condition, body: Body, values: Sequence[Value]) -> list[Value] | None:
        """Suppose that a step changes nothing, and give a placeholder to what it does change, until that is true.

        Gives None if the condition turns out to have an effect.
        """
        born = self._tick()
        outside: Slots = dict(enumerate(values))
        starts: dict[Instruction, Instruction] = {}  # of each placeholder

        def settle(inside: Slots) -> tuple[Slots, Slots]:
            """The values as any step finds them, and as it leaves them."""
            while True:
                after = self._explore(functools.partial(body, _results(inside)), born, inside)
                if len(_results(after)) != len(values):
                    raise VerifyError(f"the loop takes {len(values)} values, but its body gives {len(_results(after))}")
                widened: Slots = {}
                for key in inside | after:
                    versions = [self._at(slots, key) for slots in (outside, inside, after)]
                    widened[key], after[key] = self._widen(versions, born, starts)
                if widened == inside:
                    return inside, after
                inside = widened

        def close(inside: Slots, after: Slots) -> Loop | None:
            test, *effects = self._explore(lambda: [condition(_results(inside))], born, inside).items()
            if any(state is not inside.get(key) for key, state in effects):
                return None
            pairs = [pair for key in inside for pair in zip(*map(arrays_of, (inside[key], after[key])), strict=True)]
            updates = {placeholder: update for placeholder, update in pairs if placeholder in starts}
            return Loop(born, list(updates), [starts[each] for each in updates], list(updates.values()), test[1])

        inside, after = settle(outside)
        region = close(inside, after)
        growing = {key: more for key in inside if (more := _growth(inside[key], after[key]))}
        if region and growing:
            steps = self._most_steps(region) or self._max_steps
            for key, more in growing.items():
                roomy = inside[key].with_room(self, inside[key].capacity + more * (steps - 1))
                inside[key] = self._widen([self._at(outside, key), roomy, roomy], born, starts)[0]
            inside, after = settle(inside)
            region = close(inside, after)
        if region is None:
            return None
        results = {each: self._result(region, index) for index, each in enumerate(region.placeholders)}
        last = {key: with_arrays(value, (results.get(x, x) for x in arrays_of(value))) for key, value in inside.items()}
        return self._commit(last | {key: replace(last[key], most=last[key].capacity) for key in growing})

    def _widen(self, versions: list[Value], born: int, starts: dict[Instruction, Instruction]) -> tuple[Value, Value]:
        """From a value before a loop, as a step finds it and as the step leaves it: the last two, in one form."""
        form = self._form(versions, born)
        before, found, left = (in_form(self, each, form) for each in versions)
        arrays = []
        for start, old, new in zip(*map(arrays_of, (before, found, left)), strict=True):
            if not (start is old is new):
                old = old if old in starts else self.parameter(start.shape)
                starts[old] = start
            arrays.append(old)
        found = with_arrays(found, iter(arrays))
        if isinstance(versions[0], Items):  # Each trace of the body counts from the same number.
            found = replace(found, most=versions[0].most)
        return found, left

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
        return slots.get(key) if isinstance(key, int) or key in slots else self._present(key)

    def _commit(self, slots: Slots) -> list[Value]:
        self._states.update((key, state) for key, state in slots.items() if isinstance(key, Resource))
        return _results(slots)

    def _tick(self) -> int:
        """A time that is no other event's."""
        return self.times[self.parameter(Shape(ElementType.PRED))]

    def _is_older(self, born: int, instruction: Instruction) -> bool:
        return self.times[instruction] < born or is_constant(instruction)

    def _form(self, values: Sequence[Value], born: int) -> Value:
        return functools.reduce(lambda a, b: common_form(self, a, b, functools.partial(self._is_older, born)), values)

    def _aligned(self, values: Sequence[Value], born: int) -> list[Value]:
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
