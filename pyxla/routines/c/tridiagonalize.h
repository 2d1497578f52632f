/* Reduces a Hermitian matrix, given by its lower triangle, to a real tridiagonal one by a unitary change of basis. */

#include "sweeps.h"

/* Only the lower triangle is kept up to date, with squares of this side along the diagonal. */
enum { SQUARE = (int)LANES > (int)AT_ONCE ? LANES : AT_ONCE };

/* There is one more column of zeros, so that columns can be taken in pairs. */
HELPER matrix take_hermitian(scalar **work, const scalar *a, idx n) {
    const matrix columns = block(take_zeros(work, n + 1, n + 1), 0, n, 0, n);
    copy_transposed(columns, dense(a, n, n));
    for (idx j = 0; j < n; j++) {
        const idx square = j & -(idx)SQUARE;
        clear(row(columns, j), square);
        for (idx i = square; i < j; i++) row(columns, j)[i] = conjugate(a[j * n + i]);
        row(columns, j)[j] = re(a[j * n + j]);
    }
    return columns;
}

/* a -= v w* + w v*, and then the sums are a u. */
typedef struct {
    sweep over_columns;
    const scalar *v, *w, *u;
} hermitian_sweep;

HELPER void sweep_hermitian(const void *state, idx part, void *scratch) {
    const hermitian_sweep s = *(const hermitian_sweep *)state;
    const matrix columns = s.over_columns.columns;
    const idx n = columns.rows, top = s.over_columns.top;
    scalar *const sums = row(s.over_columns.sums, part);
    clear(sums + top, round_up(n + 1, LANES) - top);
    for (idx k = s.over_columns.first & -(idx)AT_ONCE; k < n; k += AT_ONCE) {
        if (!is_in_part(&s.over_columns, k, part)) continue;
        scalar of_v[AT_ONCE], of_w[AT_ONCE], of_column[AT_ONCE];
        dot mirrored[AT_ONCE];
#pragma GCC unroll 2
        for (int c = 0; c < AT_ONCE; c++) {
            of_v[c] = -conjugate(s.w[k + c]), of_w[c] = -conjugate(s.v[k + c]), of_column[c] = 0;
            mirrored[c] = (dot){0};
        }
        /* An entry below the diagonal's square counts for its own row and for its mirror image's. */
        for (idx i = k & -(idx)SQUARE, end = least(i + SQUARE, n); i < n; end = n) {
            for (; i < end; i += LANES) {
                const vector v = *vector_at(s.v + i), w = *vector_at(s.w + i), u = *vector_at(s.u + i);
                vector sum = *vector_at(sums + i);
#pragma GCC unroll 2
                for (int c = 0; c < AT_ONCE; c++) {
                    vector *const at = vector_at(row(columns, k + c) + i);
                    const vector x = *at = plus_scaled(plus_scaled(*at, of_v[c], v), of_w[c], w);
                    sum = plus_scaled(sum, of_column[c], x), mirrored[c] = plus_dot(mirrored[c], x, u);
                }
                *vector_at(sums + i) = sum;
            }
#pragma GCC unroll 2
            for (int c = 0; c < AT_ONCE; c++) of_column[c] = s.u[k + c];
        }
#pragma GCC unroll 2
        for (int c = 0; c < AT_ONCE; c++) sums[k + c] += total_of(mirrored[c]);
    }
    (void)scratch;
}

/* Stores each reflector in the column that it cleared. For a Hermitian a, h* a h = a - v w* - w v* with the w below. */
HELPER void reduce_hermitian(const pyxla_call *call, matrix columns, real *diagonal, real *below, scalar *taus,
                             scalar *work) {
    const idx n = columns.rows;
    const matrix spare = take_zeros(&work, 3 + MOST_PARTS, n + 1), sums = block(spare, 3, spare.rows, 0, n);
    scalar *v = row(spare, 0), *u = row(spare, 1), *const w = row(spare, 2);
    for (idx j = 0;; j++) {
        const idx top = j & -(idx)SQUARE, count = round_up(n, LANES) - top;
        scalar *const column = row(columns, j);
        accumulate(column + top, -conjugate(w[j]), v + top, count);
        accumulate(column + top, -conjugate(v[j]), w + top, count);
        diagonal[j] = re(column[j]);
        if (j == n - 1) return;
        v[j] = w[j] = u[j] = 0;
        const scalar tau = taus[j] = reflector_for(column, j + 1, n, u).tau;
        below[j] = re(column[j + 1]);
        hermitian_sweep s = {{columns, sums, j + 1, top, 0}, v, w, u};
        run_sweep(call, &s.over_columns, sweep_hermitian, (int64_t)count * count / 2);
        clear(w + top, count);
        accumulate(w + top, tau, sums.at + top, count);
        clear(w + top, j + 1 - top);
        accumulate(w + top, times(tau, inner_product(w + top, u + top, count)) * (real)-0.5, u + top, count);
        scalar *const older = v;
        v = u, u = older;
    }
}

HELPER void tridiagonalize(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    const scalar *const a = operand(call, 0, n * n);
    scalar *work = work_space(call), *const packed = result(call, 0, n * n);
    real *const diagonal = real_result(call, 1, n);
    const matrix columns = take_hermitian(&work, a, n);
    reduce_hermitian(call, columns, diagonal, real_result(call, 2, n - 1), result(call, 3, n - 1), work);
    for (idx i = 0; i < n; i++)
        for (idx j = 0; j < n; j++) packed[i * n + j] = j < i ? row(columns, j)[i] : j > i ? a[i * n + j] : diagonal[i];
}
