"""What the reader leaves to jaxlib: spelling bytecode as text, and carrying the arguments' sizes to every type."""

from __future__ import annotations

import importlib.util
import json
import operator
import subprocess
import sys
from collections.abc import Mapping, Sequence

from pyxla.errors import ArgumentError, ParseError, UnsupportedError
from pyxla.formats.stablehlo import respell
from pyxla.ir import Shape

Sizes = Mapping[str, Sequence[int]]
"""The dimensions of arguments, by name."""

_SECONDS = 300
_LARGEST_SIZE = 2**31 - 1  # an export computes with its sizes as 32-bit integers
_ERRORS = {
    respell.WRONG_SIZES: ArgumentError,
    respell.MISSING_SIZES: UnsupportedError,
    respell.STAYS_DYNAMIC: UnsupportedError,
}


def has_jaxlib() -> bool:
    return importlib.util.find_spec("jaxlib") is not None


def static_text(mlir: bytes, file: str, inputs: Sizes | None) -> str:
    """The text of a module in bytecode or text, with static shapes throughout."""
    place = f"{file}: " if file else ""
    if not has_jaxlib():
        raise UnsupportedError(
            f"{place}reading StableHLO bytecode, or giving sizes to symbolic shapes, needs jaxlib: "
            "install pyxla with its `jax` extra"
        )
    # MLIR's reader trusts its input, and may abort on a damaged file, so it gets a process of its own.
    command = [sys.executable, "-P", respell.__file__, json.dumps(_checked(inputs))]
    try:
        done = subprocess.run(command, input=mlir, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise ParseError(f"{place}jaxlib did not finish reading this StableHLO in {_SECONDS} s") from None
    reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if done.returncode in _ERRORS:
        raise _ERRORS[done.returncode](place + reason)
    if done.returncode:
        raise ParseError(f"{place}this StableHLO is damaged, or newer than the installed jaxlib: {reason[:200]}")
    return done.stdout.decode(errors="replace")


def _checked(inputs: Sizes | None) -> dict[str, list[int]]:
    if not isinstance(inputs, Mapping | None):
        raise ArgumentError(f"inputs must map names to dimensions, as in {{'x': (3, 600)}}, not {inputs!r}")
    checked = {}
    for name, given in (inputs or {}).items():
        try:
            sizes = list(map(operator.index, given.dimensions if isinstance(given, Shape) else given))
        except TypeError:
            sizes = [-1]
        if not all(0 <= size <= _LARGEST_SIZE for size in sizes):
            raise ArgumentError(f"inputs[{name!r}] must be a sequence of sizes from 0 to 2^31 - 1, not {given!r}")
        checked[str(name)] = sizes
    return checked
