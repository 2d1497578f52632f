/* The matrix product that does nearly all the work of a large elimination. */

#include "rows.h"

enum { DEPTH = 128 };

/* c -= a b. `panel` has room for DEPTH + 4 pairs of vectors. */
HELPER void subtract_product(matrix c, matrix a, matrix b, void *panel) {
#if defined(LARGE) && !defined(COMPLEX)
    if (b.stride == 1) {
        for (idx i = 0; i < c.rows; i++) *row(c, i) -= inner_product(row(a, i), b.at, b.rows);
        return;
    }
    /* A strip of b, two vectors wide, is packed so that it stays in cache while four rows of a at a time pass it. */
    vector *const strip = panel, *const tile = strip + 2 * DEPTH;
    for (idx first = 0; first < b.rows; first += DEPTH) {
        const idx depth = least(DEPTH, b.rows - first);
        for (idx j = 0; j < c.columns; j += 2 * LANES) {
            const idx width = least(2 * LANES, c.columns - j);
            if (width < 2 * LANES) memset(strip, 0, (size_t)depth * 2 * sizeof(vector));
            for (idx k = 0; k < depth; k++) memcpy(strip + 2 * k, row(b, first + k) + j, (size_t)width * sizeof(real));
            for (idx i = 0; i < c.rows; i += 4) {
                const idx last = least(3, c.rows - i - 1);
                const real *a0 = row(a, i) + first, *a1 = a0 + least(1, last) * a.stride;
                const real *a2 = a0 + least(2, last) * a.stride, *a3 = a0 + last * a.stride;
                vector l0 = {0}, r0 = {0}, l1 = {0}, r1 = {0}, l2 = {0}, r2 = {0}, l3 = {0}, r3 = {0};
                for (idx k = 0; k < depth; k++) {
                    const vector left = strip[2 * k], right = strip[2 * k + 1];
                    l0 += a0[k] * left, r0 += a0[k] * right;
                    l1 += a1[k] * left, r1 += a1[k] * right;
                    l2 += a2[k] * left, r2 += a2[k] * right;
                    l3 += a3[k] * left, r3 += a3[k] * right;
                }
                tile[0] = l0, tile[1] = r0, tile[2] = l1, tile[3] = r1;
                tile[4] = l2, tile[5] = r2, tile[6] = l3, tile[7] = r3;
                for (idx r = 0; r <= last; r++) add_multiple(row(c, i + r) + j, -1, (real *)(tile + 2 * r), width);
            }
        }
    }
#else
    (void)panel;
    for (idx i = 0; i < c.rows; i++)
        for (idx k = 0; k < b.rows; k++) add_multiple(row(c, i), -row(a, i)[k], row(b, k), c.columns);
#endif
}
