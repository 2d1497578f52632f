"""`pyxla.enable` and `pyxla.disable`. The work is the `pyxla_jax` plugin's, since it needs the cpu backend."""

from __future__ import annotations

from typing import Any


def enable(*, strict: bool = False, **backend_options: Any) -> None:
    """From now on, what JAX compiles for a CPU runs on pyxla. JAX forgets the programs that it has compiled.

    What pyxla cannot run goes to XLA with a warning or, if `strict`, raises a `pyxla.Error`.
    """
    from pyxla_jax import switch

    switch.enable(strict, backend_options)


def disable() -> None:
    """Leave JAX's programs to XLA again. JAX forgets the programs that it has compiled."""
    from pyxla_jax import switch

    switch.disable()
