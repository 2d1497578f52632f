"""A compiled module, as Python calls it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pyxla import forks
from pyxla.arguments import Array, Signature
from pyxla.donation import donated_leaves, make_exclusive
from pyxla.errors import OutOfMemoryError, PluginError, UnsupportedError
from pyxla.ir import Module, Shape, ops
from pyxla.memory import MemoryAnalysis, MemoryReport, Plan
from pyxla.planning import plan
from pyxla.plugin import Program

TryCall = Callable[[tuple[Any, ...]], Sequence[Array] | None]
"""A backend's own way to check and run unchecked leaves. It gives None, with nothing done, if any needs more care.

Checking is most of a small call, and the `cpu` backend does it in C.
"""


class Executable:
    """What `pyxla.compile` gives: NumPy arrays in, and an array or a tuple shaped like the module's root out.

    Any number of threads may call it at once. Calls of one with variables take turns.
    """

    def __init__(self, module: Module, program: Program, backend: str) -> None:
        self._module, self._program, self._backend = module, program, backend
        self._signature = Signature(module)
        self._result = result_shape(module)
        self._result_count = len(self._result.leaves())
        self._is_flat = self._result.is_tuple and not any(each.is_tuple for each in self._result.elements)
        self._state = [variable.initial.view().copy() for variable in module.variables]
        self._state_lock = forks.new_lock()
        leaves = donated_leaves(module)
        self._donated = leaves[: len(leaves) - len(self._state)]
        self._at_risk = _variables_at_risk(module)
        self.call_flat: Program = self._call_with_care if self._donated or self._state else program
        is_plain = not self._state and all(each.is_array for each in self._signature.shapes)
        self.try_call: TryCall = getattr(program, "try_call", _decline) if is_plain else _decline

    def __call__(self, /, *arguments: Any, **by_name: Any) -> Any:
        try:
            if by_name or (results := self.try_call(arguments)) is None:
                results = self.call_flat(*self._signature.leaves(arguments, by_name))
        except MemoryError as error:
            raise OutOfMemoryError(f"{self._module.name} needs more memory than there is: {error}") from None
        if len(results) != self._result_count:
            raise PluginError(f"the {self._backend} backend gave {len(results)} arrays for the result {self._result}")
        return tuple(results) if self._is_flat else nest(self._result, iter(results))

    def _call_with_care(self, *leaves: Array) -> Sequence[Array]:
        arguments = make_exclusive(leaves, self._donated) if self._donated else leaves
        if not self._state:
            return self._program(*arguments)
        with self._state_lock:
            state = list(self._state)
            for number in self._at_risk:
                state[number] = state[number].copy()
            results = list(self._program(*arguments, *state))
            self._state = results[-len(state) :]
        return results[: -len(state)]

    @property
    def variables(self) -> dict[str, Array]:
        """A copy of each variable's present value, by name."""
        with self._state_lock:
            return {each.name: value.copy() for each, value in zip(self._module.variables, self._state, strict=True)}

    def memory_analysis(self) -> MemoryAnalysis:
        """The bytes that a call needs."""
        return self._plan().memory_analysis()

    def memory_report(self) -> MemoryReport:
        """Where the memory goes, in the program as compiled."""
        return self._plan().memory_report()

    def profile(self, /, *arguments: Any, **by_name: Any) -> Any:
        """Time each kernel on these arguments; `str` of the result is a table. Arguments and variables are spared."""
        leaves = list(self._signature.leaves(arguments, by_name))
        for position in self._donated:
            leaves[position] = leaves[position].copy()
        return self._member("profile")(*leaves, *self.variables.values())

    def stages(self) -> dict[str, str]:
        """The program at each stage of its compilation, as texts by file name."""
        return dict(self._member("stages")())

    def _plan(self) -> Plan:
        own = getattr(self._program, "plan", None)
        return own() if own else plan(self._module, optimize=True)

    def _member(self, name: str) -> Any:
        if not hasattr(self._program, name):
            raise UnsupportedError(f"the {self._backend} backend does not give {name}()")
        return getattr(self._program, name)

    def __repr__(self) -> str:
        return f"<pyxla.Executable {self._signature} -> {self._result}, on {self._backend}>"


def _decline(leaves: tuple[Any, ...]) -> None:
    return None


def _variables_at_risk(module: Module) -> list[int]:
    """Those that a call which fails may have changed. Only a custom call can stop a program once it has begun."""
    count, entry = len(module.variables), module.entry
    instructions = (each for computation in module.computations for each in computation.instructions)
    if not (count and any(isinstance(each.op, ops.CustomCall) for each in instructions)):
        return []
    if not isinstance(entry.root.op, ops.Tuple):
        return list(range(count))
    pairs = zip(entry.parameters[-count:], entry.root.operands[-count:], strict=True)
    return [number for number, (old, new) in enumerate(pairs) if new is not old]


def result_shape(module: Module) -> Shape:
    """What a caller gets back: the root, without the new values of the variables."""
    shape = module.entry.root.shape.without_layout()
    return Shape.tuple(shape.elements[: -len(module.variables)]) if module.variables else shape


def nest(shape: Shape, leaves: Iterator[Array]) -> Any:
    """The next leaves, in tuples as the shape has them."""
    return tuple([nest(element, leaves) for element in shape.elements]) if shape.is_tuple else next(leaves)


def leaves_of(result: Any) -> Iterator[Array]:
    """The inverse of `nest`."""
    if isinstance(result, tuple):
        for element in result:
            yield from leaves_of(element)
    else:
        yield result
