"""QR, eigenvalues and singular values. Vectors are not unique, so they are judged by what defines them."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax


def adjoint(a):
    return a.conj().mT


def assert_orthonormal(form, columns):
    product = adjoint(columns) @ columns
    form.close(product, np.broadcast_to(np.eye(columns.shape[-1]), product.shape))


def awkward(form, n):
    """Matrices that have stalled or broken one iteration or another."""
    a, shift, limits = form.normal(n, n), np.eye(n, k=1), np.finfo(form.dtype)
    grades = np.logspace(0, np.log10(limits.eps), n)
    matrices = [a, np.zeros((n, n)), np.eye(n), np.ones((n, n)), np.roll(np.eye(n), 1, 0), shift, np.eye(n) + shift.T]
    matrices += [shift - shift.T, shift + shift.T + np.diag(abs(np.arange(n) - n // 2)), scipy.linalg.hilbert(n)]
    matrices += [a * (limits.max / n**2 / 16), a * (limits.tiny / limits.eps), a[:, :2] @ a[:2], a * (abs(a) > 1.3)]
    matrices += [a * grades * grades[:, None], a * grades[::-1] * grades[::-1, None], np.eye(n)[::-1]]
    glue = np.where(np.arange(n) % 21, 1, np.sqrt(limits.eps))  # Wilkinson's matrices, glued: clusters of close values
    matrices += [shift * glue + (shift * glue).T + np.diag(abs(np.arange(n) % 21 - 10))]
    return np.array(matrices).astype(form.dtype)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 7), (20, 20), (37, 18), (130, 70), (41, 100)])
def test_qr_has_lapacks_factors(form, m, n):
    a, c = form.normal(m, n), form.normal(m, 3)

    def factor(a, c):
        packed, taus = jnp.linalg.qr(a, "raw")
        products = (
            lax.linalg.ormqr(packed.mT, taus, c),
            lax.linalg.ormqr(packed.mT, taus, c.T, left=False, transpose=True),
        )
        return jnp.linalg.qr(a, "complete"), lax.linalg.qr(a, pivoting=True, full_matrices=False), products

    plain, pivoted, products = form.run(factor, a, c)
    q, r = scipy.linalg.qr(a)
    expected = [q, r, *scipy.linalg.qr(a, mode="economic", pivoting=True), q @ c, c.T @ adjoint(q)]
    for ours, theirs in zip([*plain, *pivoted, *products], expected, strict=True):
        form.close(ours, theirs)


def test_qr_of_awkward_matrices(form):
    matrices = awkward(form, 45)
    for a, q, r in zip(matrices, *form.run(jnp.linalg.qr, matrices), strict=True):
        assert_orthonormal(form, q)
        form.close(q @ r, a)


@pytest.mark.parametrize("n", [1, 2, 19])
def test_reductions_to_hessenberg_and_tridiagonal_form_are_lapacks(form, n):
    def reduce(a):
        tridiagonals = (lax.linalg.tridiagonal(a + adjoint(a), lower=lower) for lower in (True, False))
        return [each for results in (lax.linalg.hessenberg(a), *tridiagonals) for each in results]

    a = form.normal(2, n, n)
    for ours, theirs in zip(form.run(reduce, a), reduce(a), strict=True):
        form.close(ours, theirs, 1000)


@pytest.mark.parametrize("n", [1, 2, 6, 33, 53])
def test_eigh(form, n):
    given = awkward(form, n)
    results = form.run(lambda a: lax.linalg.eigh(a, lower=n != 6, symmetrize_input=False), given)
    for a, vectors, values in zip(adjoint(given) if n == 6 else given, *results, strict=True):
        a = np.tril(a, -1) + adjoint(np.tril(a, -1)) + np.diag(a.diagonal().real)
        form.close(values, np.linalg.eigvalsh(a))
        assert_orthonormal(form, vectors)
        form.close(vectors * values @ adjoint(vectors), a, 50 + 20 * n)  # the norm may be n times the largest entry


@pytest.mark.parametrize(
    ("m", "n", "full"),
    [(1, 1, 1), (3, 7, 1), (7, 4, 0), (33, 33, 0), (40, 17, 1), (53, 53, 0), (41, 83, 1), (47, 42, 1)],
)
def test_svd(form, m, n, full):
    matrices = awkward(form, max(m, n))[:, :m, :n]
    factors, alone = form.run(lambda a: (jnp.linalg.svd(a, bool(full)), jnp.linalg.svdvals(a)), matrices)
    for a, u, values, v, values_alone in zip(matrices, *factors, alone, strict=True):
        form.close(values, np.linalg.svdvals(a))
        form.close(values_alone, values)
        assert_orthonormal(form, u)
        assert_orthonormal(form, adjoint(v))
        form.close(u[:, : min(m, n)] * values @ v[: min(m, n)], a, 100 + 5 * max(m, n))


@pytest.mark.parametrize("n", [1, 2, 4, 21])
def test_schur(form, n):
    matrices = awkward(form, n)
    for a, t, z in zip(matrices, *form.run(lax.linalg.schur, matrices), strict=True):
        assert_orthonormal(form, z)
        form.close(z @ t @ adjoint(z), a, 200)
        assert not np.tril(t, -1 if form.dtype.kind == "c" else -2).any()
        for j in np.flatnonzero(t.diagonal(-1)):
            assert t[j, j] == t[j + 1, j + 1] and np.sign(t[j, j + 1]) == -np.sign(t[j + 1, j])
            assert j == 0 or t[j, j - 1] == 0


@pytest.mark.parametrize("n", [1, 2, 4, 21])
def test_eig(form, n):
    matrices = awkward(form, n)
    for a, values, left, right in zip(matrices, *form.run(lax.linalg.eig, matrices), strict=True):
        size = abs(a).max() or 1
        a, values = a / size, values / size
        form.close(np.linalg.norm([left, right], axis=1), np.ones((2, n)))
        form.close(a @ right - right * values + 1, np.ones((n, n)), 100 * n)
        form.close(adjoint(a) @ left - left * values.conj() + 1, np.ones((n, n)), 100 * n)
        form.close(values.sum() + n, a.trace() + n)
        for j in np.flatnonzero((values.imag > 0) & (form.dtype.kind == "f")):
            np.testing.assert_array_equal(right[:, j + 1], right[:, j].conj())


def test_eigenvalues_of_a_badly_scaled_matrix_keep_their_digits(form):
    a, scales = form.normal(6, 6), 8.0 ** np.arange(0, 12, 2)
    values = form.run(jnp.linalg.eigvals, (a * scales / scales[:, None]).astype(form.dtype))
    form.close(np.sort(abs(values)), np.sort(abs(np.linalg.eigvals(a))))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_gives_nan_and_leaves_the_others_alone(form, bad):
    def spectra(a):
        return jnp.linalg.eigh(a), jnp.linalg.svd(a), jnp.linalg.eig(a), lax.linalg.schur(a), jnp.linalg.qr(a)[:1]

    a = form.normal(2, 5, 5)
    a[0, 3, 0] = bad
    for results in form.run(spectra, a):
        for each in results:
            assert np.isnan(each[0]).all() and np.isfinite(each[1]).all()


@pytest.mark.parametrize("n", [3, 30])
@pytest.mark.parametrize("small_first", [False, True])
def test_a_small_block_beside_a_large_one_keeps_its_digits(form, n, small_first):
    if form.width == "numpy" and n > 12:
        pytest.skip("NumPy's SVD of more than 25 columns is accurate only beside the largest value")
    gap = 1e10 if np.finfo(form.dtype).bits == 32 else 1e100
    large, small = (each + adjoint(each) for each in (form.normal(n, n) * gap, form.normal(n, n) / gap))
    a = scipy.linalg.block_diag(*([small, large] if small_first else [large, small]))

    def spectra(a):
        return jnp.linalg.eigvalsh(a), jnp.linalg.svdvals(a), jnp.linalg.svd(a)[1], jnp.linalg.eigvals(a)

    for values in form.run(spectra, a):
        form.close(np.sort(abs(values))[:n], np.sort(np.linalg.svdvals(small)))


def test_the_eigenvectors_of_sparse_graphs_have_length_one(form):
    graphs = (form.random.random((40, 7, 7)) < 0.25).astype(form.dtype)
    for vectors in form.run(lambda a: lax.linalg.eig(a)[1:], graphs):
        form.close(np.linalg.norm(vectors, axis=1), np.ones((40, 7)))
