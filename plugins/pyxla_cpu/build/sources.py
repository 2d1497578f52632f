"""A program's functions as files for the C compiler, each handed over as soon as it is full.

A function's flags depend on that function alone, since they can decide which multiplies and adds are fused.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from pyxla_cpu.build.toolchain import Compiler, Source
from pyxla_cpu.codegen.files import HIDDEN, Function, file_text, partition
from pyxla_cpu.codegen.library import runtime_text
from pyxla_cpu.targets import Target

# In lines. Starting the compiler costs about as much as 150 do. Files grow with the program, so that there are few of
# them, and stop growing, since nothing overlaps with the last.
_SMALLEST_FILE, _LARGEST_FILE = 300, 2500
_ONLY_BUILTINS = "#define PYXLA_ONLY_BUILTINS\n"


class Sources:
    """`foreign_flags` are for the C of plugins."""

    def __init__(self, compiler: Compiler, foreign_flags: Sequence[str], give: Callable[[Source], None]) -> None:
        self._compiler, self._foreign_flags, self._give = compiler, foreign_flags, give
        self._kernels: list[Function] = []
        self._loops: list[Function] = []
        self._foreign: list[Function] = []
        self._routines: set[str] = set()
        self._lines = 0

    def add(self, function: Function, target: Target) -> None:
        if function.routine:
            function = self._call_routine(function, target)
        if function.is_foreign:
            self._foreign.append(function)
            return
        # The entry only calls, so it needs no file of its own.
        waiting = self._loops if function.is_loop or (function.is_public and not self._kernels) else self._kernels
        waiting.append(function)
        self._lines += len(function.lines)
        enough = min(max(self._lines // 4, _SMALLEST_FILE), _LARGEST_FILE)
        if not function.is_public and sum(len(each.lines) for each in waiting) >= enough:
            self._flush(waiting, target)

    def finish(self, target: Target) -> None:
        if self._foreign:
            flags = [*self._compiler.general_flags, *self._foreign_flags, *target.flags]
            self._give(Source(file_text(self._foreign, target), flags))
        for waiting in self._loops, self._kernels:
            self._flush(waiting, target, files=2)

    def _flush(self, waiting: list[Function], target: Target, files: int = 1) -> None:
        for group in partition(waiting, files, _SMALLEST_FILE):
            flags = self._compiler.kernel_flags
            if any(each.is_loop for each in group):
                flags = self._compiler.general_flags + self._compiler.loop_flags
            if any(name.startswith("add_products") for each in group for name in each.needs):
                flags += self._compiler.dot_product_flags
            self._give(Source(file_text(group, target), [*flags, *target.flags]))
        waiting.clear()

    def _call_routine(self, function: Function, target: Target) -> Function:
        """The function without its routine, which takes its sizes at run time, and so is one file for all programs."""
        name, parameters = function.routine, "const pyxla_call *call"
        if name not in self._routines:
            self._routines.add(name)
            entry = Function(f"{name}_shared", parameters, [f"return {name}(call);"], function.needs, is_foreign=True)
            text, flags = _ONLY_BUILTINS + file_text([entry], target), [*self._compiler.kernel_flags, *target.flags]
            key = hashlib.sha256(
                repr((self._compiler.identity(), self._compiler.compile_command(flags), text)).encode()
            )
            self._give(Source(text, flags, key.hexdigest()))
        needs = {"pyxla_call": _ONLY_BUILTINS + runtime_text("custom_call.h")}
        needs[name] = f"{HIDDEN} int {name}_shared({parameters});\n#define {name} {name}_shared"
        return replace(function, needs=needs, is_foreign=False)
