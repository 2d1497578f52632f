"""Turning the switch on and off."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from pyxla import UnsupportedError
from pyxla_jax.options import Options

try:
    import jax
except ImportError as error:
    raise UnsupportedError(f"pyxla.enable needs JAX: install pyxla with its `jax` extra ({error})") from error

_COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"

_is_chosen = False  # by a call, which then overrides the environment
_is_on = False


def enable(strict: bool, backend_options: Mapping[str, Any]) -> None:
    global _is_chosen
    _turn_on(Options.of(strict, backend_options))
    _is_chosen = True
    jax.clear_caches()


def disable() -> None:
    global _is_chosen, _is_on
    if _is_on:
        from pyxla_jax import private

        private.uninstall()
    _is_chosen, _is_on = True, False
    jax.clear_caches()


def follow_environment(setting: str) -> None:
    """Act on the value of PYXLA_JAX. Nothing has been compiled yet."""
    if _is_chosen:
        return
    if setting not in ("1", "strict"):
        warnings.warn(
            f"PYXLA_JAX must be 0, 1 or strict, not {setting!r}; JAX runs on XLA", RuntimeWarning, stacklevel=2
        )
        return
    try:
        _turn_on(Options.of(setting == "strict", {}))
    except UnsupportedError as error:
        _refuse_every_compile(str(error))


def _turn_on(options: Options) -> None:
    global _is_on
    try:
        from pyxla_jax import private
    except (ImportError, AttributeError, TypeError) as error:
        message = f"pyxla cannot run under jax {jax.__version__}, whose private parts it does not know ({error})"
        if options.strict:
            raise UnsupportedError(message) from error
        warnings.warn(f"{message}; JAX runs on XLA", RuntimeWarning, stacklevel=4)
        return
    from pyxla_jax.compiler import Compiler, find_program

    private.install(Compiler(options), find_program)
    _is_on = True


def _refuse_every_compile(message: str) -> None:
    """JAX only logs what a plugin raises as it starts, and under strict the script must not go on with XLA."""

    def listener(event: str, duration_secs: float, **details: Any) -> None:
        if event == _COMPILE_EVENT and not _is_chosen:
            raise UnsupportedError(message)

    jax.monitoring.register_event_duration_secs_listener(listener)
