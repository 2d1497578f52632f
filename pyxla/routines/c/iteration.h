/* What the iterations for eigenvalues and singular values share. */

#include "reflectors.h"

/* Takes (x, y) to (c x + s y, c y - s x). */
typedef struct {
    real c, s;
} rotation;

/* A tridiagonal or bidiagonal matrix: the diagonal, the entries beside it, and the left and right vectors as rows. A
 * matrix without columns stands for vectors that are not wanted. */
typedef struct {
    real *d, *e;
    matrix u, v;
} band;

HELPER rotation careful_rotation(real x, real y, real *length) {
    const real scale = absolute(x) + absolute(y) < SMALL ? SMALL : 1, r = careful_hypotenuse(x / scale, y / scale);
    *length = r * scale;
    return r > 0 ? (rotation){x / scale / r, y / scale / r} : (rotation){1, 0};
}

/* The rotation that takes (x, y) to (*length, 0). */
INLINED rotation rotation_for(real x, real y, real *length) {
    const real squares = x * x + y * y;
    if (!is_moderate(squares)) return careful_rotation(x, y, length);
    const real r = *length = square_root(squares);
    return (rotation){x / r, y / r};
}

INLINED void rotate_rows(matrix a, idx i, idx k, rotation g) {
    for (idx j = 0; j < a.columns; j += LANES) {
        const vector x = *vector_at(row(a, i) + j), y = *vector_at(row(a, k) + j);
        *vector_at(row(a, i) + j) = g.c * x + g.s * y;
        *vector_at(row(a, k) + j) = g.c * y - g.s * x;
    }
}

/* Whether an entry that couples two others may be taken for zero. It is judged by them alone, so that a small block
 * keeps its digits beside a large one. */
INLINED int is_negligible(real coupling, real neighbours) { return coupling <= EPSILON / 2 * neighbours + TINY; }

/* Divides by a power of two that brings the largest entry between 1 and 256 / SMALL, and gives that power; 0 if an
 * entry is not finite. To scale down any further would push small entries into underflow. */
HELPER real normalize(matrix a) {
    vector largest = splat(0), zeros = splat(0);
    for (idx i = 0; i < a.rows; i++) {
        for (idx j = 0; j < a.columns; j += LANES) {
            const vector x = *vector_at(row(a, i) + j), size = (vector)((mask)x & ~(mask)splat(-(real)0));
            largest = where((mask)(size > largest), size, largest), zeros += x * 0;
        }
    }
    if (sum_of_parts(zeros) != 0) return 0;
    const real size = sum_of_parts(largest / 16); /* within a factor of 16 */
    real scale = 1;
    while (size / scale > 16 / SMALL) scale *= 16;
    while (size / scale < (real)0.0625 && scale > SMALL * SMALL) scale /= 16;
    for (idx i = 0; scale != 1 && i < a.rows; i++) scale_row(row(a, i), 1 / scale, a.columns);
    return scale;
}

/* Sorts the values, rising if `sign` is 1 and falling if it is -1, and their vectors with them. */
HELPER void sort_values(const band *b, idx n, real sign) {
    for (idx i = 0; i < n - 1; i++) {
        idx best = i;
        real value = b->d[i];
        for (idx j = i + 1; j < n; j++)
            if (sign * b->d[j] < sign * value) value = b->d[best = j];
        b->d[best] = b->d[i], b->d[i] = value;
        swap_rows(row(b->u, i), row(b->u, best), b->u.columns);
        swap_rows(row(b->v, i), row(b->v, best), b->v.columns);
    }
}

HELPER void fill_with_nan(void *result_start, idx reals) {
    for (idx i = 0; i < reals; i++) ((real *)result_start)[i] = (real)__builtin_nan("");
}
