"""A backend that translates a program into Python source, which needs only NumPy.

`compile` runs that source, and `export` writes it to NAME.py, for a machine with neither pyxla nor a C compiler.
"""

from pathlib import Path
from typing import Any

from pyxla import ArgumentError, Module
from pyxla.plugin import Backend, Program, hookimpl
from pyxla_numpy.translation import translate


class NumpyProgram:
    """Any callable over flat leaves will do as a program. `stages` is optional: it serves `pyxla run --stages`."""

    def __init__(self, module: Module) -> None:
        self._source = translate(module)
        namespace: dict[str, Any] = {}
        exec(compile(self._source, "<pyxla_numpy>", "exec"), namespace)
        self._run = namespace["run"]

    def __call__(self, *leaves: Any) -> Any:
        return self._run(*leaves)

    def stages(self) -> dict[str, str]:
        return {"program.py": self._source}


def compile_module(module: Module, *, threads: int | None = None) -> Program:
    return NumpyProgram(module)


def export_module(module: Module, directory: Path, *, name: str) -> None:
    if not name.isidentifier():
        raise ArgumentError(f"{name!r} cannot be the name of a Python module")
    source = translate(module)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{name}.py").write_text(source, encoding="utf-8")


@hookimpl
def pyxla_backends() -> list[Backend]:
    return [Backend("numpy", compile_module, export_module, core_only=True)]
