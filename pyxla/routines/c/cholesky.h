/* Cholesky factorization. It works on the transpose, so that a column of L is a row of vectors. What such a row has to
 * the left of the diagonal is computed along with the rest, and never used. */

#include "product.h"

enum { BAND = 32 }; /* rows that start at the same column, so that most of the unused triangle is left out */

/* The conjugate of the columns from j on, as rows. */
INLINED view adjoint_from(matrix u, idx i, idx j) { return (view){row(u, i) + j, 1, u.stride, 1}; }

/* Finishes rows `first` up to `end`, to which all earlier rows have been applied. */
HELPER void factor_rows(matrix u, idx first, idx end, real *pivots) {
    const idx n = u.columns;
#ifdef IS_LARGE
    if (end - first > HEIGHT) {
        const idx middle = first + cut(end - first);
        factor_rows(u, first, middle, pivots);
        for (idx top = middle; top < end; top += BAND) {
            const matrix band = block(u, top, least(top + BAND, end), vector_start(top), n);
            subtract_product(band, adjoint_from(u, first, top), block(u, first, middle, vector_start(top), n));
        }
        factor_rows(u, middle, end, pivots);
        return;
    }
#endif
    for (idx j = first; j < end; j++) {
        const idx left = vector_start(j);
        subtract_rows(row(u, j) + left, adjoint_from(u, first, j), block(u, first, j, left, n));
        pivots[j] = re(row(u, j)[j]);
        scale_row(row(u, j) + left, 1 / square_root(pivots[j]), n - left);
    }
}

HELPER void cholesky(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    const matrix a = dense(operand(call, 0, n * n), n, n), l = dense(result(call, 0, n * n), n, n);
    scalar *work = work_space(call);
    const matrix u = take_matrix(&work, n, n);
    real *const pivots = (real *)work;
    for (idx top = 0; top < n; top += BAND)
        copy_transposed(block(u, top, n, top, n), block(a, top, n, top, least(top + BAND, n)));
    factor_rows(u, 0, n, pivots);
    for (idx top = 0; top < n; top += BAND)
        copy_transposed(block(l, top, n, top, n), block(u, top, least(top + BAND, n), top, n));
    int32_t status = 0;
    for (idx j = n; j-- > 0;) {
        if (pivots[j] <= 0) status = (int32_t)j + 1;
        row(l, j)[j] = square_root(pivots[j]);
        memset(row(l, j) + j + 1, 0, (size_t)(n - j - 1) * sizeof(scalar));
    }
    *int_result(call, 1, 1) = status;
}
