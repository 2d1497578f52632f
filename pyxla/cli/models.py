"""Turns the MODEL of a command line, with its flags, into a module."""

from __future__ import annotations

import importlib.util
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

import pyxla
from pyxla.cli import arrays
from pyxla.donation import donate
from pyxla.errors import ArgumentError, Error, UnsupportedError
from pyxla.frontend import JitFunction
from pyxla.ir import Module, Shape
from pyxla.progress import progress

_READER_FLAGS = ("format", "outputs", "targets", "signature", "variables", "max_iterations")


def is_function(model: str) -> bool:
    """Whether MODEL names something in a Python file. Only then is any code of the user's run."""
    return model.rpartition(":")[0].endswith(".py") and not Path(model).exists()


def load(options: Namespace, given: Sequence[arrays.Input] = ()) -> Module:
    """The module that the options name. A function with no --shapes is traced on the `given` arrays."""
    reader_options = {flag: value for flag in _READER_FLAGS if (value := getattr(options, flag)) is not None}
    donated = getattr(options, "donate", None)
    if is_function(options.model):
        if reader_options:
            flag = next(iter(reader_options)).replace("_", "-")
            raise ArgumentError(f"--{flag} is for model files, not for a JAX function")
        return _lower(options.model, options.shapes, given, donated)
    if options.model.endswith(".py"):
        raise ArgumentError(f"name a function in the file, as in {options.model}:step")
    if options.shapes:
        reader_options["inputs"] = dict(map(_named_dimensions, options.shapes))
    if options.variables:
        reader_options["variables"] = arrays.read_archive(options.variables)
    with progress(f"reading {options.model}"):
        module = _read(options.model, reader_options, given)
    return donate(module, donated) if donated else module


def _read(model: str, options: dict[str, Any], given: Sequence[arrays.Input]) -> Module:
    """A reader that asks for `inputs=`, because the file leaves dimensions open, gets those of the named arrays."""
    try:
        return pyxla.load(model, **options)
    except (ArgumentError, UnsupportedError) as error:
        dimensions = {each.name: each.array.shape for each in given if each.name is not None}
        if not dimensions or "inputs" in options or "inputs=" not in str(error):
            raise
    return pyxla.load(model, **options, inputs=dimensions)


def _named_dimensions(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, spelling = text.rpartition("=")
    if name and "[" in spelling:
        return name, Shape.parse(spelling).dimensions
    sizes = spelling.split(",") if spelling else []
    if not name or not all(size.strip().isdecimal() for size in sizes):
        raise ArgumentError(f"for a model file, --shapes takes NAME=1,4 or NAME=f32[1,4], not {text!r}")
    return name, tuple(map(int, sizes))


def _lower(model: str, shapes: Sequence[str], given: Sequence[arrays.Input], donated: Sequence[int] | None) -> Module:
    from pyxla.frontend import jax_bridge

    file, _, name = model.rpartition(":")
    path = Path(file).resolve()
    if not path.is_file():
        raise ArgumentError(f"there is no file {file}")
    declared = [Shape.parse(shape) for shape in shapes]
    if any(leaf.element_type.real_type.bits == 64 for shape in declared for _, leaf in shape.leaves()):
        jax_bridge.enable_64_bits()

    def abstract(shape: Shape) -> Any:
        if shape.is_tuple:
            return tuple(map(abstract, shape.elements))
        return jax_bridge.ShapeDtypeStruct(shape.dimensions, shape.element_type.dtype)

    positional: list[np.ndarray] = list(map(abstract, declared)) or [x.array for x in given if x.name is None]
    keywords = {} if declared else {x.name: x.array for x in given if x.name is not None}
    try:
        with progress(f"tracing {model}"):
            found = _import(path).get(name)
            if isinstance(found, Module):
                return donate(found, donated) if donated else found
            if not callable(found):
                raise ArgumentError(f"{file} has no function named {name!r}")
            is_ready = isinstance(found, JitFunction) and not donated
            function = cast(JitFunction, found) if is_ready else pyxla.jit(found, donate_argnums=donated)
            return function.lower(*positional, **keywords)
    except Error:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{file}:{lines[-1]}" if lines else model
        is_bad_call = isinstance(error, TypeError) and not lines
        hint = "; give each argument's shape: --shapes 'f32[8,128]'" if is_bad_call else ""
        raise ArgumentError(f"{place}: {type(error).__name__}: {error}{hint}") from error


def _import(path: Path) -> dict[str, Any]:
    """The file's globals. It can import its neighbours, as it could when run as a script."""
    name = path.stem if path.stem not in sys.modules else f"_pyxla_model_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    spec.loader.exec_module(module)
    return vars(module)
