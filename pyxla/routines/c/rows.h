/* Arithmetic on the rows of padded matrices. Each count is rounded up to whole vectors. */

#include "arithmetic.h"
#include "matrix.h"

/* A matrix that is read an entry at a time, and so may as well be transposed, reversed or conjugated. */
typedef struct {
    const scalar *at;
    idx down, right;
    int is_conjugated;
} view;

INLINED view view_of(matrix a) { return (view){a.at, a.stride, 1, 0}; }
INLINED view adjoint_of(matrix a) { return (view){a.at, 1, a.stride, PARTS == 2}; }
INLINED view view_from(view a, idx i, idx j) { return a.at += i * a.down + j * a.right, a; }

INLINED scalar entry(view a, idx i, idx j) {
    const scalar x = a.at[i * a.down + j * a.right];
    return PARTS == 2 && a.is_conjugated ? conjugate(x) : x;
}

/* The first column of the vector that holds column j. */
INLINED idx vector_start(idx j) { return j & -(idx)LANES; }

INLINED mask is_imaginary(void) { return -(part_numbers() & (PARTS - 1)); }

INLINED vector times_i(vector v) {
    return pick(v, v, part_numbers() ^ 1) * where(is_imaginary(), splat(1), splat(-1));
}

INLINED vector scaled(scalar factor, vector v) {
    if (PARTS == 1) return re(factor) * v;
    return re(factor) * v + im(factor) * times_i(v);
}

INLINED vector plus_scaled(vector sum, scalar factor, vector v) {
    if (PARTS == 1) return sum + re(factor) * v;
    return sum + re(factor) * v + im(factor) * times_i(v);
}

INLINED void scale_row(scalar *x, scalar factor, idx count) {
    for (idx j = 0; j < count; j += LANES) *vector_at(x + j) = scaled(factor, *vector_at(x + j));
}

/* y += factor x */
INLINED void add_multiple(scalar *y, scalar factor, const scalar *x, idx count) {
    for (idx j = 0; j < count; j += LANES)
        *vector_at(y + j) = plus_scaled(*vector_at(y + j), factor, *vector_at(x + j));
}

/* The same out of line, which is less to compile where it is not the innermost work. */
HELPER void accumulate(scalar *y, scalar factor, const scalar *x, idx count) { add_multiple(y, factor, x, count); }

/* The accumulators of a complex sum, which is along + i across. */
typedef struct {
    vector along, across;
} dot;

INLINED dot less_scaled(dot sum, scalar factor, const scalar *x) {
    if (PARTS == 2) sum.across -= im(factor) * *vector_at(x);
    return sum.along -= re(factor) * *vector_at(x), sum;
}

INLINED dot sum_from(const scalar *x) { return (dot){*vector_at(x), {0}}; }

INLINED void store_sum(scalar *x, dot sum) {
    if (PARTS == 2) sum.along += times_i(sum.across);
    *vector_at(x) = sum.along;
}

/* y -= (the first row of a) b. Four sums at a time hide the latency of each. */
INLINED void subtract_rows(scalar *y, view a, matrix b) {
    idx j = 0;
    for (; j + 3 * LANES < b.columns; j += 4 * LANES, y += 4 * LANES) {
        dot p = sum_from(y), q = sum_from(y + LANES), r = sum_from(y + 2 * LANES), s = sum_from(y + 3 * LANES);
        for (idx k = 0; k < b.rows; k++) {
            const scalar factor = entry(a, 0, k), *const x = row(b, k) + j;
            p = less_scaled(p, factor, x), q = less_scaled(q, factor, x + LANES);
            r = less_scaled(r, factor, x + 2 * LANES), s = less_scaled(s, factor, x + 3 * LANES);
        }
        store_sum(y, p), store_sum(y + LANES, q), store_sum(y + 2 * LANES, r), store_sum(y + 3 * LANES, s);
    }
    for (; j < b.columns; j += LANES, y += LANES) {
        dot rest = sum_from(y);
        for (idx k = 0; k < b.rows; k++) rest = less_scaled(rest, entry(a, 0, k), row(b, k) + j);
        store_sum(y, rest);
    }
}

INLINED void swap_rows(scalar *x, scalar *y, idx count) {
    for (idx j = 0; j < count; j += LANES) {
        const vector kept = *vector_at(x + j);
        *vector_at(x + j) = *vector_at(y + j);
        *vector_at(y + j) = kept;
    }
}
