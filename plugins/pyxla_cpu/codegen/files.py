"""C functions, and the files that they are partitioned into."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyxla_cpu.codegen.library import runtime_text
from pyxla_cpu.targets import Target

KERNEL_PARAMETERS = "const pyxla_frame *frame, void *const *arrays, ptrdiff_t begin, ptrdiff_t end, char *scratch"
PROGRAM_PARAMETERS = "const pyxla_frame *frame"

HIDDEN = '__attribute__((visibility("hidden")))'


class Function(NamedTuple):
    """A `pyxla_kernel` or a `pyxla_program`. `needs` has the definitions that must come before it, in order."""

    name: str
    parameters: str
    lines: Sequence[str]
    needs: Mapping[str, str] = {}
    calls: Sequence[Function] = ()
    comment: str = ""
    is_foreign: bool = False  # its needs are a plugin's C, which is kept apart from ours
    routine: str = ""  # the name of the function that its needs define, if that is a routine of pyxla's own
    is_public: bool = False
    is_loop: bool = False  # it is many small kernels, among which the C compiler has something to find

    @property
    def declaration(self) -> str:
        return f"{'' if self.is_public else HIDDEN + ' '}int {self.name}({self.parameters})"

    @property
    def text(self) -> str:
        body = ["    " + line for line in self.lines]
        return "\n".join([*filter(None, [self.comment]), self.declaration + " {", *body, "}"])


def file_text(functions: Sequence[Function], target: Target) -> str:
    """One file, of functions that are all foreign or all not."""
    if functions[0].is_foreign:
        start = [runtime_text("custom_call.h"), f"#define PYXLA_VECTOR_BYTES {target.vector_bytes}\n"]
    else:
        start = [runtime_text("prelude.h")]
    needs = {name: text for function in functions for name, text in function.needs.items()}
    declarations = {each.name: each.declaration + ";" for function in functions for each in function.calls}
    parts = [*start, runtime_text("frame.h"), "\n".join(needs.values()), "\n".join(declarations.values())]
    return "\n\n".join([*(part.strip() for part in parts if part), *(each.text for each in functions)]) + "\n"


def partition(functions: Sequence[Function], files: int, smallest: int) -> list[list[Function]]:
    """The functions in about `files` groups of similar size; in fewer, if a group would have under `smallest` lines.

    The foreign ones, if there are any, are one more group, which comes first.
    """
    own = [each for each in functions if not each.is_foreign]
    count = max(min(files, sum(map(_size, own)) // smallest, len(own)), 1)
    groups: list[list[Function]] = [[] for _ in range(count)]
    sizes = [0] * count
    for function in sorted(own, key=_size, reverse=True):
        emptiest = sizes.index(min(sizes))
        groups[emptiest].append(function)
        sizes[emptiest] += _size(function)
    order = {function.name: number for number, function in enumerate(functions)}
    foreign = [each for each in functions if each.is_foreign]
    return [sorted(group, key=lambda each: order[each.name]) for group in (foreign, *groups) if group]


def _size(function: Function) -> int:
    return len(function.lines) + 10  # even an empty one takes the compiler a while
