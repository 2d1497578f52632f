"""Export: the C that the backend would compile, as a folder that builds without pyxla.

programs.py       compiles the entry points side by side; pinning.py keeps their weights as they were given
refusals.py       what has no form in C
interface.py      what the caller sees: the arrays, with the C names of names.py, the statuses, and the arena
header.py         NAME.h, which is also the manual
entry.py          the entry points, which set up a frame for a program, and the optional thread pool
weights.py        the constants as read-only data, or weights_file.py as a file; constants.py serves both
javascript.py     the module that loads a WebAssembly build, and its TypeScript declarations
building.py       the Makefile and CMakeLists.txt; example.py has the program that they build
folder.py         writes all that or nothing, and spares what is not ours
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from pyxla import ArgumentError, Module
from pyxla.provisional import Pass
from pyxla_cpu.export.building import Recipe
from pyxla_cpu.export.entry import entry_text, threads_text
from pyxla_cpu.export.example import example_text
from pyxla_cpu.export.folder import Content, Folder
from pyxla_cpu.export.header import header_text
from pyxla_cpu.export.interface import Context, Interface
from pyxla_cpu.export.javascript import javascript_files
from pyxla_cpu.export.names import require_names
from pyxla_cpu.export.pinning import pin_small_weights
from pyxla_cpu.export.programs import Settings, code_files, compile_entries
from pyxla_cpu.export.weights import embedded_files
from pyxla_cpu.export.weights_file import WeightsFile
from pyxla_cpu.targets import find_target
from pyxla_cpu.targets.embedded import WASM

__all__ = ["Context", "export_module"]


def export_module(
    module: Module | Mapping[str, Module],
    directory: Path,
    *,
    name: str,
    threads: int | None = None,
    target: str = "portable",
    weights: str = "embedded",
    assume_finite: bool = False,
    context: Context | None = None,
    passes: Mapping[str, Pass] = {},
) -> None:
    """Write the folder for a module, or for several by the names of their entry points.

    A backend that builds on this one names in `context` what its custom calls are handed, and may add `passes`.
    """
    require_names(name, module if isinstance(module, Mapping) else ())
    if weights not in ("embedded", "file"):
        raise ArgumentError(f"weights must be 'embedded' or 'file', not {weights!r}")
    settings = Settings(name, find_target(target), threads or 1, assume_finite, passes)
    if settings.target is WASM and (settings.threads > 1 or context):
        raise ArgumentError("code for the target 'wasm' runs in one thread of one process")
    folder = Folder(directory)

    modules = module if isinstance(module, Mapping) else {"": module}
    if weights == "file":
        modules = {entry: pin_small_weights(each) for entry, each in modules.items()}
    programs = compile_entries(modules, settings)
    interface = Interface.of(name, modules, programs, context, has_weights_file=weights == "file")
    stored = WeightsFile(interface) if interface.has_weights_file else None

    files: dict[str, Content] = {
        f"{name}.h": header_text(interface, settings.target, stored),
        f"{name}.c": entry_text(interface, stored),
        **code_files(programs.values(), settings),
        **({f"{name}.weights": stored.chunks} if stored else embedded_files(name, interface.constants)),
    }
    if interface.threads > 1:
        files[f"{name}_threads.c"] = threads_text(name)
    if settings.target is WASM:
        files |= javascript_files(interface)
    recipe = Recipe.of(interface, list(files), settings.target)
    folder.write(recipe, files | {recipe.example: example_text(interface)})
