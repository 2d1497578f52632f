"""Planning a module's memory without compiling or running it."""

from __future__ import annotations

from pyxla import registry
from pyxla.errors import ArgumentError, PluginError
from pyxla.ir import Module
from pyxla.lower import lower
from pyxla.machine import Machine
from pyxla.memory import Plan, plan_memory


def plan(module: Module, *, optimize: bool = False) -> Plan:
    """The memory plan of the module as written or, with `optimize`, as `compile` would fuse and schedule it."""
    require_module(module, "plan")
    return lower(module, _default_machine(), strict=False) if optimize else plan_memory(module, reschedule=False)


def _default_machine() -> Machine:
    """The one that `compile` would use; a portable one if that backend is not there."""
    try:
        describe = registry.backend("cpu").machine
    except PluginError:
        describe = None
    return describe() if describe else Machine()


def require_module(module: object, function: str) -> None:
    """Raise an ArgumentError that says how to get a module, unless this is one."""
    if not isinstance(module, Module):
        raise ArgumentError(
            f"pyxla.{function} takes a pyxla.Module, not a {type(module).__name__}: get one from pyxla.load(path), "
            "pyxla.parse(text) or pyxla.jit(fn).lower(*arguments)"
        )
