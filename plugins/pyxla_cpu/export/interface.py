"""An exported model as its caller sees it: the names and C types of its arrays, and the layout of its arena."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pyxla.arguments import Signature
from pyxla.errors import ArgumentError
from pyxla.ir import ElementType, Module, Shape, ops
from pyxla_cpu.codegen.program import Program
from pyxla_cpu.rounding import round_up

ALIGNMENT = 64

# Keywords of C and C++, lower-case macros of common headers and compilers, and what the entry points use themselves.
_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do
    double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires restrict return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile
    wchar_t while xor xor_eq
    complex imaginary noreturn errno stdin stdout stderr math_errhandling linux unix i386 mips sparc sun near far small
    emit signals slots interface
    size_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t arena args results
"""
# NAME.h would hide a system header from a build that searches the folder, or NAME is a target of CMake's own.
_TAKEN_NAMES = """
    alloca assert complex ctype endian errno features fenv float inttypes limits locale math mpi pthread sched setjmp
    signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings time unistd wchar
    all clean help install
"""
_LONGEST_NAME = 100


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
        kind = self.shape.element_type.real_type
        if not kind.is_array or kind is ElementType.PRED:
            return "bool"
        if kind in (ElementType.F32, ElementType.F64):
            return "float" if kind is ElementType.F32 else "double"
        return f"{'' if kind.is_signed and kind.bits >= 8 else 'u'}int{8 * kind.byte_width}_t"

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


@dataclass(frozen=True)
class Interface:
    """The arena holds the variables, their backups, the program's temporary arrays, and each thread's scratch."""

    name: str
    origin: str  # the module's own name
    context: Context | None
    arguments: list[Leaf]
    results: list[Leaf]
    donations: dict[int, int]  # from result to argument
    states: list[State]
    temp_offset: int
    scratch_offset: int
    arena_bytes: int

    @staticmethod
    def of(module: Module, program: Program, name: str, context: Context | None) -> Interface:
        names = _Names({*_RESERVED.split(), f"{name}_call", *([context.name] if context else [])})
        arguments = [names.leaf(label, shape, "arg") for label, shape in _arguments(module)]
        results = [names.leaf(label, shape, "result") for label, shape in _results(module)]
        donations = {result: x for result, x in sorted(program.plan.donations.items()) if result < len(results)}

        states, top = [], 0
        for variable, changes in zip(module.variables, _changing(program.plan.module), strict=True):
            leaf = names.leaf(variable.name, variable.initial.shape, "variable")
            size = round_up(leaf.bytes, ALIGNMENT)
            needs_backup = changes and bool(program.calls)  # only a custom call can fail
            states.append(State(leaf, top, top + size if needs_backup else None))
            top += 2 * size if needs_backup else size
        scratch_offset = top + round_up(program.plan.temp_bytes, ALIGNMENT)
        # Never zero, since callers declare an array of this size.
        arena_bytes = max(round_up(scratch_offset + program.scratch_bytes * program.threads, ALIGNMENT), ALIGNMENT)
        return Interface(
            name, module.name, context, arguments, results, donations, states, top, scratch_offset, arena_bytes
        )

    def macro(self, *words: str) -> str:
        return "_".join([self.name, *words]).upper()

    @property
    def leading_parameters(self) -> list[str]:
        return ["void *arena", *([f"{self.context.type} {self.context.name}"] if self.context else [])]

    @property
    def flat_parameters(self) -> list[str]:
        return [*self.leading_parameters, "const void *const *args", "void *const *results"]

    @property
    def typed_parameters(self) -> list[str]:
        arguments = [f"const {each.c_type} *{each.name}" for each in self.arguments]
        return [*self.leading_parameters, *arguments, *(f"{each.c_type} *{each.name}" for each in self.results)]


def require_name(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name) and len(name) <= _LONGEST_NAME):
        raise ArgumentError(
            f"the name {name!r} cannot start C names: use a letter, then up to {_LONGEST_NAME - 1} letters, digits "
            "and single underscores between them"
        )
    if name.lower() in _TAKEN_NAMES.split() or name == "pyxla":
        raise ArgumentError(f"the name {name!r} belongs to a C header, a build target or pyxla itself; choose another")


def private_prefix(name: str) -> str:
    """What a model's inner names start with. No model's name has two underscores in a row, so they never clash."""
    return f"{name}__"


class _Names:
    """Gives out distinct identifiers. They are in lower case, which few macros are."""

    def __init__(self, reserved: set[str]) -> None:
        self._reserved = reserved
        self._counts: dict[str, int] = {}

    def leaf(self, label: str, shape: Shape, kind: str) -> Leaf:
        stem = "_".join(re.findall(r"[a-z0-9]+", label.lower()))[-_LONGEST_NAME:].lstrip("_")
        if not stem[:1].isalpha() or stem in self._reserved:
            stem = f"{kind}_{stem}".rstrip("_")
        name = stem
        while name in self._counts or name in self._reserved:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 1
        return Leaf(name, label, shape.without_layout())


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


def _changing(module: Module) -> list[bool]:
    """For each variable, whether a call may give it another value."""
    root, count = module.entry.root, len(module.variables)
    if not count or not isinstance(root.op, ops.Tuple):
        return [True] * count
    return [new is not old for new, old in zip(root.operands[-count:], module.entry.parameters[-count:], strict=True)]
