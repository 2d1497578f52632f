/* What the iterations for eigenvalues and singular values share. */

#include "reflectors.h"

/* Takes (x, y) to (c x + s y, c y - s x). */
typedef struct {
    real c, s;
} rotation;

/* The rotation that takes (x, y) to (*length, 0). */
INLINED rotation rotation_for(real x, real y, real *length) {
    real scale = 1;
    if (absolute(x) + absolute(y) < SMALL) x /= SMALL, y /= SMALL, scale = SMALL; /* near underflow */
    const real r = hypotenuse(x, y);
    *length = r * scale;
    return r > 0 ? (rotation){x / r, y / r} : (rotation){1, 0};
}

/* Rotates rows i and i + 1. A matrix without columns stands for vectors that are not wanted. */
INLINED void rotate_rows(matrix a, idx i, rotation g) {
    for (idx j = 0; j < a.columns; j += LANES) {
        const vector x = *vector_at(row(a, i) + j), y = *vector_at(row(a, i + 1) + j);
        *vector_at(row(a, i) + j) = g.c * x + g.s * y;
        *vector_at(row(a, i + 1) + j) = g.c * y - g.s * x;
    }
}

/* Whether an entry that couples two others may be taken for zero, in a matrix that has been normalized. */
INLINED int is_negligible(real coupling, real first, real second) {
    return coupling <= EPSILON / 2 * (first + second) || coupling < SMALL;
}

/* Divides by a power of two that brings the largest entry near 1, and gives that power; 0 if an entry is not finite. */
HELPER real normalize(matrix a) {
    real largest = 0;
    for (idx i = 0; i < a.rows; i++) {
        const real *const reals = (const real *)row(a, i);
        for (idx j = 0; j < a.columns * PARTS; j++) {
            if (!isfinite(reals[j])) return 0;
            largest = greater(largest, absolute(reals[j]));
        }
    }
    real scale = 1;
    while (largest >= 16 * scale && scale < 1 / (SMALL * SMALL)) scale *= 16;
    while (largest > 0 && largest < scale && scale > SMALL * SMALL) scale /= 16;
    for (idx i = 0; i < a.rows; i++) scale_row(row(a, i), 1 / scale, a.columns);
    return scale;
}

/* Sorts the values, rising if `sign` is 1 and falling if it is -1, and the rows of two matrices with them. */
HELPER void sort_values(real *values, idx n, real sign, matrix a, matrix b) {
    for (idx i = 0; i < n - 1; i++) {
        idx best = i;
        for (idx j = i + 1; j < n; j++)
            if (sign * values[j] < sign * values[best]) best = j;
        const real value = values[best];
        values[best] = values[i], values[i] = value;
        swap_rows(row(a, i), row(a, best), a.columns);
        swap_rows(row(b, i), row(b, best), b.columns);
    }
}

HELPER void fill_with_nan(void *result_start, idx reals) {
    for (idx i = 0; i < reals; i++) ((real *)result_start)[i] = (real)NAN;
}
