"""Named axes across processes: `axis_name`, with the meaning that it has in `jax.pmap`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyxla import registry
from pyxla.errors import ArgumentError
from pyxla.ir import Extra, Module
from pyxla.ir.limits import MAX_DEVICES

Axes = dict[str, int]
"""The size of each axis. The processes are laid out along them in row-major order."""


def find_axes(axis_name: str | Mapping[str, int] | None, backend: str, options: Mapping[str, Any]) -> Axes:
    """A name alone is one axis across all the processes that the backend has."""
    if axis_name is None:
        return {}
    if isinstance(axis_name, str):
        count = registry.backend(backend).processes
        return {axis_name: count(**options) if count else 1}
    axes = dict(axis_name) if isinstance(axis_name, Mapping) else {}
    is_valid = all(isinstance(name, str) and isinstance(size, int) and size > 0 for name, size in axes.items())
    if not (axes and is_valid and math.prod(axes.values()) <= MAX_DEVICES):
        raise ArgumentError(f"axis_name must be a name, or a dict from names to positive sizes, not {axis_name!r}")
    return axes


def declare(module: Module, axes: Axes) -> Module:
    """The module, saying how many processes it is for."""
    if not axes:
        return module
    return replace(module, extras=(*module.extras, Extra("num_partitions", str(math.prod(axes.values())))))


def require_processes(axes: Axes, backend: str) -> None:
    """A backend that has several processes checks their number itself."""
    if math.prod(axes.values()) > 1 and not registry.backend(backend).processes:
        raise ArgumentError(f"the axes {axes} need several processes, and the {backend} backend has one")
