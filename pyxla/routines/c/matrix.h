/* Matrices, and copies between the dense ones of a call and the padded ones that routines work in. */

#include "vector.h"

typedef struct {
    scalar *at;
    idx rows, columns, stride;
} matrix;

INLINED matrix dense(const scalar *at, idx rows, idx columns) { return (matrix){(scalar *)at, rows, columns, columns}; }
INLINED scalar *row(matrix a, idx i) { return a.at + i * a.stride; }

/* Rows `top` up to `bottom` and columns `left` up to `right`. */
INLINED matrix block(matrix a, idx top, idx bottom, idx left, idx right) {
    return (matrix){top < bottom ? row(a, top) + left : a.at, bottom - top, right - left, a.stride};
}

/* Takes a matrix from the front of the work space. Zeros fill its rows up to whole vectors, so that no loop needs a
 * remainder, and its stride spreads a column over all the sets of a cache. */
HELPER matrix take_matrix(scalar **work, idx rows, idx columns) {
    const idx padded = round_up(columns, LANES), line = 64 / sizeof(scalar);
    const matrix a = {*work, rows, columns, padded % (4 * line) ? padded : padded + line};
    for (idx i = 0; i < rows; i++) *vector_at(row(a, i) + padded - LANES) = splat(0);
    *work += rows * a.stride;
    return a;
}

HELPER void copy(matrix to, matrix from) {
    const idx last = from.columns - LANES;
    for (idx i = 0; i < from.rows; i++) {
        const scalar *const x = row(from, i);
        scalar *const y = row(to, i);
        if (last < 0) memcpy(y, x, (size_t)from.columns * sizeof(scalar));
        for (idx j = 0; last >= 0 && j < from.columns; j += LANES) /* the last vector overlaps the one before */
            *vector_at(y + least(j, last)) = *vector_at(x + least(j, last));
    }
}

/* Zipping the first half of the rows with the second, once for each bit of an index, transposes a square of vectors. */
INLINED void transpose_square(scalar *to, idx to_stride, const scalar *from, idx from_stride) {
    const mask lanes = lane_numbers();
    const mask front = (lanes >> 1) * PARTS + (part_numbers() & (PARTS - 1)) + (lanes & 1) * (LANES * PARTS);
    vector rows[LANES], zipped[LANES + 1];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) rows[i] = *vector_at(from + i * from_stride);
#pragma GCC unroll 4
    for (int done = 1; done < LANES; done *= 2) {
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = pick(rows[i], rows[i + LANES / 2], front);
            zipped[2 * i + 1] = pick(rows[i], rows[i + LANES / 2], front + LANES / 2 * PARTS);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) *vector_at(to + i * to_stride) = rows[i];
}

HELPER void copy_transposed(matrix to, matrix from) {
    if (from.rows < LANES || from.columns < LANES) {
        for (idx i = 0; i < from.rows; i++)
            for (idx j = 0; j < from.columns; j++) row(to, j)[i] = row(from, i)[j];
        return;
    }
    for (idx i = 0; i < from.rows; i += LANES) {
        for (idx j = 0; j < from.columns; j += LANES) {
            const idx top = least(i, from.rows - LANES), left = least(j, from.columns - LANES); /* the last overlap */
            transpose_square(row(to, left) + top, to.stride, row(from, top) + left, from.stride);
        }
    }
}
