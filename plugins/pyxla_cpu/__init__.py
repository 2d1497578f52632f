"""The `cpu` backend: a module becomes C, which is compiled and loaded, or written out as a folder.

program.py    the control flow of a planned module, as C functions that call or inline kernels
kernels.py    a fusion as statements, by way of schedule/; calls.py does the same for a custom call
c/            the printer
backend.py    from there to something callable: toolchain, cache and executable
export/       or to a folder that builds without pyxla
"""

from __future__ import annotations

from pathlib import Path

from pyxla import Module
from pyxla.plugin import Backend, Program, hookimpl


def _compile(module: Module, *, threads: int | None = None, target: str = "native") -> Program:
    from pyxla_cpu.backend import compile_module

    return compile_module(module, threads, target)


def _export(
    module: Module, directory: Path, *, name: str, threads: int | None = None, target: str = "portable"
) -> None:
    from pyxla_cpu.export import export_module

    export_module(module, directory, name=name, threads=threads, target=target)


@hookimpl
def pyxla_backends() -> list[Backend]:
    return [Backend("cpu", _compile, _export)]
