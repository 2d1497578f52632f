"""Running sums, products, maxima and minima of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.errors import VerifyError
from pyxla.ir import ElementType, Shape
from pyxla.routines.routine import Job, Routine

FUNCTIONS = ("add", "multiply", "maximum", "minimum")
"""The option `function` is an index into these."""

_DTYPES = tuple(ElementType[letter + bits] for letter in "FSU" for bits in ("32", "64"))


def _plan(dtype: ElementType, n: int, function: int, backwards: int) -> Job:
    if not 0 <= function < len(FUNCTIONS):
        raise VerifyError(f"scan knows {len(FUNCTIONS)} functions, and none with the number {function}")
    if dtype.is_signed and FUNCTIONS[function] in ("add", "multiply"):
        raise VerifyError("scan adds and multiplies integers only as unsigned ones, which wrap")
    return Job([Shape(dtype, (n,))], (n, backwards), 4 * n, flags=(f"WITH_{FUNCTIONS[function].upper()}",))


def _scan(x: np.ndarray, function: int, backwards: int) -> tuple[Any, ...]:
    """Each element combined with all before it in its row, or with all after it. Floats are summed in f64."""
    name, step = FUNCTIONS[function], -1 if backwards else 1
    wide = np.float64 if name == "add" and x.dtype.kind == "f" else x.dtype
    return (getattr(np, name).accumulate(x[..., ::step], axis=-1, dtype=wide)[..., ::step],)


SCAN = Routine("scan", "n", _plan, _scan, ("function", "backwards"), _DTYPES, takes_batch=True)
