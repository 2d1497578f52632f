"""The built-in plugin for algorithms that are loops rather than array expressions: factorizations, sorts, FFTs.

A *routine* is a custom call with two forms, one in NumPy and one in plain C (see `routine`). The targets that other
compilers emit, such as JAX's calls of LAPACK, only expand into routines.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyxla.ir import Builder, Instruction, Rule
from pyxla.plugin import CustomCall, hookimpl
from pyxla.routines import draws, elimination, fourier, householder, lapack, ordering, scan, sparse, spectral
from pyxla.routines.routine import errors_at

_ROUTINES = (
    *(elimination.LU, elimination.CHOLESKY, elimination.TRIANGULAR_SOLVE, elimination.TRIDIAGONAL_SOLVE),
    *(householder.QR, householder.PIVOTED_QR, householder.ORTHOGONAL_FACTOR, householder.APPLY_REFLECTORS),
    *(householder.TRIDIAGONALIZE, householder.HESSENBERG),
    *(spectral.EIGH, spectral.SVD, spectral.SCHUR, spectral.EIGENVECTORS),
    *(ordering.ARGSORT, ordering.SMALLEST, ordering.TOP_K, scan.SCAN, fourier.FFT, fourier.RFFT, fourier.IRFFT),
    sparse.CSR_TIMES_DENSE,
)

# LAPACK's names for real matrices, and for complex ones where they differ.
_LAPACK = {
    "getrf": lapack.getrf,
    "potrf": lapack.potrf,
    "trsm": lapack.trsm,
    "gtsv": lapack.gtsv,
    "geqrf": lapack.geqrf,
    "geqp3": lapack.geqp3,
    "orgqr/ungqr": lapack.orgqr,
    "ormqr/unmqr": lapack.ormqr,
    "sytrd/hetrd": lapack.sytrd,
    "gehrd": lapack.gehrd,
    "syevd/heevd": lapack.syevd,
    "gesdd": lapack.gesdd,
    "gesvd": lapack.gesdd,
    "gees": lapack.gees,
    "geev": lapack.geev,
}
_LAPACK_BEFORE_FFI = ("getrf", "potrf", "trsm", "geqrf", "orgqr", "syevd", "gesdd")

_OTHER_TARGETS: dict[str, Rule] = {
    "cublas_getrf_batched cusolver_getrf cusolver_getrf_ffi": lapack.getrf,
    "Qr cublas_geqrf_batched cusolver_geqrf cusolver_geqrf_ffi": lapack.geqrf,
    "ProductOfElementaryHouseholderReflectors cusolver_orgqr cusolver_orgqr_ffi": lapack.orgqr,
    "Eigh": lapack.xla_eigh,
    "tridiagonal_solve_perturbed_ffi": lapack.perturbed_gtsv,
    "cpu_csr_sparse_dense_ffi": sparse.csr_times_dense,
    "TopK": ordering.top_k,
    "ApproxTopK": ordering.approximate_top_k,
}


@hookimpl
def pyxla_custom_calls() -> Iterator[CustomCall]:
    for routine in _ROUTINES:
        yield CustomCall(routine.target, evaluate=routine.evaluate, c_source=routine.c_source)
    yield CustomCall("pyxla_draw", evaluate=draws.evaluate, c_source=draws.c_source)
    for spellings, rule in _LAPACK.items():
        real, _, complex_ = spellings.partition("/")
        for name in f"s{real}", f"d{real}", f"c{complex_ or real}", f"z{complex_ or real}":
            yield _expansion(f"lapack_{name}_ffi", rule)
            if real in _LAPACK_BEFORE_FFI:
                yield _expansion(f"{'blas' if real == 'trsm' else 'lapack'}_{name}", rule)
    for targets, rule in _OTHER_TARGETS.items():
        for target in targets.split():
            yield _expansion(target, rule)


def _expansion(target: str, rule: Rule) -> CustomCall:
    def expand(build: Builder, call: Instruction) -> Instruction | None:
        with errors_at(f"{call.place}, a call of {target}"):
            return rule(build, call)

    return CustomCall(target, expand=expand)
