"""JAX's calls of LAPACK, and their kin in older programs, expanded into routines.

Each function is named after the LAPACK routine for real matrices, takes its operands, and gives its results in order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.ir import Builder, Instruction, Rule, ops
from pyxla.routines import matrices
from pyxla.routines.elimination import TRIDIAGONAL_SOLVE
from pyxla.routines.householder import APPLY_REFLECTORS, HESSENBERG, ORTHOGONAL_FACTOR, PIVOTED_QR, QR, TRIDIAGONALIZE
from pyxla.routines.routine import read_options
from pyxla.routines.spectral import EIGENVECTORS, EIGH, SCHUR, SVD

Results = Sequence[Instruction | None]
"""None stands for a result that was not asked for. Such results are zeros, as are any further ones: work space."""


class _Call:
    """The options of one call. Before XLA had its FFI, they were scalar operands in front of the arrays."""

    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction
        self.scalars = [each for each in instruction.operands if not each.shape.rank]
        self.arrays = [each for each in instruction.operands if each.shape.rank]
        self._options = read_options(instruction)

    def number(self, key: str) -> int:
        if key not in self._options:
            raise VerifyError(f"its config must give `{key}`")
        return self._options[key]

    def letter(self, key: str, choices: str, operand: int = -1) -> str:
        """An option that LAPACK takes as a letter. In an old call, the scalar `operand` is its index in `choices`."""
        if self.scalars:
            found = dict(enumerate(choices)).get(self._scalar(operand))
        else:
            found = {ord(each): each for each in choices}.get(self.number(key))
        if found is None:
            raise UnsupportedError(f"`{key}` must be one of the letters {choices}")
        return found

    def _scalar(self, operand: int) -> int:
        if 0 <= operand < len(self.scalars):
            op, shape = self.scalars[operand].op, self.scalars[operand].shape
            if isinstance(op, ops.Constant) and op.literal is not None and shape.element_type.is_integer:
                return int(op.literal.view())
        raise UnsupportedError("its options must be constants")


def _expansion(*ranks: int) -> Callable[[Callable[..., Results]], Rule]:
    """Make a rule of a function whose operands have these ranks after the batch."""

    def decorate(function: Callable[..., Results]) -> Rule:
        @functools.wraps(function)
        def rule(build: Builder, instruction: Instruction) -> Instruction:
            call = _Call(instruction)
            found = [each.shape.rank for each in call.arrays]
            if not found or found[0] < ranks[0] or found != [found[0] - ranks[0] + rank for rank in ranks]:
                raise VerifyError(f"it takes {len(ranks)} arrays, of ranks {list(ranks)} after a common batch")
            return _as_declared(build, instruction, function(build, call, *call.arrays))

        return rule

    return decorate


def _as_declared(build: Builder, instruction: Instruction, results: Results) -> Instruction:
    declared = instruction.shape.elements if instruction.shape.is_tuple else (instruction.shape,)
    leaves = []
    for number, shape in enumerate(declared):
        leaf = results[number] if number < len(results) else None
        if not shape.is_array or (leaf is not None and not leaf.shape.compatible(shape)):
            raise VerifyError(f"result {number} must be {leaf.shape if leaf else 'an array'}, not {shape}")
        leaves.append(leaf or build.full(shape, 0))
    return build.pack(leaves) if instruction.shape.is_tuple else leaves[0]


@_expansion(2)
def getrf(build: Builder, call: _Call, a: Instruction) -> Results:
    return matrices.lu(build, a)


@_expansion(2)
def potrf(build: Builder, call: _Call, a: Instruction) -> Results:
    lower = call.letter("uplo", "UL", 0) == "L"
    factors, status = matrices.cholesky(build, a, lower)
    return build.select(matrices.triangle(build, a, lower), factors, a), status


@_expansion(2, 2)
def trsm(build: Builder, call: _Call, a: Instruction, b: Instruction) -> Results:
    op = ops.TriangularSolve(
        left_side=call.letter("side", "RL", 0) == "L",
        lower=call.letter("uplo", "UL", 1) == "L",
        transpose_a={"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}[call.letter("trans_x", "NTC", 2)],
        unit_diagonal=call.letter("diag", "NU", 3) == "U",
    )
    op.infer([a.shape, b.shape], b.shape)
    if call.scalars and call.scalars[-1].shape.element_type is b.shape.element_type:
        b = build.multiply(b, call.scalars[-1])  # BLAS's alpha
    return [matrices.triangular_solve(build, op, a, b)]


@_expansion(1, 1, 1, 2)
def gtsv(build: Builder, call: _Call, *operands: Instruction) -> Results:
    # LAPACK uses the three diagonals as work space, so they are results too.
    return [None, None, None, *TRIDIAGONAL_SOLVE(build, *operands, perturb=False)]


@_expansion(1, 1, 1, 2)
def perturbed_gtsv(build: Builder, call: _Call, *operands: Instruction) -> Results:
    return TRIDIAGONAL_SOLVE(build, *operands, perturb=True)[:1]


@_expansion(2)
def geqrf(build: Builder, call: _Call, a: Instruction) -> Results:
    is_moved = isinstance(a.op, ops.Transpose | ops.Concatenate)  # by a kernel that may as well transpose it
    packed, taus = QR(build, matrices.transpose(build, a) if is_moved else a, transposed=is_moved)
    return [matrices.transpose(build, packed), taus]


@_expansion(2, 1)
def geqp3(build: Builder, call: _Call, a: Instruction, leading: Instruction) -> Results:
    return PIVOTED_QR(build, a, build.convert(leading, a.shape.element_type))


@_expansion(2, 1)
def orgqr(build: Builder, call: _Call, a: Instruction, taus: Instruction) -> Results:
    return ORTHOGONAL_FACTOR(build, matrices.transpose(build, a), taus)


@_expansion(2, 1, 2)
def ormqr(build: Builder, call: _Call, a: Instruction, taus: Instruction, c: Instruction) -> Results:
    left, adjoint = call.number("left"), bool(call.number("transpose"))
    if not taus.shape.size:
        return [c]
    a = matrices.transpose(build, a)
    if left:
        return APPLY_REFLECTORS(build, a, taus, c, adjoint=adjoint)
    (product,) = APPLY_REFLECTORS(build, a, taus, matrices.adjoint(build, c), adjoint=not adjoint)
    return [matrices.adjoint(build, product)]


@_expansion(2)
def sytrd(build: Builder, call: _Call, a: Instruction) -> Results:
    if call.letter("uplo", "UL") == "L":
        return TRIDIAGONALIZE(build, a)
    # The upper form is the lower one with all indices running backwards.
    last = a.shape.rank - 1
    packed, *vectors = TRIDIAGONALIZE(build, build.reverse(a, (last - 1, last)))
    return [build.reverse(packed, (last - 1, last)), *(build.reverse(each, (last - 1,)) for each in vectors)]


@_expansion(2)
def gehrd(build: Builder, call: _Call, a: Instruction) -> Results:
    if (call.number("low"), call.number("high")) != (1, a.shape.dimensions[-1]):
        raise UnsupportedError("only a whole matrix can be reduced: `low` must be 1 and `high` its size")
    return HESSENBERG(build, a)


@_expansion(2)
def syevd(build: Builder, call: _Call, a: Instruction) -> Results:
    return EIGH(build, a if call.letter("uplo", "UL", 0) == "L" else matrices.adjoint(build, a))


@_expansion(2)
def xla_eigh(build: Builder, call: _Call, a: Instruction) -> Results:
    assert isinstance(call.instruction.op, ops.CustomCall)
    upper = call.instruction.op.config.startswith("0")  # the config is "lower,sort,iterations,tolerance"
    return EIGH(build, matrices.adjoint(build, a) if upper else a)[:2]


@_expansion(2)
def gesdd(build: Builder, call: _Call, a: Instruction) -> Results:
    if call.scalars:
        full, vectors = call.letter("mode", "SA", 0) == "A", call.letter("mode", "NV", 1) == "V"
    else:
        mode = call.letter("mode", "ASN")
        full, vectors = mode == "A", mode != "N"
    wide = a.shape.dimensions[-2] < a.shape.dimensions[-1]
    values, *factors, status = SVD(build, matrices.adjoint(build, a) if wide else a, vectors=vectors, full=full)
    if not vectors:
        return None, values, None, None, status
    # The routine gives the vectors as rows.
    u, v = reversed(factors) if wide else factors
    return None, values, matrices.transpose(build, u), matrices.conjugate(build, v), status


@_expansion(2)
def gees(build: Builder, call: _Call, a: Instruction) -> Results:
    call.letter("sort", "N")  # refuses to order the eigenvalues
    real, imaginary, _, status, t, z = SCHUR(build, a, balance=False, vectors=True)
    values = [build.apply("complex", real, imaginary)] if a.shape.element_type.is_complex else [real, imaginary]
    return [t, z, *values, None, status]


@_expansion(2)
def geev(build: Builder, call: _Call, a: Instruction) -> Results:
    dtype, last = a.shape.element_type, a.shape.rank - 1
    wants_left, wants_right = (call.letter(f"compute_{side}", "NV") == "V" for side in ("left", "right"))
    real, imaginary, scales, status, *factors = SCHUR(build, a, balance=True, vectors=wants_left or wants_right)
    values = build.apply("complex", real, imaginary)
    scales = build.broadcast(build.convert(scales, dtype), a.shape.dimensions, range(last))

    def vectors_of(t: Instruction, z: Instruction, values: Instruction) -> Instruction:
        (vectors,) = EIGENVECTORS(
            build, *(build.convert(each, dtype.complex_type) for each in (t, z, values)), real=dtype.is_float
        )
        if dtype.is_complex:
            return vectors
        # A real matrix has conjugate vectors for its pairs, but for rounding.
        parts = build.broadcast(build.apply("imag", values), a.shape.dimensions, (*range(last - 1), last))
        previous = build.pad(matrices.conjugate(build, vectors), 0, [*[(0, 0)] * last, (1, -1)])
        return build.select(build.compare(parts, "LT", 0), previous, vectors)

    left = right = None
    if wants_right:
        t, z = factors
        right = vectors_of(t, build.multiply(z, scales), values)
    if wants_left:
        t, z = factors
        # These are the right vectors of the adjoint, which is upper triangular again if its indices run backwards.
        backwards = vectors_of(
            build.reverse(matrices.adjoint(build, t), (last - 1, last)),
            build.reverse(build.divide(z, scales), (last,)),
            build.reverse(matrices.conjugate(build, values), (last - 1,)),
        )
        left = build.reverse(backwards, (last,))
    return [*([values] if dtype.is_complex else [real, imaginary]), left, right, status]
