/* Reduces a matrix that is not wide to a real upper bidiagonal one, by reflectors from either side in turn. */

#include "sweeps.h"

/* a -= x v*, which finishes the last reflector from the right; then a -= tau u u* a. That leaves in `r` the adjoint of
 * u's first row, whose reflector will need a r. The sums are that product, without its first term. */
typedef struct {
    sweep over_columns;
    const scalar *x, *v, *u;
    scalar *r, *zeros, tau;
} two_sided_sweep;

HELPER void sweep_two_sided(const void *state, idx part, void *scratch) {
    const two_sided_sweep s = *(const two_sided_sweep *)state;
    const matrix columns = s.over_columns.columns;
    const idx m = columns.columns, n = columns.rows, first = s.over_columns.first, top = s.over_columns.top;
    scalar *const sums = row(s.over_columns.sums, part);
    clear(sums + top, round_up(m, LANES) - top);
    for (idx k = first & -(idx)AT_ONCE; k < n; k += AT_ONCE) {
        if (!is_in_part(&s.over_columns, k, part)) continue;
        scalar *column[AT_ONCE], factor[AT_ONCE], weight[AT_ONCE];
        dot along_u[AT_ONCE];
#pragma GCC unroll 2
        for (int c = 0; c < AT_ONCE; c++) {
            const int exists = k + c >= first && k + c < n;
            column[c] = exists ? row(columns, k + c) : s.zeros + part * s.over_columns.sums.stride;
            factor[c] = exists ? -conjugate(s.v[k + c]) : 0, along_u[c] = (dot){0};
        }
        for (idx i = top; i < m; i += LANES) {
            const vector x = *vector_at(s.x + i), u = *vector_at(s.u + i);
#pragma GCC unroll 2
            for (int c = 0; c < AT_ONCE; c++) {
                vector *const at = vector_at(column[c] + i);
                along_u[c] = plus_dot(along_u[c], u, *at = plus_scaled(*at, factor[c], x));
            }
        }
#pragma GCC unroll 2
        for (int c = 0; c < AT_ONCE; c++) {
            factor[c] = -times(s.tau, total_of(along_u[c]));
            s.r[k + c] = conjugate(column[c][first - 1] + factor[c]);
            weight[c] = k + c > first ? s.r[k + c] : 0;
        }
        for (idx i = top; i < m; i += LANES) {
            const vector u = *vector_at(s.u + i);
            vector sum = *vector_at(sums + i);
#pragma GCC unroll 2
            for (int c = 0; c < AT_ONCE; c++) {
                vector *const at = vector_at(column[c] + i);
                sum = plus_scaled(sum, weight[c], *at = plus_scaled(*at, factor[c], u));
            }
            *vector_at(sums + i) = sum;
        }
    }
    (void)scratch;
}

/* The reflectors from the left stay in the columns. Those from the right go to the rows of `right`, which are one entry
 * longer than the matrix is wide; and their taus follow the left ones. */
HELPER void bidiagonalize(const pyxla_call *call, matrix columns, matrix right, real *diagonal, real *above,
                          scalar *taus, scalar *work) {
    const idx m = columns.columns, n = columns.rows;
    const matrix spare = take_zeros(&work, 3 + 2 * MOST_PARTS, m), sums = block(spare, 3, 3 + MOST_PARTS, 0, m);
    scalar *const x = row(spare, 0), *const v = row(spare, 1), *const u = row(spare, 2);
    scalar *const zeros = row(spare, 3 + MOST_PARTS); /* for each part, to stand for a missing column */
    for (idx j = 0;; j++) {
        const idx top = vector_start(j), count = round_up(m, LANES) - top;
        scalar *const column = row(columns, j), *const r = row(right, j);
        accumulate(column + top, -conjugate(v[j]), x + top, count);
        taus[j] = reflector_for(column, j, m, u).tau, diagonal[j] = re(column[j]);
        if (j == n - 1) return;
        two_sided_sweep s = {{columns, sums, j + 1, top, 0}, x, v, u, r, zeros, conjugate(taus[j])};
        run_sweep(call, &s.over_columns, sweep_two_sided, (int64_t)count * (n - j));
        const reflector h = reflector_for(r, j + 1, n, v);
        const real beta = above[j] = re(r[j + 1]);
        taus[n + j] = h.tau;
        /* x = tau a v. The sums hold squares, so they serve only far from underflow and overflow. */
        clear(x + top, count);
        if (h.tau == 0) continue;
        const int has_sums = is_moderate(beta * beta);
        if (has_sums) accumulate(x + top, -1 / beta, sums.at + top, count);
        for (idx k = j + 1; k < (has_sums ? j + 2 : n); k++)
            accumulate(x + top, times(h.tau, v[k]), row(columns, k) + top, count);
    }
}
