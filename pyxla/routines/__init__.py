"""The built-in plugin for algorithms that are loops rather than array expressions: factorizations, sorts, FFTs.

A *routine* is a custom call with two forms, one in NumPy and one in plain C (see `routine`). The targets that other
compilers emit, such as JAX's calls of LAPACK, only expand into routines. Nothing is imported before it is needed.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

from pyxla.ir import Builder, Instruction, Rule
from pyxla.plugin import CustomCall, hookimpl

# For each module, its routines. The routine `LU` has the target `pyxla_lu`.
_ROUTINES = {
    "elimination": "lu cholesky triangular_solve tridiagonal_solve",
    "householder": "qr pivoted_qr orthogonal_factor apply_reflectors tridiagonalize hessenberg",
    "spectral": "eigh svd schur eigenvectors",
    "ordering": "argsort smallest top_k",
    "scan": "scan",
    "fourier": "fft rfft irfft",
}

# LAPACK's names for real matrices, which are the functions of `lapack`, and for complex ones where they differ.
_LAPACK = (
    "getrf potrf trsm gtsv geqrf geqp3 orgqr/ungqr ormqr/unmqr sytrd/hetrd gehrd syevd/heevd gesdd gesvd gees geev"
)
_LAPACK_BEFORE_FFI = ("getrf", "potrf", "trsm", "geqrf", "orgqr", "syevd", "gesdd")

_OTHER_TARGETS = {
    "lapack.getrf": "cublas_getrf_batched cusolver_getrf cusolver_getrf_ffi",
    "lapack.geqrf": "Qr cublas_geqrf_batched cusolver_geqrf cusolver_geqrf_ffi",
    "lapack.orgqr": "ProductOfElementaryHouseholderReflectors cusolver_orgqr cusolver_orgqr_ffi",
    "lapack.xla_eigh": "Eigh",
    "lapack.perturbed_gtsv": "tridiagonal_solve_perturbed_ffi",
    "sparse.csr_times_dense": "cpu_csr_sparse_dense_ffi",
    "ordering.top_k": "TopK",
    "ordering.approximate_top_k": "ApproxTopK",
}


@hookimpl
def pyxla_custom_calls() -> Iterator[CustomCall]:
    for module, names in _ROUTINES.items():
        for name in names.split():
            yield _routine(f"pyxla_{name}", f"{module}.{name.upper()}")
    yield _routine("pyxla_draw", "draws")
    for spellings in _LAPACK.split():
        real, _, complex_ = spellings.partition("/")
        for name in f"s{real}", f"d{real}", f"c{complex_ or real}", f"z{complex_ or real}":
            yield _expansion(f"lapack_{name}_ffi", f"lapack.{real}")
            if real in _LAPACK_BEFORE_FFI:
                yield _expansion(f"{'blas' if real == 'trsm' else 'lapack'}_{name}", f"lapack.{real}")
    for function, targets in _OTHER_TARGETS.items():
        for target in targets.split():
            yield _expansion(target, function)


def _routine(target: str, path: str) -> CustomCall:
    return CustomCall(target, evaluate=_lazy(f"{path}.evaluate"), c_source=_lazy(f"{path}.c_source"))


def _expansion(target: str, path: str) -> CustomCall:
    rule: Rule = _lazy(path)

    def expand(build: Builder, call: Instruction) -> Instruction | None:
        from pyxla.routines.routine import errors_at

        with errors_at(f"{call.place}, a call of {target}"):
            return rule(build, call)

    return CustomCall(target, expand=expand)


def _lazy(path: str) -> Callable[..., Any]:
    """The function at a path such as "elimination.LU.evaluate", whose module is imported when it is first called."""
    module, _, attribute = path.partition(".")
    return lambda *arguments: attrgetter(attribute)(importlib.import_module(f"{__name__}.{module}"))(*arguments)
