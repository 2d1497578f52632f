import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax


def definite(form, *batch, n):
    a = form.normal(*batch, n, 2 * n)
    return a @ a.conj().mT


def test_lu_has_lapacks_factors_and_pivots(form):
    shapes = [(1, 1), (3, 3), (16, 4, 4), (2, 7, 7), (19, 6, 9), (7, 9, 5), (3, 40), (70, 70), (45, 27), (27, 75)]
    matrices = [form.normal(*shape) for shape in shapes]
    for a, (packed, pivots, _) in zip(matrices, form.run(lambda x: [*map(lax.linalg.lu, x)], matrices), strict=True):
        for index in np.ndindex(a.shape[:-2]):
            expected, expected_pivots = scipy.linalg.lu_factor(a[index])
            np.testing.assert_array_equal(pivots[index], expected_pivots)
            form.close(packed[index], expected, 300)


def test_cholesky_reads_only_the_lower_triangle(form):
    matrices = [definite(form, n=n) for n in (1, 4, 9, 37, 130)] + [definite(form, 21, n=7), definite(form, 2, 3, n=3)]
    given = [a + np.triu(np.full_like(a, np.nan), 1) for a in matrices]
    factors = form.run(lambda x: [lax.linalg.cholesky(a, symmetrize_input=False) for a in x], given)
    for a, factor in zip(matrices, factors, strict=True):
        form.close(factor, np.linalg.cholesky(a))


def test_cholesky_gives_nan_for_just_the_matrices_that_are_not_definite(form):
    for batch, n in (3, 3), (3, 8), (9, 8), (3, 30):
        a = definite(form, batch, n=n)
        a[1, 2, 2], a[2] = -1, 0
        factors = form.run(jnp.linalg.cholesky, a)
        form.close(factors[0], np.linalg.cholesky(a[0]))
        np.testing.assert_array_equal(np.isnan(factors[1:3]), [np.tri(n, dtype=bool)] * 2)


def test_a_nan_spreads_through_cholesky_as_in_jax(form):
    for batch, n in (1, 4), (1, 8), (6, 8):
        a = definite(form, batch, n=n)
        a[:, 2, 1] = np.nan
        np.testing.assert_array_equal(np.isnan(form.run(jnp.linalg.cholesky, a)), np.isnan(jnp.linalg.cholesky(a)))


@pytest.mark.parametrize(("batch", "m", "n"), [((), 3, 2), ((2,), 9, 1), ((7,), 6, 2), ((), 70, 67)])
def test_triangular_solve_in_every_orientation(form, batch, m, n):
    whole, b = form.normal(*batch, m, m) / m + 2 * np.eye(m, dtype=form.dtype), form.normal(*batch, m, n)
    cases = list(itertools.product([False, True], repeat=3))

    def solve(whole, b):
        results = []
        for left, lower, transposed in cases:
            a = jnp.where(np.tri(m) if lower else np.tri(m).T, whole, np.nan)
            options = {"transpose_a": transposed, "conjugate_a": transposed and lower, "unit_diagonal": left and lower}
            results.append(lax.linalg.triangular_solve(a, b if left else b.mT, left_side=left, lower=lower, **options))
        return results

    for (left, lower, transposed), x in zip(cases, form.run(solve, whole, b), strict=True):
        a = np.tril(whole) if lower else np.triu(whole)
        a = np.tril(a, -1) + np.eye(m) if left and lower else a
        a = (a.conj() if lower else a).mT if transposed else a
        form.close(a @ x if left else (x @ a).mT, b)


def test_a_singular_matrix_has_no_finite_solution_and_a_zero_determinant(form):
    for shape in (3, 3), (8, 8), (6, 8, 8), (30, 30):
        a = form.normal(*shape)
        a[..., 1] = 0
        inverse, (sign, logarithm) = form.run(lambda a: (jnp.linalg.inv(a), jnp.linalg.slogdet(a)), a)
        assert not np.isfinite(inverse[..., 1, :]).any()
        assert (sign == 0).all() and (logarithm == -np.inf).all()


def test_a_nan_stays_in_its_own_matrix(form):
    a, b = form.normal(7, 6, 6) + 6 * np.eye(6, dtype=form.dtype), form.normal(7, 6, 1)
    expected = np.linalg.solve(a, b)
    a[0, 2, 3], a[1, 0] = np.nan, np.inf
    x = form.run(jnp.linalg.solve, a, b)
    assert np.isnan(x[:2]).all()
    form.close(x[2:], expected[2:])


@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 3), (40, 1), (9, 5)])
def test_tridiagonal_solve_pivots(form, m, n):
    below, diagonal, above, b = *form.normal(3, 2, m), form.normal(2, m, n)
    diagonal[:, : m - 1 : 2] = 0
    x = form.run(lax.linalg.tridiagonal_solve, below, diagonal, above, b)
    for i in range(2):
        a = np.diag(below[i, 1:], -1) + np.diag(diagonal[i]) + np.diag(above[i, :-1], 1)
        form.close(x[i], np.linalg.solve(a, b[i]), 1000)


def test_a_singular_tridiagonal_system_gives_what_jax_gives(form):
    arguments = *np.array([[0, 1, 0], [1, 1, 2], [1, 0, 0]], form.dtype), np.ones((3, 1), form.dtype)
    assert np.isnan(lax.linalg.tridiagonal_solve(*arguments)).all()
    assert np.isnan(form.run(lax.linalg.tridiagonal_solve, *arguments)).all()
    perturbed = form.run(lambda *x: lax.linalg.tridiagonal_solve(*x, perturb_singular=True), *arguments)
    form.close(perturbed, lax.linalg.tridiagonal_solve(*arguments, perturb_singular=True))


def test_empty_matrices_and_batches_have_the_shapes_that_jax_gives(run):
    def factor(a):
        linalg = jnp.linalg
        results = linalg.solve(a, a), linalg.cholesky(a), linalg.qr(a), linalg.eigh(a), linalg.svd(a), linalg.eig(a)
        return results, lax.linalg.lu(a[..., :0]), linalg.solve(a, a[..., :0])

    for shape in (0, 0), (0, 5, 5), (2, 0, 0):
        a = np.zeros(shape)
        assert jax.tree.map(np.shape, run(factor, a)) == jax.tree.map(np.shape, jax.eval_shape(factor, a))
