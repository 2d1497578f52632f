"""Compiles a model's entry points side by side, so that equal kernels and equal weights are stored once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pyxla import Module
from pyxla.provisional import Pass, lower
from pyxla_cpu.codegen.files import file_text, partition
from pyxla_cpu.codegen.program import CProgram, generate
from pyxla_cpu.export.constants import distinct
from pyxla_cpu.export.names import private_prefix
from pyxla_cpu.export.pinning import SharedWeights
from pyxla_cpu.export.refusals import require_exportable
from pyxla_cpu.export.text import source_file
from pyxla_cpu.targets import Target

_LINES_IN_A_FILE = 4000  # so that `make -j` has something to share, and the compiler's memory stays small
_TOLERATED_GROWTH = 1.02  # folding small constants is worth a few copies


@dataclass(frozen=True)
class Settings:
    name: str
    target: Target
    threads: int
    assume_finite: bool
    passes: Mapping[str, Pass]


def compile_entries(modules: Mapping[str, Module], settings: Settings) -> dict[str, CProgram]:
    """Entry points may each want a weight in another form. If that would store it twice, all read it as it is."""
    programs = _compile(modules, settings)
    if len(modules) == 1:
        return programs
    shared, stored = SharedWeights(modules.values()), _constant_bytes(programs)
    if stored <= _TOLERATED_GROWTH * shared.bytes:
        return programs
    pinned = _compile({entry: shared.pin(module) for entry, module in modules.items()}, settings)
    return pinned if _TOLERATED_GROWTH * _constant_bytes(pinned) < stored else programs


def _compile(modules: Mapping[str, Module], settings: Settings) -> dict[str, CProgram]:
    programs, latest, prefix = {}, None, private_prefix(settings.name)
    for entry, module in modules.items():
        plan = lower(module, settings.target, assume_finite=settings.assume_finite, passes=settings.passes)
        own = private_prefix(entry) if entry else ""
        latest = generate(plan, settings.target, settings.threads, prefix=prefix, entry=own, beside=latest)
        require_exportable(latest)
        programs[entry] = latest
    return programs


def _constant_bytes(programs: Mapping[str, CProgram]) -> int:
    stored = distinct(literal for program in programs.values() for literal in program.constants)
    return sum(each.shape.byte_size for each in set(stored.values()))


def code_files(programs: Iterable[CProgram], settings: Settings) -> dict[str, str]:
    name, target = settings.name, settings.target
    functions = {each.name: each._replace(is_public=False) for program in programs for each in program.functions}
    lines = sum(len(each.lines) for each in functions.values())
    groups, files = partition(list(functions.values()), [0] * (1 + lines // _LINES_IN_A_FILE)), {}
    if groups[0][0].is_foreign:
        subject = f"The custom calls and library routines of {name}."
        files[f"{name}_calls.c"] = source_file(subject, file_text(groups.pop(0), target))
    for number, group in enumerate(groups, 1):
        subject = f"Kernels and control flow of {name}."
        files[f"{name}_kernels{number if len(groups) > 1 else ''}.c"] = source_file(subject, file_text(group, target))
    return files
