"""Export: the C that the backend would compile, as a folder that builds without pyxla.

interface.py   what the caller sees: the C names and types of the arrays, and the layout of the arena
refusals.py    what has no form in C
header.py      NAME.h, which is also the manual
entry.py       the entry points, which set up a frame for the program, and the optional thread pool
weights.py     the constants, as read-only data
building.py    the Makefile, CMakeLists.txt and example
folder.py      writes all that or nothing, and spares what is not ours
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pyxla.ir import Module
from pyxla.provisional import lower
from pyxla_cpu.codegen.files import deal, file_text
from pyxla_cpu.codegen.program import Program, generate
from pyxla_cpu.export.building import Recipe, example_text
from pyxla_cpu.export.entry import entry_text, threads_text
from pyxla_cpu.export.folder import Content, Folder
from pyxla_cpu.export.header import header_text
from pyxla_cpu.export.interface import Context, Interface, private_prefix, require_name
from pyxla_cpu.export.refusals import require_exportable
from pyxla_cpu.export.text import source_file
from pyxla_cpu.export.weights import weight_files
from pyxla_cpu.targets import Target, find_target

__all__ = ["Context", "export_module"]

_LINES_IN_A_FILE = 4000  # so that `make -j` has something to share, and the compiler's memory stays small


def export_module(
    module: Module,
    directory: Path,
    *,
    name: str,
    threads: int | None = None,
    target: str = "portable",
    context: Context | None = None,
) -> None:
    """Write the folder. A backend that builds on this one names in `context` what its custom calls are handed."""
    require_name(name)
    chosen, folder = find_target(target), Folder(directory)
    plan = lower(module, chosen)
    program = generate(plan, chosen, threads or 1, prefix=private_prefix(name))
    require_exportable(program)
    interface = Interface.of(module, program, name, context)

    files: dict[str, Content] = {
        f"{name}.h": header_text(interface, program, chosen),
        f"{name}.c": entry_text(interface, program),
        **_code_files(name, program, chosen),
        **weight_files(name, [*program.constants, *(each.initial for each in module.variables)]),
    }
    if program.threads > 1:
        files[f"{name}_threads.c"] = threads_text(name)
    recipe = Recipe.of(interface, list(files), chosen, is_threaded=program.threads > 1)
    folder.write(recipe, files | {recipe.example: example_text(interface)})


def _code_files(name: str, program: Program, target: Target) -> dict[str, str]:
    functions = [replace(each, is_public=False) for each in program.functions]
    lines = sum(len(each.lines) for each in functions)
    groups, files = deal(functions, 1 + lines // _LINES_IN_A_FILE, 1), {}
    if groups[0][0].is_foreign:
        subject = f"The custom calls and library routines of {name}."
        files[f"{name}_calls.c"] = source_file(subject, file_text(groups.pop(0), target))
    for number, group in enumerate(groups, 1):
        subject = f"Kernels and control flow of {name}."
        files[f"{name}_kernels{number if len(groups) > 1 else ''}.c"] = source_file(subject, file_text(group, target))
    return files
