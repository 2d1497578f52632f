/* Matrices, and operations on their rows. */

#include "arithmetic.h"
#include "vector.h"

typedef struct {
    scalar *at;
    idx rows, columns, stride;
} matrix;

HELPER inline matrix dense(scalar *at, idx rows, idx columns) { return (matrix){at, rows, columns, columns}; }
HELPER inline scalar *row(matrix a, idx i) { return a.at + i * a.stride; }

/* Rows `top` up to `bottom` and columns `left` up to `right`. */
HELPER inline matrix block(matrix a, idx top, idx bottom, idx left, idx right) {
    return (matrix){top < bottom ? row(a, top) + left : a.at, bottom - top, right - left, a.stride};
}

/* y += factor x */
HELPER void add_multiple(scalar *y, scalar factor, const scalar *x, idx count) {
    idx i = 0;
#if defined(LARGE) && !defined(COMPLEX)
    for (; i + LANES <= count; i += LANES) *(vector *)(y + i) += factor * *(const vector *)(x + i);
#endif
    for (; i < count; i++) y[i] += times(factor, x[i]);
}

/* The sum of conj(x) y. */
HELPER scalar inner_product(const scalar *x, const scalar *y, idx count) {
    scalar total = 0;
    idx i = 0;
#if defined(LARGE) && !defined(COMPLEX)
    if (count >= LANES) {
        vector sums = {0};
        for (; i + LANES <= count; i += LANES) sums += *(const vector *)(x + i) * *(const vector *)(y + i);
        real lanes[LANES];
        memcpy(lanes, &sums, sizeof lanes);
        for (int lane = 0; lane < LANES; lane++) total += lanes[lane];
    }
#endif
    for (; i < count; i++) total += times(conjugate(x[i]), y[i]);
    return total;
}

HELPER void divide_row(scalar *x, scalar divisor, idx count) {
    idx i = 0;
#if defined(LARGE) && !defined(COMPLEX)
    for (; i + LANES <= count; i += LANES) *(vector *)(x + i) /= divisor;
#endif
    for (; i < count; i++) x[i] = over(x[i], divisor);
}

HELPER void swap_rows(scalar *x, scalar *y, idx count) {
    idx i = 0;
#if defined(LARGE) && !defined(COMPLEX)
    for (; i + LANES <= count; i += LANES) {
        const vector kept = *(vector *)(x + i);
        *(vector *)(x + i) = *(vector *)(y + i);
        *(vector *)(y + i) = kept;
    }
#endif
    for (; i < count; i++) {
        const scalar kept = x[i];
        x[i] = y[i];
        y[i] = kept;
    }
}
