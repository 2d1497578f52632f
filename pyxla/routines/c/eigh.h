/* The eigenvalues and vectors of a Hermitian matrix: tridiagonal form, then divide and conquer down to blocks that are
 * small enough for QR steps with Wilkinson's shift. */

#include "iteration.h"
#include "reflections.h"
#include "tridiagonalize.h"
#ifndef IS_SMALL
#include "merge.h"
#endif

/* One step on the block from `low` to `high`: a rotation for the shift makes a bulge, and more chase it out. */
INLINED void tridiagonal_step(real *d, real *e, idx low, idx high, matrix vectors) {
    const real half_gap = (d[high - 1] - d[high]) / 2, corner = e[high - 1];
    const real shift = d[high] - corner * (corner / (half_gap + with_sign_of(hypotenuse(half_gap, corner), half_gap)));
    real x = d[low] - shift, bulge = e[low], length;
    for (idx k = low; k < high; k++) {
        const rotation g = rotation_for(x, bulge, &length);
        if (k > low) e[k - 1] = length;
        const real mixed = g.s * (d[k + 1] - d[k]) + 2 * g.c * e[k];
        d[k] += g.s * mixed, d[k + 1] -= g.s * mixed;
        x = e[k] = g.c * mixed - e[k];
        if (k + 1 < high) bulge = g.s * e[k + 1], e[k + 1] *= g.c;
        rotate_rows(vectors, k, k + 1, g);
    }
}

/* The start of the last block of those up to `high` that nothing couples. Couplings up to `allowance` do not count. */
HELPER idx block_start(const real *d, real *e, idx high, real allowance) {
    for (idx low = high; low > 0; low--) {
        const real coupling = absolute(e[low - 1]), above = absolute(d[low - 1]), below = absolute(d[low]);
        const int may_be = is_negligible(coupling, above + below); /* spares the roots */
        if (coupling <= allowance || (may_be && is_negligible(coupling, square_root(above) * square_root(below))))
            return e[low - 1] = 0, low;
    }
    return 0;
}

/* Gives whether it converged. When steps stall, what is small beside its whole block is small enough. */
HELPER int diagonalize_tridiagonal(const band *b) {
    real *const d = b->d, *const e = b->e, largest = 0;
    for (idx high = b->u.rows - 1, stalled = 0; high > 0;) {
        const idx low = block_start(d, e, high, EPSILON / 2 * largest);
        largest = 0;
        if (low == high) {
            high--, stalled = 0;
            continue;
        }
        if (++stalled > 60 + b->u.rows) return 0;
        for (idx k = low; stalled > 10 && k < high; k++) largest = greater(largest, absolute(d[k]) + absolute(e[k]));
        tridiagonal_step(d, e, low, high, b->u);
    }
    return 1;
}

#ifndef IS_SMALL
/* Tears the block in two: the coupling e, with |e| on the diagonal beside it, is a matrix of rank one. */
HELPER int divide_tridiagonal(const pyxla_call *call, const band *whole, idx low, idx end, scalar *work) {
    const band b = band_part(whole, low, end, 0);
    const idx size = end - low, half = size / 2, middle = low + half;
    if (size <= LEAF) return diagonalize_tridiagonal(&b);
    const real coupling = b.e[half - 1];
    b.d[half - 1] -= absolute(coupling), b.d[half] -= absolute(coupling);
    if (!divide_tridiagonal(call, whole, low, middle, work) || !divide_tridiagonal(call, whole, middle, end, work))
        return 0;
    real scale = absolute(coupling);
    for (idx i = 0; i < size; i++) scale = greater(scale, absolute(b.d[i]));
    double *const z = (double *)work, weight = __builtin_sqrt((double)absolute(coupling) / scale);
    for (idx i = 0; i < size; i++)
        z[i] = re(row(whole->u, low + i)[middle - (i < half)]) * (i < half && coupling < 0 ? -weight : weight);
    merge(call, &b, half, middle - vector_start(low), z, scale, (scalar *)(z + round_up(size, 8)));
    return 1;
}
#endif

HELPER void eigh(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    scalar *work = work_space(call), *const taus = take_row(&work, n);
    real *const values = real_result(call, 1, n), *const below = (real *)take_row(&work, n);
    const matrix columns = take_hermitian(&work, operand(call, 0, n * n), n), vectors = take_identity(&work, n, n);
    const band b = {values, below, vectors, block(vectors, 0, n, 0, 0)};
    const real scale = normalize(columns);
    int converged = scale > 0;
    if (converged) {
        reduce_hermitian(call, columns, values, below, taus, work);
#ifdef IS_SMALL
        converged = diagonalize_tridiagonal(&b);
#else
        for (idx end = n, low; end > 0; end = low) {
            low = block_start(values, below, end - 1, 0);
            converged &= divide_tridiagonal(call, &b, low, end, work);
        }
#endif
        sort_values(&b, n, 1);
        for (idx i = 0; i < n; i++) values[i] *= scale;
        reflect_all(call, (reflections){view_of(columns), taus, 0, n - 1, 1}, vectors, PLAIN, work);
        copy_transposed(dense(result(call, 0, n * n), n, n), vectors);
    } else {
        fill_with_nan(result(call, 0, n * n), n * n * PARTS);
        fill_with_nan(values, n);
    }
    *int_result(call, 2, 1) = !converged;
}
