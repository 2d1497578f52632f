"""Which donated arguments become results, and why the others do not."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass

from pyxla.ir import Module, Shape
from pyxla.ir.op import Ints, braces
from pyxla.memory.dataflow import Position
from pyxla.memory.sharing import part


@dataclass(frozen=True, slots=True)
class Donation:
    """An array of a parameter that the caller gives up, and the path of the result that takes its storage, if any."""

    argument: Position
    result: Ints | None
    reason: str


def pair_donations(module: Module) -> list[Donation]:
    """The module's aliases, array by array. One that names no result gets the first free one of its shape."""
    results = dict(module.entry.root.shape.leaves())
    wishes = _wishes(module)
    paired: dict[Position, Ints] = {}
    free = dict(results)
    for argument, path in wishes.items():
        if path is not None and path in free and free[path].byte_size == argument.shape.byte_size:
            paired[argument] = path
            del free[path]
    free_by_shape: defaultdict[Shape, deque[Ints]] = defaultdict(deque)
    for path, shape in free.items():
        free_by_shape[shape.without_layout()].append(path)
    for argument, path in wishes.items():
        alike = free_by_shape[argument.shape.without_layout()]
        if path is None and alike and free[alike[0]].byte_size == argument.shape.byte_size:
            paired[argument] = alike.popleft()

    names = dict(zip(results, module.result_names, strict=False))
    shapes = dict.fromkeys(shape.without_layout() for shape in results.values())
    donations = []
    for argument, wish in wishes.items():
        if (path := paired.get(argument)) is not None:
            unnamed = f"the result {braces(path)}" if path else "the result"
            reason = f"its storage becomes {names.get(path) or unnamed}"
        elif wish is not None:
            reason = f"the result {braces(wish)} that it names is missing, taken, or of another size"
        else:
            reason = _why_no_result(argument.shape.without_layout(), shapes)
        donations.append(Donation(argument, path, reason))
    return donations


def _wishes(module: Module) -> dict[Position, Ints | None]:
    """For each donated array, the result that its alias names, if it names one."""
    parameters = module.entry.parameters
    wishes: dict[Position, Ints | None] = {}
    for alias in sorted(module.aliases, key=lambda alias: (alias.parameter, alias.path, alias.output is None)):
        if 0 <= alias.parameter < len(parameters) and (shape := part(parameters[alias.parameter].shape, alias.path)):
            for path, _ in shape.leaves():
                argument = Position(parameters[alias.parameter], alias.path + path)
                wishes.setdefault(argument, None if alias.output is None else alias.output + path)
    for back in range(len(module.variables), 0, -1):  # A variable is always updated in place.
        wishes[Position(parameters[-back])] = (len(module.entry.root.shape.elements) - back,)
    return wishes


def _why_no_result(shape: Shape, results: dict[Shape, None]) -> str:
    if shape in results:
        return f"every result of the shape {shape} is taken by another donation, or has another layout"
    near = next((each for each in results if each.dimensions == shape.dimensions), None)
    return f"no result has the shape {shape}" + (f"; the nearest is {near}" if near else "")
