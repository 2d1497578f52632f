"""What a traced value or a resource's state can be, and how those of two paths are brought to one form.

A value is an instruction, an `Items`, None, or anything else that is fixed while tracing, such as a handle. None is an
array that nothing has given a shape yet; where paths meet, it becomes zeros of the other path's shape.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pyxla.errors import UnsupportedError
from pyxla.ir import Builder, Instruction

Value = Any


@dataclass(frozen=True)
class Items:
    """A list of values with one shape, such as a stack, in an array with room for `capacity` of them.

    `stored` is such a value with one more dimension, before its own, on each array; None stands for zeros. While
    every item is the same instruction, `only` holds that and nothing is stored. So a shape that a loop pushes at each
    step is still a constant when it is popped, and a weight is not copied at each step.

    A list that has no stated bound has `most`, which its length cannot have exceeded so far. Whatever raises that must
    make room. A loop sees how much one step raises it, and makes room for all its steps beforehand.
    """

    length: Instruction
    capacity: int
    stored: Value = None
    only: Instruction | None = None
    most: int | None = None

    def spelled_out(self, build: Builder) -> Items:
        """The same list without `only`."""
        if self.only is None:
            return self
        outer, own = (*self.length.shape.dimensions, self.capacity), self.only.shape.dimensions
        stored = build.broadcast(self.only, (*outer, *own), range(len(outer), len(outer) + len(own)))
        return replace(self, stored=stored, only=None)

    def with_room(self, build: Builder, capacity: int) -> Items:
        """The same list with room for at least so many."""
        if capacity <= self.capacity:
            return self
        axis = self.length.shape.rank  # after one dimension for each list that this one is stored in

        def padded(array: Instruction) -> Instruction:
            padding = [(0, 0)] * array.shape.rank
            padding[axis] = (0, capacity - self.capacity)
            return build.pad(array, 0, padding)

        return replace(self, capacity=capacity, stored=map_arrays(padded, self.stored))


def arrays_of(value: Value) -> list[Instruction]:
    """The instructions in a value that can differ from one path to another."""
    if isinstance(value, Items):
        return [value.length, *arrays_of(value.stored)]
    return [value] if isinstance(value, Instruction) else []


def map_arrays(change: Callable[[Instruction], Instruction], value: Value) -> Value:
    """The value with each of its arrays changed, in the order of `arrays_of`."""
    if isinstance(value, Items):
        return replace(value, length=change(value.length), stored=map_arrays(change, value.stored))
    return change(value) if isinstance(value, Instruction) else value


def with_arrays(value: Value, arrays: Iterator[Instruction]) -> Value:
    """The value with the next of those arrays in place of its own."""
    return map_arrays(lambda _: next(arrays), value)


def common_form(build: Builder, a: Value, b: Value, is_shared: Callable[[Instruction], bool]) -> Value:
    """A value whose form both can take. Only an instruction that `is_shared` can stay the `only` item of a list."""
    if a is None or b is None:
        a = b = b if a is None else a
    if isinstance(a, Instruction) and isinstance(b, Instruction):
        if a.shape.compatible(b.shape):
            return a
        raise UnsupportedError(
            f"a value is {a.shape} on one path and {b.shape} on another, but its shape must be fixed"
        )
    if not (isinstance(a, Items) and isinstance(b, Items)):
        if a is b or (type(a) is type(b) and a == b):
            return a
        raise UnsupportedError(
            f"a value is {a!r} on one path and {b!r} on another, but only arrays and lists may differ"
        )
    capacity = max(a.capacity, b.capacity)
    a, b = a.with_room(build, capacity), b.with_room(build, capacity)
    most = max((each.most for each in (a, b) if each.most is not None), default=None)
    only = a.only or b.only
    if only and is_shared(only) and all(each.stored is None and each.only in (None, only) for each in (a, b)):
        return replace(a, only=only, most=most)
    a, b = a.spelled_out(build), b.spelled_out(build)
    return replace(a, stored=common_form(build, a.stored, b.stored, is_shared), most=most)


def in_form(build: Builder, value: Value, form: Value) -> Value:
    """The value in a form that `common_form` gave for it."""
    if value is None:
        return map_arrays(lambda array: build.full_like(array, 0), form)
    if not isinstance(value, Items):
        return value
    value = value.with_room(build, form.capacity)
    stored = None if form.only else in_form(build, value.spelled_out(build).stored, form.stored)
    return replace(form, length=value.length, stored=stored)
