/* Householder reflectors, I - tau v v*. Routines that use them keep each column of their matrix as a padded row. */

#include "rows.h"

/* v has zeros before its entry `first`, which is 1, and in its padding. */
typedef struct {
    const scalar *v;
    idx first, end;
    scalar tau;
} reflector;

INLINED real sum_of_parts(vector v) {
#pragma GCC unroll 4
    for (int reach = LANES * PARTS / 2; reach > 0; reach /= 2) v += pick(v, v, part_numbers() ^ reach);
    return v[0];
}

/* sum + conj(x) y */
INLINED dot plus_dot(dot sum, vector x, vector y) {
    if (PARTS == 2) sum.across += times_i(x) * y;
    return sum.along += x * y, sum;
}

INLINED dot plus_dot_at(dot sum, const scalar *x, const scalar *y, idx i) {
    return plus_dot(sum, *vector_at(x + i), *vector_at(y + i));
}

INLINED scalar total_of(dot sum) {
    return from_parts(sum_of_parts(sum.along), PARTS == 2 ? sum_of_parts(sum.across) : 0);
}

/* The sum of conj(x) y over `count` entries, which are one or more whole vectors. */
INLINED scalar dot_rows(const scalar *x, const scalar *y, idx count) {
    dot p = {0}, q = p, r = p, s = p;
    idx i = 0;
    for (; i < (count & 3 * LANES); i += LANES) p = plus_dot_at(p, x, y, i);
    for (; i < count; i += 4 * LANES) {
        p = plus_dot_at(p, x, y, i), q = plus_dot_at(q, x, y, i + LANES);
        r = plus_dot_at(r, x, y, i + 2 * LANES), s = plus_dot_at(s, x, y, i + 3 * LANES);
    }
    return total_of((dot){(p.along + q.along) + (r.along + s.along), (p.across + q.across) + (r.across + s.across)});
}

/* Likewise, over any number. */
HELPER scalar inner_product(const scalar *x, const scalar *y, idx count) {
    scalar total = count >= LANES ? dot_rows(x, y, vector_start(count)) : 0;
    for (idx i = vector_start(count); i < count; i++) total += times(conjugate(x[i]), y[i]);
    return total;
}

HELPER real norm(const scalar *x, idx count) {
    real squares = re(inner_product(x, x, count)), largest = 0;
    if (is_moderate(squares)) return square_root(squares);
    const real *const reals = (const real *)x;
    for (idx i = 0; i < count * PARTS; i++) largest = greater(largest, absolute(reals[i]));
    if (largest == 0 || __builtin_isinf(largest)) return squares;
    squares = 0;
    for (idx i = 0; i < count * PARTS; i++) squares += reals[i] / largest * (reals[i] / largest);
    return largest * square_root(squares);
}

HELPER void scale_exactly(scalar *x, scalar factor, idx count) {
    const idx whole = vector_start(count);
    scale_row(x, factor, whole);
    for (idx i = whole; i < count; i++) x[i] = times(factor, x[i]);
}

/* Stores in x the reflector whose adjoint takes x to a real multiple of the first axis, and gives its tau. That
 * multiple takes the place of the 1. */
HELPER scalar make_reflector(scalar *x, idx count) {
    const real rest = norm(x + 1, count - 1);
    if (rest == 0 && im(x[0]) == 0) return 0;
    const real beta = -with_sign_of(hypotenuse(magnitude(x[0]), rest), re(x[0]));
    if (absolute(beta) < SMALL) { /* near underflow, too few digits are left to make it orthogonal */
        scale_exactly(x, 1 / SMALL, count);
        const scalar tau = make_reflector(x, count);
        x[0] *= SMALL;
        return tau;
    }
    const scalar difference = x[0] - beta;
    scale_exactly(x + 1, over(1, difference), count - 1);
    x[0] = beta;
    return over_real(difference, -beta);
}

/* Spells out in the padded row `v` a reflector whose entry i is stored at `stored[i * step]`. */
HELPER void unpack_reflector(scalar *v, const scalar *stored, idx step, idx first, idx end) {
    *vector_at(v + vector_start(first)) = *vector_at(v + vector_start(end - 1)) = splat(0);
    v[first] = 1;
    if (step == 1) __builtin_memcpy(v + first + 1, stored + first + 1, (size_t)(end - first - 1) * sizeof(scalar));
    else for (idx i = first + 1; i < end; i++) v[i] = stored[i * step];
}

/* Makes the reflector for the entries `first` up to `end` of x, stores it there, and spells it out in v. */
INLINED reflector reflector_for(scalar *x, idx first, idx end, scalar *v) {
    const scalar tau = make_reflector(x + first, end - first);
    unpack_reflector(v, x, 1, first, end);
    return (reflector){v, first, end, tau};
}

INLINED reflector adjoint(reflector h) { return h.tau = conjugate(h.tau), h; }

/* a = h a, for the columns from `first_column` on. */
HELPER void reflect_left(reflector h, matrix columns, idx first_column) {
    if (h.tau == 0) return;
    const idx left = vector_start(h.first), count = round_up(h.end, LANES) - left;
    const mask is_reached = lanes_from(h.first - left);
    for (idx j = first_column; j < columns.rows; j++) {
        scalar *const x = row(columns, j) + left;
        const vector old = *vector_at(x); /* entries before the reflector must not meet its NaN, nor it theirs */
        *vector_at(x) = where(is_reached, old, splat(0));
        const scalar *const v = h.v + left, factor = -times(h.tau, dot_rows(v, x, count));
#pragma GCC unroll 2
        for (idx i = count - LANES; i >= 0; i -= LANES) /* from the end, which is still in cache */
            *vector_at(x + i) = plus_scaled(*vector_at(x + i), factor, *vector_at(v + i));
        *vector_at(x) = where(is_reached, *vector_at(x), old);
    }
}

/* product = a v, for the entries from `top` on, which starts a vector. */
HELPER void combine_columns(scalar *product, matrix columns, reflector h, idx top) {
    const idx count = round_up(columns.columns, LANES) - top;
    clear(product + top, count);
    for (idx j = h.first; j < h.end; j++) add_multiple(product + top, h.v[j], row(columns, j) + top, count);
}

/* a = a h, for the rows from `top` on, and perhaps a few before. `spare` is a padded row. */
HELPER void reflect_right(matrix columns, reflector h, idx top, scalar *spare) {
    if (h.tau == 0) return;
    top = vector_start(top);
    combine_columns(spare, columns, h, top);
    for (idx j = h.first; j < h.end; j++)
        add_multiple(row(columns, j) + top, -times(h.tau, conjugate(h.v[j])), spare + top, columns.columns - top);
}

/* The columns of an operand. */
INLINED matrix take_columns(scalar **work, const scalar *a, idx m, idx n) {
    const matrix columns = take_matrix(work, n, m);
    copy_transposed(columns, dense(a, m, n));
    return columns;
}

HELPER matrix take_identity(scalar **work, idx rows, idx columns) {
    const matrix a = take_zeros(work, rows, columns);
    for (idx i = 0; i < least(rows, columns); i++) row(a, i)[i] = 1;
    return a;
}
