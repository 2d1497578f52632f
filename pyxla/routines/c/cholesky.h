/* Cholesky factorization. It works on the transpose, so that a column of L is a row of vectors. What such a row has to
 * the left of the diagonal is computed along with the rest, and never used. */

#include "parallel.h"
#include "rows.h"
#ifndef IS_SMALL
#include "gemm.h"
#endif

enum { BAND = 32 }; /* rows that are copied from the same column on, so that most of the other triangle is left out */

/* Finishes rows `first` up to `end`, to which all earlier rows have been applied. */
HELPER void factor_rows(const pyxla_call *call, matrix u, idx first, idx end, real *pivots) {
    const idx n = u.columns;
#ifndef IS_SMALL
    if (end - first > HEIGHT) {
        const idx middle = first + cut(end - first);
        factor_rows(call, u, first, middle, pivots);
        const matrix rest = block(u, middle, end, vector_start(middle), round_up(n, LANES));
        const view a = view_from(adjoint_of(u), middle, first), b = view_from(view_of(u), first, vector_start(middle));
        multiply(call, &(matmul){rest, a, b, middle - first, -1, .is_upper = 1});
        factor_rows(call, u, middle, end, pivots);
        return;
    }
#endif
    (void)call;
    for (idx j = first; j < end; j++) {
        const idx left = vector_start(j);
        subtract_rows(row(u, j) + left, view_from(adjoint_of(u), j, first), block(u, first, j, left, n));
        pivots[j] = re(row(u, j)[j]);
        scale_row(row(u, j) + left, 1 / square_root(pivots[j]), n - left);
    }
}

typedef struct {
    matrix a, u, l;
    real *pivots;
} factorization;

HELPER void read_band(const void *state, idx band, void *scratch) {
    const factorization *const f = state;
    const idx top = band * BAND, n = f->a.rows;
    copy_transposed(block(f->u, top, n, top, n), block(f->a, top, n, top, least(top + BAND, n)));
    (void)scratch;
}

HELPER void write_band(const void *state, idx band, void *scratch) {
    const factorization *const f = state;
    const idx top = band * BAND, n = f->a.rows, end = least(top + BAND, n);
    copy_transposed(block(f->l, top, end, 0, end), block(f->u, 0, end, top, end));
    for (idx j = top; j < end; j++)
        row(f->l, j)[j] = square_root(f->pivots[j]), clear(row(f->l, j) + j + 1, n - j - 1);
    (void)scratch;
}

HELPER void cholesky(const pyxla_call *call) {
    const idx n = size_at(call, 0), bands = (n + BAND - 1) / BAND;
    scalar *work = work_space(call);
    const matrix a = dense(operand(call, 0, n * n), n, n), u = take_matrix(&work, n, n);
    const factorization f = {a, u, dense(result(call, 0, n * n), n, n), (real *)work};
    parallel_for(call, (closure){read_band, &f}, bands, (int64_t)n * n / 2);
    factor_rows(call, u, 0, n, f.pivots);
    parallel_for(call, (closure){write_band, &f}, bands, (int64_t)n * n / 2);
    int32_t status = 0;
    for (idx j = n; j-- > 0;)
        if (f.pivots[j] <= 0) status = (int32_t)j + 1;
    *int_result(call, 1, 1) = status;
}
