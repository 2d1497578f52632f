"""Handing a module to a backend, to run it or to write it out."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pyxla import registry
from pyxla.donation import donate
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
    module: Module,
    directory: str | os.PathLike[str],
    *,
    name: str = "model",
    donate_argnums: int | Iterable[int] = (),
    backend: str = "cpu",
    **backend_options: Any,
) -> None:
    """Write a module out as a folder of sources that builds without pyxla."""
    require_module(module, "export")
    chosen = registry.backend(backend)
    if chosen.export is None:
        raise UnsupportedError(f"the {backend} backend cannot export")
    _check_options(backend, chosen.export, backend_options)
    chosen.export(_prepared(donate(module, donate_argnums), chosen), Path(directory), name=name, **backend_options)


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
