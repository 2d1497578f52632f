"""What the user has asked of the switch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyxla import ArgumentError
from pyxla.provisional import system
from pyxla_cpu.backend import runnable_target
from pyxla_cpu.targets import Target

_KNOWN = ("threads", "target", "assume_finite")


@dataclass(frozen=True)
class Options:
    strict: bool
    target: Target
    threads: int  # of all devices together
    assume_finite: bool

    @staticmethod
    def of(strict: bool, given: Mapping[str, Any]) -> Options:
        if unknown := [name for name in given if name not in _KNOWN]:
            raise ArgumentError(f"pyxla.enable has no option {unknown[0]!r}; it has: strict, {', '.join(_KNOWN)}")
        threads = given.get("threads")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise ArgumentError(f"threads must be a positive integer or None, not {threads!r}")
        target = runnable_target(given.get("target", "native"))
        return Options(bool(strict), target, threads or system.available_cores(), bool(given.get("assume_finite")))
