"""Handing a module to a backend, to run it or to write it out."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pyxla import registry
from pyxla.donation import argument_numbers, donate
from pyxla.errors import ArgumentError, UnsupportedError
from pyxla.executable import Executable
from pyxla.expand import expand
from pyxla.ir import Module
from pyxla.planning import require_module
from pyxla.plugin import Backend


def compile(
    module: Module, *, donate_argnums: int | Iterable[int] = (), backend: str = "cpu", **backend_options: Any
) -> Executable:
    """Compile a module. A call may overwrite the arguments in `donate_argnums`, and never any other."""
    require_module(module, "compile")
    chosen = registry.backend(backend)
    _check_options(backend, chosen.compile, backend_options)
    module = donate(module, donate_argnums)
    return Executable(module, chosen.compile(_prepared(module, chosen), **backend_options), backend)


def export(
    module: Module | Mapping[str, Module],
    directory: str | os.PathLike[str],
    *,
    name: str = "model",
    donate_argnums: int | Iterable[int] | Mapping[str, int | Iterable[int]] = (),
    backend: str = "cpu",
    **backend_options: Any,
) -> None:
    """Write a module out as a folder of sources that builds without pyxla.

    Several modules, by name, become entry points that share their weights. `donate_argnums` then goes by name too.
    """
    chosen = registry.backend(backend)
    if chosen.export is None:
        raise UnsupportedError(f"the {backend} backend cannot export")
    _check_options(backend, chosen.export, backend_options)
    prepared: Module | dict[str, Module]
    if not isinstance(module, Mapping):
        require_module(module, "export")
        if isinstance(donate_argnums, Mapping):
            raise ArgumentError("donate_argnums goes by name only for several modules; give this one's numbers")
        prepared = _prepared(donate(module, donate_argnums), chosen)
    elif chosen.exports_entry_points:
        prepared = {entry: _prepared(each, chosen) for entry, each in _entry_points(module, donate_argnums).items()}
    else:
        raise UnsupportedError(f"the {backend} backend exports one module at a time")
    chosen.export(prepared, Path(directory), name=name, **backend_options)


def _entry_points(modules: Mapping[str, Module], donate_argnums: Any) -> dict[str, Module]:
    """Each module with its donations."""
    if not modules:
        raise ArgumentError("there is nothing to export: give at least one entry point")
    if not isinstance(donate_argnums, Mapping):
        if numbers := argument_numbers("donate_argnums", donate_argnums):
            example = {next(iter(modules)): numbers}
            raise ArgumentError(f"with several entry points, donate_argnums goes by their names, as in {example}")
        donate_argnums = {}
    if unknown := [entry for entry in donate_argnums if entry not in modules]:
        raise ArgumentError(f"donate_argnums names {unknown[0]!r}, but the entry points are {list(modules)}")
    for each in modules.values():
        require_module(each, "export")
    return {entry: donate(each, donate_argnums.get(entry, ())) for entry, each in modules.items()}


def _prepared(module: Module, backend: Backend) -> Module:
    return expand(module) if backend.core_only else module


def _check_options(backend: str, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
    threads = options.get("threads")
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise ArgumentError(f"threads must be a positive integer or None, not {threads!r}")
    if not options:
        return
    parameters = list(inspect.signature(function).parameters.values())
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return
    known = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY or each.default is not each.empty]
    for option in options:
        if option not in known:
            raise ArgumentError(f"the {backend} backend has no option {option!r}; it has: {', '.join(known) or 'none'}")
