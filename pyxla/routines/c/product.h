/* The matrix product that does nearly all the work of a large elimination. */

#include "rows.h"

enum { HEIGHT = 4 };                          /* of a tile, in rows */
enum { WIDEST = VECTOR_BYTES == 64 ? 4 : 2 }; /* in vectors: the tile takes half of the registers */
enum { DEPTH = 96 };                          /* rows of b that stay in the first-level cache */

/* Where to cut `count` rows in two: in half while they are many, and then before the last tile. */
INLINED idx cut(idx count) { return count > 64 ? round_up(count / 2, 32) : (count - 1) & -(idx)HEIGHT; }

INLINED void subtract_tile(scalar *c, idx stride, idx height, view a, matrix b, int width) {
    const scalar *left[HEIGHT];
    vector sums[HEIGHT][WIDEST];
#pragma GCC unroll 4
    for (int i = 0; i < HEIGHT; i++) {
        left[i] = a.at + least(i, height - 1) * a.down;
#pragma GCC unroll 4
        for (int j = 0; j < width; j++) sums[i][j] = splat(0);
    }
    const real sign = a.is_conjugated ? -1 : 1;
    for (idx k = 0; k < b.rows; k++) {
#pragma GCC unroll 4
        for (int j = 0; j < width; j++) {
            const vector right = *vector_at(row(b, k) + j * LANES);
#pragma GCC unroll 4
            for (int i = 0; i < HEIGHT; i++) {
                sums[i][j] += re(left[i][k * a.right]) * right;
                if (PARTS == 2) sums[i][j] += im(left[i][k * a.right]) * (sign * times_i(right));
            }
        }
    }
#pragma GCC unroll 4
    for (int i = 0; i < HEIGHT; i++) {
        if (i == height) break;
#pragma GCC unroll 4
        for (int j = 0; j < width; j++) *vector_at(c + i * stride + j * LANES) -= sums[i][j];
    }
}

/* c -= a b */
HELPER void subtract_product(matrix c, view a, matrix b) {
    for (idx k = 0; k < b.rows; k += DEPTH) {
        for (idx j = 0, width; j < c.columns; j += width * LANES) {
            width = c.columns - j > (WIDEST - 1) * LANES ? WIDEST : c.columns - j > LANES ? 2 : 1;
            const matrix strip = block(b, k, least(k + DEPTH, b.rows), j, j + width * LANES);
            for (idx i = 0; i < c.rows; i += HEIGHT) {
                scalar *const tile = row(c, i) + j;
                if (width == WIDEST) subtract_tile(tile, c.stride, c.rows - i, view_from(a, i, k), strip, WIDEST);
                else if (width == 2) subtract_tile(tile, c.stride, c.rows - i, view_from(a, i, k), strip, 2);
                else subtract_tile(tile, c.stride, c.rows - i, view_from(a, i, k), strip, 1);
            }
        }
    }
}
