"""The routines that most programs use, which a backend may compile ahead of any program."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from pyxla.ir import ElementType
from pyxla.routines.routine import INEXACT, REAL, SMALL
from pyxla.routines.templates import instantiate

_SOLVES = ("lu", "cholesky", "triangular_solve")

# Headers, their element types, and their flags.
_COMMON = (
    ((*_SOLVES, "qr", "orthogonal_factor", "apply_reflectors", "eigh", "svd"), REAL, [(), SMALL]),
    (_SOLVES, INEXACT[2:], [SMALL]),
    ((*(f"{each}_across" for each in _SOLVES), "tridiagonal_solve"), REAL, [()]),
    (("fft", "rfft", "irfft"), REAL, [(), ("HAS_ODD_FACTOR",)]),
    (("argsort", "top_k", "smallest", "smallest_across"), (ElementType.U32, ElementType.U64), [()]),
    (("scan",), (*REAL, ElementType.S32), [("WITH_ADD",)]),
)


def common_routines() -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each one's name in C, and its sources."""
    for group in _COMMON:
        for header, dtype, flags in product(*group):
            yield instantiate(header, dtype, flags)
