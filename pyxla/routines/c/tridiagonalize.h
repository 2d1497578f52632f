/* Reduces a Hermitian matrix, given by its lower triangle, to a real tridiagonal one by a unitary change of basis. */

#include "reflectors.h"

HELPER matrix take_hermitian(scalar **work, const scalar *a, idx n) {
    const matrix columns = take_columns(work, a, n, n);
    for (idx j = 0; j < n; j++) {
        for (idx i = 0; i < j; i++) row(columns, j)[i] = conjugate(a[j * n + i]);
        row(columns, j)[j] = re(a[j * n + j]);
    }
    return columns;
}

/* Stores each reflector in the column that it cleared. For a Hermitian a, h* a h = a - v w* - w v* with the w below. */
HELPER void reduce_hermitian(matrix columns, real *diagonal, real *below, scalar *taus, scalar *v, scalar *w) {
    const idx n = columns.rows;
    for (idx j = 0; j < n - 1; j++) {
        const reflector h = reflector_for(row(columns, j), j + 1, n, v);
        const idx top = vector_start(j + 1), count = round_up(n, LANES) - top;
        below[j] = re(row(columns, j)[j + 1]), taus[j] = h.tau;
        if (h.tau == 0) continue;
        combine_columns(w, columns, h, top);
        scale_row(w + top, h.tau, count);
        add_multiple(w + top, times(h.tau, inner_product(w + top, v + top, count)) * (real)-0.5, v + top, count);
        for (idx k = j + 1; k < n; k++) {
            const scalar of_v = -conjugate(w[k]), of_w = -conjugate(v[k]);
            for (idx i = top; i < n; i += LANES) {
                vector *const x = vector_at(row(columns, k) + i);
                *x = plus_scaled(plus_scaled(*x, of_v, *vector_at(v + i)), of_w, *vector_at(w + i));
            }
        }
    }
    for (idx j = 0; j < n; j++) diagonal[j] = re(row(columns, j)[j]);
}

HELPER void tridiagonalize(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    const scalar *const a = operand(call, 0, n * n);
    scalar *work = work_space(call), *const v = take_row(&work, n), *const w = take_row(&work, n);
    scalar *const packed = result(call, 0, n * n);
    real *const diagonal = real_result(call, 1, n);
    const matrix columns = take_hermitian(&work, a, n);
    reduce_hermitian(columns, diagonal, real_result(call, 2, n - 1), result(call, 3, n - 1), v, w);
    for (idx i = 0; i < n; i++)
        for (idx j = 0; j < n; j++) packed[i * n + j] = j < i ? row(columns, j)[i] : j > i ? a[i * n + j] : diagonal[i];
}
