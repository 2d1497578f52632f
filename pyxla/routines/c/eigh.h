/* The eigenvalues and vectors of a Hermitian matrix: tridiagonal form, then QR steps with Wilkinson's shift. */

#include "iteration.h"
#include "tridiagonalize.h"

/* One step on the block from `low` to `high`: a rotation for the shift makes a bulge, and more chase it out. */
HELPER void tridiagonal_step(real *d, real *e, idx low, idx high, matrix vectors) {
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
        rotate_rows(vectors, k, g);
    }
}

/* Gives whether it converged. */
HELPER int diagonalize_tridiagonal(real *d, real *e, idx n, matrix vectors) {
    for (idx high = n - 1, steps_left = 30 * n; high > 0;) {
        idx low = high;
        while (low > 0 && !is_negligible(absolute(e[low - 1]), absolute(d[low - 1]), absolute(d[low]))) low--;
        if (low > 0) e[low - 1] = 0;
        if (low == high) high--;
        else if (steps_left-- == 0) return 0;
        else tridiagonal_step(d, e, low, high, vectors);
    }
    return 1;
}

HELPER void eigh(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    scalar *work = work_space(call), *const v = take_row(&work, n), *const w = take_row(&work, n);
    scalar *const taus = take_row(&work, n);
    real *const values = real_result(call, 1, n), *const below = (real *)take_row(&work, n);
    const matrix columns = take_hermitian(&work, operand(call, 0, n * n), n), vectors = take_identity(&work, n, n);
    const real scale = normalize(columns);
    *int_result(call, 2, 1) = 1;
    if (scale > 0) {
        reduce_hermitian(columns, values, below, taus, v, w);
        for (idx j = n - 1; j-- > 0;)
            reflect_left(unpack_reflector(v, row(columns, j), 1, j + 1, n, taus[j]), vectors, j + 1);
        *int_result(call, 2, 1) = !diagonalize_tridiagonal(values, below, n, vectors);
        sort_values(values, n, 1, vectors, block(vectors, 0, n, 0, 0));
        for (idx i = 0; i < n; i++) values[i] *= scale;
        copy_transposed(dense(result(call, 0, n * n), n, n), vectors);
    } else {
        fill_with_nan(result(call, 0, n * n), n * n * PARTS);
        fill_with_nan(values, n);
    }
}
