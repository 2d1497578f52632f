/* z times the eigenvectors of a complex Schur form t, as columns of length 1 whose largest entry is real. If t and
 * z came from a real matrix, so are the vectors of its real eigenvalues. */

#include "balance.h"
#include "iteration.h"

/* A 2 x 2 block from a real matrix becomes triangular in a basis that starts with one of its eigenvectors. */
HELPER void split_block(matrix t, matrix z, idx j, scalar value, scalar *v, scalar *spare) {
    spare[j] = value - *cell(t, j + 1, j + 1), spare[j + 1] = *cell(t, j + 1, j);
    const reflector h = reflector_for(spare, j, j + 2, v);
    reflect_left(adjoint(h), t, j);
    reflect_right(t, h, 0, spare);
    reflect_right(z, h, 0, spare);
}

/* Back substitution for eigenvector k. A gap between equal eigenvalues is widened, and x is kept from overflowing. */
HELPER void solve_for_vector(matrix t, const scalar *values, real scale, idx k, scalar *x) {
    const real smallest = greater(EPSILON * rough_magnitude(values[k]) / scale, TINY);
    clear(x, round_up(k + 1, LANES));
    for (idx i = k; i >= 0; i--) {
        const scalar gap = over_real(values[k], scale) - over_real(values[i], scale);
        const real width = greater(rough_magnitude(gap), smallest), size = rough_magnitude(x[i]);
        scalar rest = x[i];
        if (size > 1024 * width) scale_row(x, width / size, k + 1), rest = over_real(rest, size) * width;
        const scalar found = i == k ? 1 : over(rest, width > smallest ? gap : smallest);
        const idx whole = vector_start(i);
        add_multiple(x, found, row(t, i), whole);
        for (idx j = whole; j < i; j++) x[j] += times(found, *cell(t, j, i));
        x[i] = found;
    }
}

HELPER void eigenvectors(const pyxla_call *call) {
    const idx n = size_at(call, 0), is_real = size_at(call, 1);
    const scalar *const values = operand(call, 2, n);
    scalar *work = work_space(call), *const x = take_row(&work, n), *const y = take_row(&work, n);
    const matrix t = take_columns(&work, operand(call, 0, n * n), n, n);
    const matrix z = take_columns(&work, operand(call, 1, n * n), n, n);
    const real scale = normalize(t);
    if (scale == 0) {
        fill_with_nan(result(call, 0, n * n), n * n * PARTS);
        return;
    }
    for (idx j = 0; j < n - 1; j++)
        if (*cell(t, j + 1, j) != 0) split_block(t, z, j, over_real(values[j], scale), x, y);
    for (idx k = n; k-- > 0;) { /* vector k needs the columns of z only up to its own, which it then replaces */
        solve_for_vector(t, values, scale, k, x);
        combine_columns(y, z, (reflector){x, 0, k + 1, 0}, 0);
        idx top = 0;
        real largest = 0;
        for (idx i = 0; i < n; i++)
            if (magnitude(y[i]) > largest) largest = magnitude(y[top = i]);
        scale_row(y, over_real(conjugate(y[top]), largest), n);
        y[top] = re(y[top]);
        /* Where eigenvalues coincide, y may be any complex mix of their vectors. Its real part is one too. */
        for (idx i = 0; is_real && im(values[k]) == 0 && i < n; i++) y[i] = re(y[i]);
        scale_row(y, 1 / norm(y, n), n);
        copy_row(row(z, k), y, n);
    }
    copy_transposed(dense(result(call, 0, n * n), n, n), z);
}
