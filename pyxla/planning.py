"""Planning a module's memory without compiling or running it."""

from __future__ import annotations

from pyxla import lower
from pyxla.errors import ArgumentError
from pyxla.ir import Module
from pyxla.memory import Plan, plan_memory


def plan(module: Module, *, optimize: bool = False) -> Plan:
    """The memory plan of the module as written or, with `optimize`, as `compile` would fuse and schedule it."""
    require_module(module, "plan")
    if optimize:
        module = lower.optimize(module, strict=False)
    return plan_memory(module, reschedule=optimize)


def require_module(module: object, function: str) -> None:
    """Raise an ArgumentError that says how to get a module, unless this is one."""
    if not isinstance(module, Module):
        raise ArgumentError(
            f"pyxla.{function} takes a pyxla.Module, not a {type(module).__name__}: get one from pyxla.load(path), "
            "pyxla.parse(text) or pyxla.jit(fn).lower(*arguments)"
        )
