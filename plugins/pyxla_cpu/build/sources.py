"""A program's functions as files for the C compiler, each handed over as soon as it is full.

A function's flags depend on that function alone, since they can decide which multiplies and adds are fused.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from pyxla_cpu.build.toolchain import Compiler, Source
from pyxla_cpu.codegen.files import HIDDEN, Function, file_text, partition
from pyxla_cpu.codegen.library import runtime_text, standalone
from pyxla_cpu.targets import Target

# As `Function.size`. The first file goes early, to a core that is idle. The others go in pairs. Those grow with the
# program, so that there are few of them, and stop growing, since nothing overlaps with the last.
_FIRST_FILE, _FIRST_PAIR, _LARGEST_PAIR = 600, 2500, 8000
_A_FILE = 100  # what a compiler does for any file
_PRINTING = 0.3  # how long a function takes to write, beside compiling it
_ONLY_BUILTINS = "#define PYXLA_ONLY_BUILTINS\n"
_ROUTINE_PARAMETERS = "const pyxla_call *call"


def routine_source(name: str, needs: Mapping[str, str], compiler: Compiler, target: Target) -> Source:
    entry = Function(f"{name}_shared", _ROUTINE_PARAMETERS, [f"return {name}(call);"], needs, is_foreign=True)
    text = _ONLY_BUILTINS + file_text([entry], target)
    return Source(text, [*compiler.routine_flags, *target.flags], is_routine=True)


def shared_source(text: str, compiler: Compiler, target: Target) -> Source:
    """For the definition of a `ROUTINE`."""
    text = f"#define ROUTINE {HIDDEN}\n{runtime_text('prelude.h')}\n{text}\n"
    return Source(text, [*compiler.routine_flags, *target.flags], is_routine=True)


class _Waiting:
    def __init__(self) -> None:
        self.functions: list[Function] = []
        self.size = 0


class Sources:
    """`foreign_flags` are for the C of plugins."""

    def __init__(self, compiler: Compiler, foreign_flags: Sequence[str], give: Callable[[Source], None]) -> None:
        self._compiler, self._foreign_flags, self._give = compiler, foreign_flags, give
        self._kernels, self._loops = _Waiting(), _Waiting()
        self._foreign: list[Function] = []
        self._routines: set[str] = set()
        self._size = self._files = 0
        self._ends = [0.0, 0.0]  # when two compilers will be done with what they have been given

    def add(self, function: Function, target: Target) -> None:
        if function.routine:
            function = self._call_routine(function, target)
        if function.is_foreign:
            self._foreign.append(function)
            return
        function = function._replace(needs={name: self._need(name, x, target) for name, x in function.needs.items()})
        # The entry only calls, so it needs no file of its own.
        waiting = self._loops if function.is_loop or (function.is_public and not self._kernels.size) else self._kernels
        waiting.functions.append(function)
        waiting.size += (size := function.size)
        self._size += size
        enough = min(max(self._size // 3, _FIRST_PAIR), _LARGEST_PAIR) if self._files else _FIRST_FILE
        if not function.is_public and waiting.size >= (2 * _A_FILE if function.is_loop else enough):
            self._flush(waiting, target, files=2 if self._files else 1)

    def finish(self, target: Target) -> None:
        if self._foreign:
            flags = [*self._compiler.general_flags, *self._foreign_flags, *target.flags]
            self._give(Source(file_text(self._foreign, target), flags, is_foreign=True))
        for waiting in self._loops, self._kernels:
            self._flush(waiting, target, files=2)

    def _flush(self, waiting: _Waiting, target: Target, files: int) -> None:
        """Two files are of such sizes that both compilers will be done at the same time."""
        ends = self._ends = sorted(max(each, _PRINTING * self._size) for each in self._ends)
        groups = partition(waiting.functions, ends[:files])
        sizes = [sum(each.size for each in group) for group in groups]
        if len(groups) > 1 and min(sizes) < _A_FILE:
            groups, sizes = [waiting.functions], [waiting.size]
        for number, group in enumerate(groups):
            ends[number] += _A_FILE + sizes[number]
            self._files += 1
            flags = self._compiler.flags(
                target,
                is_loop=any(each.is_loop for each in group),
                has_dot_products=any(name.startswith("add_products") for each in group for name in each.needs),
            )
            self._give(Source(file_text(group, target), flags))
        waiting.functions, waiting.size = [], 0

    def _need(self, name: str, text: str, target: Target) -> str:
        """Of a `ROUTINE`, a program's files have only the declaration."""
        _, found, rest = text.partition("ROUTINE ")
        if not found:
            return text
        if text not in self._routines:
            self._routines.add(text)
            self._give(shared_source(standalone(name) or text, self._compiler, target))
        return f"{HIDDEN} {rest[: rest.index(' {')]};"

    def _call_routine(self, function: Function, target: Target) -> Function:
        """The function without its routine, which takes its sizes at run time, and so is one file for all programs."""
        name = function.routine
        if name not in self._routines:
            self._routines.add(name)
            self._give(routine_source(name, function.needs, self._compiler, target))
        needs = {"pyxla_call": _ONLY_BUILTINS + runtime_text("custom_call.h")}
        needs[name] = f"{HIDDEN} int {name}_shared({_ROUTINE_PARAMETERS});\n#define {name} {name}_shared"
        return function._replace(needs=needs, is_foreign=False)
