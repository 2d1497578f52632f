"""An exported model as its caller sees it: entry points, arrays, statuses, and the layout of its arena."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pyxla import ArgumentError, ElementType, Literal, Module, Shape
from pyxla.plugin import ops
from pyxla.provisional import Signature, Variable
from pyxla_cpu.codegen.code import harmless
from pyxla_cpu.codegen.program import CProgram
from pyxla_cpu.export.names import Names, joined
from pyxla_cpu.rounding import round_up

ALIGNMENT = 64
_WIDEST_POINTER = 8


@dataclass(frozen=True)
class Context:
    """A value that the entry points take after the arena, and that a call's `call->context` is made from.

    `enter` is C that defines `static int pyxla_enter(TYPE value, void **context)`, which runs before anything is
    written. It gives 0, or else -3, -4 and so on, whose names and meanings are `statuses`.
    """

    type: str  # in C
    name: str
    description: str  # a sentence or two for the header
    include: str  # the header that declares the type, as in "<mpi.h>"
    enter: str
    statuses: tuple[tuple[str, str], ...]
    example_value: str
    example_start: str = ""  # statements for the start of the example's `main`
    example_end: str = ""
    compiler: str = "cc"  # for the Makefile, unless CC is set
    cmake_package: str = ""
    cmake_target: str = ""


@dataclass(frozen=True)
class Leaf:
    """An array that crosses the interface. `label` is what the user calls it, and `name` what C does."""

    name: str
    label: str
    shape: Shape

    @property
    def c_type(self) -> str:
        """A complex number is two values of this type; a float that C lacks is its bits."""
        dtype = self.shape.element_type.real_type
        if not dtype.is_array or dtype is ElementType.PRED:
            return "bool"
        if dtype in (ElementType.F32, ElementType.F64):
            return "float" if dtype is ElementType.F32 else "double"
        return f"{'' if dtype.is_signed and dtype.bits >= 8 else 'u'}int{8 * dtype.byte_width}_t"

    @property
    def size(self) -> int:
        """In values of the C type."""
        return self.bytes // max(self.shape.element_type.real_type.byte_width, 1)

    @property
    def bytes(self) -> int:
        return self.shape.size * self.shape.element_type.byte_width


@dataclass(frozen=True)
class State:
    """A variable's place in the arena, and that of the copy which undoes a failed call, if it needs one."""

    leaf: Leaf
    offset: int
    backup: int | None
    initial: Literal


class Refusal(NamedTuple):
    """A status below 0."""

    status: int
    word: str
    meaning: str


@dataclass(frozen=True)
class Entry:
    """One entry point. A model's only one has no name."""

    name: str
    origin: str  # the module's own name
    program: CProgram
    arguments: list[Leaf]
    results: list[Leaf]
    donations: dict[int, int]  # from result to argument
    states: list[State]
    first_constant: int  # where its constants start among those of the model

    @property
    def leaves(self) -> list[Leaf]:
        return self.arguments + self.results

    @property
    def failures(self) -> dict[int, str]:
        """The statuses above 0."""
        program = self.program
        meanings = dict(enumerate(program.failures))
        meanings |= {
            n: f"{program.calls[n].place}: reached a host callback, which needs Python" for n in program.host_calls
        }
        return {number + 1: harmless(meaning) for number, meaning in meanings.items()}


