"""The `cpu` backend: a module becomes C, which is compiled and loaded, or written out as a folder.

targets/      the machines, as data
schedule/     loop order, vectors, tiles and tasks for each loop nest
codegen/      from there to the text of C functions
build/        the toolchain and the compile cache
runtime/      what compiled code includes and links, and how Python calls it
backend.py    all those in order, to something callable
prebuilt.py   or, for a tiny program, to steps that need no compiler
export/       or to a folder that builds without pyxla
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from pyxla import Module
from pyxla.plugin import Backend, Program, hookimpl
from pyxla.provisional import Machine, forks


def _compile(
    module: Module,
    *,
    threads: int | None = None,
    target: str = "native",
    assume_finite: bool = False,
    flush_subnormals: bool = True,
) -> Program:
    with forks.postponed():
        from pyxla_cpu.backend import compile_module

        return compile_module(module, threads, target, assume_finite, flush_subnormals)


def _export(
    module: Module | Mapping[str, Module],
    directory: Path,
    *,
    name: str,
    threads: int | None = None,
    target: str = "portable",
    weights: str = "embedded",
    assume_finite: bool = False,
) -> None:
    from pyxla_cpu.export import export_module

    export_module(
        module, directory, name=name, threads=threads, target=target, weights=weights, assume_finite=assume_finite
    )


def _machine() -> Machine:
    from pyxla_cpu.targets import native_target

    return native_target()


@hookimpl
def pyxla_backends() -> list[Backend]:
    return [Backend("cpu", _compile, _export, machine=_machine, exports_entry_points=True)]
