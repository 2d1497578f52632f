/* Cholesky factorization. It computes the rows of L*, and mirrors each into a column of L, so that every update is a
 * plain product of two blocks. */

#include "product.h"

/* Finishes rows `first` up to `end`, to which all earlier rows have been applied. */
static void factor_rows(matrix a, idx first, idx end, void *panel) {
    const idx n = a.columns;
#ifdef LARGE
    if (end - first > 8) {
        const idx middle = first + least(DEPTH, (end - first + 15) / 16 * 8);
        factor_rows(a, first, middle, panel);
        for (idx top = middle; top < end; top += DEPTH) { /* in bands, to leave out most of the lower triangle */
            const idx bottom = least(top + DEPTH, end);
            const matrix lower = block(a, top, bottom, first, middle), upper = block(a, first, middle, top, n);
            subtract_product(block(a, top, bottom, top, n), lower, upper, panel);
        }
        factor_rows(a, middle, end, panel);
        return;
    }
#endif
    (void)panel;
    for (idx j = first; j < end; j++) {
        scalar *const x = row(a, j);
        for (idx k = first; k < j; k++) add_multiple(x + j, -x[k], row(a, k) + j, n - j);
        x[j] = square_root(re(x[j]));
        divide_row(x + j + 1, x[j], n - j - 1);
        for (idx i = j + 1; i < n; i++) row(a, i)[j] = conjugate(x[i]);
    }
}

static int cholesky(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    const scalar *const given = operand(call, 0, n * n);
    const matrix a = dense(result(call, 0, n * n), n, n);
    for (idx i = 0; i < n; i++)
        for (idx j = 0; j <= i; j++) row(a, i)[j] = 0, row(a, j)[i] = conjugate(given[i * n + j]);
    factor_rows(a, 0, n, work_space(call));
    int32_t status = 0;
    for (idx j = n; j-- > 0;)
        if (!(re(row(a, j)[j]) > 0)) status = (int32_t)j + 1;
    *int_result(call, 1, 1) = status;
    return 0;
}
