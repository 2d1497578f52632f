"""A whole program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyxla.ir.instruction import Computation, Extra, callees_first
from pyxla.ir.literal import Literal
from pyxla.ir.op import Ints


@dataclass(frozen=True, slots=True)
class Alias:
    """The array at `path` in a parameter is donated: the result at `output` takes over its storage.

    With no `output`, it is given up without a result to pair it with (XLA's buffer donor).
    """

    parameter: int
    path: Ints = ()
    output: Ints | None = None
    must: bool = False


@dataclass(frozen=True, slots=True)
class Variable:
    """State that lasts from call to call, with its first value.

    The variables of a module are the last parameters of its entry, and their new values are the last elements of
    its root tuple, in the same order. Callers pass and see neither.
    """

    name: str
    initial: Literal


@dataclass(frozen=True, eq=False, repr=False)
class Module:
    """A program: an entry computation, all that it calls, and how a caller meets it."""

    name: str
    entry: Computation
    aliases: tuple[Alias, ...] = ()
    is_scheduled: bool = False  # the order of the instructions is the order to run them in
    argument_names: tuple[str, ...] = ()  # one a parameter, such as pytree paths; or none at all
    result_names: tuple[str, ...] = ()  # one a leaf of the result; or none at all
    variables: tuple[Variable, ...] = ()
    callbacks: tuple[Callable[..., Any], ...] = ()  # the Python functions that its host callbacks name by index
    file: str = ""  # where it was read from
    extras: tuple[Extra, ...] = ()
    unused: tuple[Computation, ...] = ()  # in its file, though nothing calls them

    @cached_property
    def computations(self) -> tuple[Computation, ...]:
        """Those that the entry reaches, callees first and so the entry last."""
        return tuple(callees_first([self.entry]))

    def to_text(self) -> str:
        """The module as HLO text."""
        from pyxla.formats import to_text  # a convenience that reaches up one layer

        return to_text(self)

    def to_proto(self) -> bytes:
        """The module as a serialized `HloModuleProto`."""
        from pyxla.formats import to_proto

        return to_proto(self)

    def __repr__(self) -> str:
        parameters = ", ".join(str(each.shape) for each in self.entry.parameters)
        return f"<pyxla.Module {self.name}: ({parameters}) -> {self.entry.root.shape}>"
