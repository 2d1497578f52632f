"""Linear algebra, transforms, random numbers and batch normalization: HLO has each under the same name."""

from __future__ import annotations

from pyxla.errors import VerifyError
from pyxla.formats.stablehlo.site import Results, Site, rule
from pyxla.ir import ops

_BATCH_NORMS = {"inference": ops.BatchNormInference, "training": ops.BatchNormTraining, "grad": ops.BatchNormGrad}


def _choice(site: Site, key: str, *choices: str) -> str:
    word = site.take(key, str)
    if word not in choices:
        raise VerifyError(f"{key} must be one of {', '.join(choices)}")
    return word


@rule("cholesky")
def _cholesky(site: Site) -> Results:
    return site.emit(ops.Cholesky(site.flag("lower")))


@rule("triangular_solve")
def _triangular_solve(site: Site) -> Results:
    flags = site.flag("left_side"), site.flag("lower"), site.flag("unit_diagonal")
    return site.emit(ops.TriangularSolve(*flags, site.take("transpose_a", str)))


@rule("fft")
def _fft(site: Site) -> Results:
    return site.emit(ops.Fft(site.take("fft_type", str), site.ints("fft_length")))


@rule("rng_bit_generator")
def _rng_bit_generator(site: Site) -> Results:
    algorithm = _choice(site, "rng_algorithm", "DEFAULT", "THREE_FRY", "PHILOX")
    return site.emit(ops.RngBitGenerator(f"rng_{algorithm.lower()}"))


@rule("rng")
def _rng(site: Site) -> Results:
    distribution = _choice(site, "rng_distribution", "UNIFORM", "NORMAL")
    return site.emit(ops.Rng(f"rng_{distribution.lower()}"), site.arrays(3)[:2])


@rule(*(f"batch_norm_{kind}" for kind in _BATCH_NORMS))
def _batch_norm(site: Site) -> Results:
    kind = _BATCH_NORMS[site.operation.name.rpartition("_")[2]]
    return site.emit(kind(site.take("epsilon", float), site.integer("feature_index")))
