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

/* y -= (the first row of a) b */
INLINED void subtract_rows(scalar *y, view a, matrix b) {
    for (idx j = 0; j < b.columns; j += LANES) {
        vector rest = *vector_at(y + j);
        for (idx k = 0; k < b.rows; k++) rest = plus_scaled(rest, -entry(a, 0, k), *vector_at(row(b, k) + j));
        *vector_at(y + j) = rest;
    }
}

INLINED void swap_rows(scalar *x, scalar *y, idx count) {
    for (idx j = 0; j < count; j += LANES) {
        const vector kept = *vector_at(x + j);
        *vector_at(x + j) = *vector_at(y + j);
        *vector_at(y + j) = kept;
    }
}
