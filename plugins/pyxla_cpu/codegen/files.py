"""C functions, and the files that they are partitioned into."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyxla_cpu.codegen.library import runtime_text
from pyxla_cpu.targets import Target

KERNEL_PARAMETERS = "const pyxla_frame *frame, void *const *arrays, ptrdiff_t begin, ptrdiff_t end, char *scratch"
PROGRAM_PARAMETERS = "const pyxla_frame *frame"

HIDDEN = '__attribute__((visibility("hidden")))'
_A_LOT = 20  # lines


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
    def size(self) -> int:
        """The C compiler's work, in plain lines. A function, a loop and an inlined math function are each a lot."""
        text, heavy = "".join(self.lines), [name for name, need in self.needs.items() if "static inline" in need]
        return len(self.lines) + _A_LOT * (1 + sum(text.count(each + "(") for each in ("for ", *heavy)))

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


def partition(functions: Sequence[Function], loads: Sequence[float]) -> list[list[Function]]:
    """The functions in a group for each of `loads`, so that loads and groups together come out even; none is empty.

    The foreign ones, if there are any, are one more group, which comes first.
    """
    totals, places = list(loads), {}
    for size, name in sorted(((each.size, each.name) for each in functions if not each.is_foreign), reverse=True):
        places[name] = totals.index(min(totals))
        totals[places[name]] += size
    groups = ([each for each in functions if places.get(each.name, -1) == place] for place in range(-1, len(loads)))
    return [group for group in groups if group]
