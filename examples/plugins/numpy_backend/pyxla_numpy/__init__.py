"""A backend that translates a program into Python source, which needs only NumPy.

`compile` runs that source, and `export` writes it to NAME.py, for a machine with neither pyxla nor a C compiler.
It reuses pyxla's optimizer through `lower`, so each fusion becomes one Python function.
"""

from pathlib import Path
from typing import Any

from pyxla import ArgumentError, Module
from pyxla.plugin import Backend, Program, hookimpl
from pyxla.provisional import Machine, Plan, lower
from pyxla_numpy.translation import translate

MACHINE = Machine("numpy", vector_bytes=0)


class NumpyProgram:
    """Any callable over flat leaves will do as a program. `plan` and `stages` are optional."""

    def __init__(self, module: Module) -> None:
        self._plan = lower(module, MACHINE)
        self._source = translate(self._plan.module)
        namespace: dict[str, Any] = {}
        exec(compile(self._source, "<pyxla_numpy>", "exec"), namespace)
        self._run = namespace["run"]

    def __call__(self, *leaves: Any) -> Any:
        return self._run(*leaves)

    def plan(self) -> Plan:
        return self._plan

    def stages(self) -> dict[str, str]:
        return {"program.py": self._source}


def compile_module(module: Module, *, threads: int | None = None) -> Program:
    return NumpyProgram(module)


def export_module(module: Module, directory: Path, *, name: str) -> None:
    if not name.isidentifier():
        raise ArgumentError(f"{name!r} cannot be the name of a Python module")
    source = translate(lower(module, MACHINE).module)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{name}.py").write_text(source, encoding="utf-8")


@hookimpl
def pyxla_backends() -> list[Backend]:
    return [Backend("numpy", compile_module, export_module)]