@dataclass(frozen=True)
class Interface:
    """The arena holds the addresses of bound weights, the variables with their backups, and then whatever the running
    entry point needs: its temporary arrays, and each thread's scratch."""

    name: str
    context: Context | None
    has_weights_file: bool
    entries: list[Entry]
    states: list[State]
    constants: list[Literal]  # those of each entry point, and then the variables' first values
    temp_offset: int

    @staticmethod
    def of(
        name: str,
        modules: Mapping[str, Module],
        programs: Mapping[str, CProgram],
        context: Context | None,
        has_weights_file: bool,
    ) -> Interface:
        reserved = [joined(name, entry, "call") for entry in modules]
        names = Names([*reserved, *([context.name] if context else []), *(["weights_file"] * has_weights_file)])

        def leaves(labelled: Iterator[tuple[str, Shape]], kind: str, entry: str = "") -> list[Leaf]:
            return [Leaf(names.take(label, kind, entry), label, shape.without_layout()) for label, shape in labelled]

        arrays = {
            entry: (leaves(_arguments(module), "arg", entry), leaves(_results(module), "result", entry))
            for entry, module in modules.items()
        }
        variables = _shared_variables(modules)
        constants = [literal for program in programs.values() for literal in program.constants]
        constants += [each.initial for each in variables]
        # Only a custom call can fail.
        at_risk = {name for program in programs.values() if program.calls for name in _changing(program.plan.module)}
        states, top = {}, round_up(_WIDEST_POINTER * (1 + len(constants)), ALIGNMENT) if has_weights_file else 0
        for variable in variables:
            (leaf,) = leaves(iter([(variable.name, variable.initial.shape)]), "variable")
            size, needs_backup = round_up(leaf.bytes, ALIGNMENT), variable.name in at_risk
            states[variable.name] = State(leaf, top, top + size if needs_backup else None, variable.initial)
            top += 2 * size if needs_backup else size

        entries, first_constant = [], 0
        for entry, module in modules.items():
            program, (arguments, results) = programs[entry], arrays[entry]
            donations = {result: x for result, x in sorted(program.plan.donations.items()) if result < len(results)}
            own = [states[each.name] for each in module.variables]
            entries.append(Entry(entry, module.name, program, arguments, results, donations, own, first_constant))
            first_constant += len(program.constants)
        return Interface(name, context, has_weights_file, entries, list(states.values()), constants, top)

    def symbol(self, *words: str) -> str:
        return joined(self.name, *words)

    def macro(self, *words: str) -> str:
        return self.symbol(*words).upper()

    def scratch_offset(self, entry: Entry) -> int:
        return self.temp_offset + round_up(entry.program.plan.temp_bytes, ALIGNMENT)

    @property
    def arena_bytes(self) -> int:
        """Never zero, since callers declare an array of this size."""
        ends = [self.scratch_offset(each) + each.program.scratch_bytes * each.program.threads for each in self.entries]
        return round_up(max(*ends, 1), ALIGNMENT)

    @property
    def threads(self) -> int:
        return max(each.program.threads for each in self.entries)

    @property
    def refusals(self) -> list[Refusal]:
        statuses = [
            ("bad_arena", f"The arena is null, or not at a multiple of {ALIGNMENT}."),
            ("overlap", "A result is an argument that it is not paired with. Not every overlap is caught."),
            *(self.context.statuses if self.context else ()),
        ]
        if self.has_weights_file:
            statuses += [
                ("unbound", "No weights have been bound to the arena."),
                ("bad_weights", "The weights are null, misaligned, cut short, or not a weights file of this format."),
                ("other_weights", "The weights are those of another model."),
            ]
        return [Refusal(-number, word, meaning) for number, (word, meaning) in enumerate(statuses, 1)]

    @property
    def flat_parameters(self) -> list[str]:
        return [*self._leading_parameters, "const void *const *args", "void *const *results"]

    def typed_parameters(self, entry: Entry) -> list[str]:
        arguments = [f"const {each.c_type} *{each.name}" for each in entry.arguments]
        return [*self._leading_parameters, *arguments, *(f"{each.c_type} *{each.name}" for each in entry.results)]

    @property
    def _leading_parameters(self) -> list[str]:
        return ["void *arena", *([f"{self.context.type} {self.context.name}"] if self.context else [])]


def _shared_variables(modules: Mapping[str, Module]) -> list[Variable]:
    """Variables of one name are one variable, whichever entry points have them."""
    found: dict[str, Variable] = {}
    for entry, module in modules.items():
        for variable in module.variables:
            new, known = variable.initial, found.setdefault(variable.name, variable).initial
            if new is not known and not (new.same_shape(known) and new.view().tobytes() == known.view().tobytes()):
                raise ArgumentError(
                    f"the entry point {entry!r} gives the variable {variable.name!r} another shape or first value "
                    "than an earlier one does"
                )
    return list(found.values())


def _arguments(module: Module) -> Iterator[tuple[str, Shape]]:
    signature = Signature(module)
    for name, shape in zip(signature.names, signature.shapes, strict=True):
        for path, leaf in shape.leaves():
            yield name + _subscripts(path), leaf


def _results(module: Module) -> Iterator[tuple[str, Shape]]:
    leaves = module.entry.root.shape.leaves()
    for number, (path, leaf) in enumerate(leaves[: len(leaves) - len(module.variables)]):
        name = module.result_names[number] if number < len(module.result_names) else ""
        yield name or "result" + _subscripts(path), leaf


def _subscripts(path: tuple[int, ...]) -> str:
    return "".join(f"[{index}]" for index in path)


def _changing(module: Module) -> list[str]:
    """The variables to which a call may give another value."""
    root, names = module.entry.root, [each.name for each in module.variables]
    if not names or not isinstance(root.op, ops.Tuple):
        return names
    values = zip(names, root.operands[-len(names) :], module.entry.parameters[-len(names) :], strict=True)
    return [name for name, new, old in values if new is not old]
