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

enum { LINE = 64 / sizeof(scalar) };

/* A stride of whole vectors that spreads a column over all the sets of a cache. */
INLINED idx stride_for(idx columns) {
    const idx padded = round_up(columns, LANES);
    return padded % (4 * LINE) ? padded : padded + LINE;
}

/* Takes a matrix from the front of the work space. Zeros fill its rows up to whole vectors, so that no loop needs a
 * remainder. */
HELPER matrix take_matrix(scalar **work, idx rows, idx columns) {
    const matrix a = {*work, rows, columns, stride_for(columns)};
    for (idx i = 0; i < rows; i++) *vector_at(row(a, i) + round_up(columns, LANES) - LANES) = splat(0);
    *work += round_up(rows * a.stride, LINE);
    return a;
}

INLINED void clear(scalar *x, idx count) { __builtin_memset(x, 0, (size_t)count * sizeof(scalar)); }

INLINED void copy_row(scalar *to, const scalar *from, idx count) {
    __builtin_memcpy(to, from, (size_t)count * sizeof(scalar));
}

HELPER matrix take_zeros(scalar **work, idx rows, idx columns) {
    const matrix a = {*work, rows, columns, stride_for(columns)};
    clear(a.at, rows * a.stride);
    *work += round_up(rows * a.stride, LINE);
    return a;
}

INLINED scalar *take_row(scalar **work, idx count) { return take_zeros(work, 1, count).at; }

HELPER void copy(matrix to, matrix from) {
    const idx last = from.columns - LANES;
    for (idx i = 0; last == 0 && i < from.rows; i++) *vector_at(row(to, i)) = *vector_at(row(from, i));
    for (idx i = 0; last != 0 && i < from.rows; i++) {
        const scalar *const x = row(from, i);
        scalar *const y = row(to, i);
        if (last < 0) {
            copy_row(y, x, from.columns);
            continue;
        }
        for (idx j = 0; j < last; j += LANES) *vector_at(y + j) = *vector_at(x + j);
        *vector_at(y + last) = *vector_at(x + last); /* it may overlap the one before */
    }
}

/* Zipping rows, once for each bit of an index, transposes a square of vectors. Shuffles are cheapest within 16 bytes,
 * so the squares of that side are transposed by zips, and then exchanged whole. */
INLINED void transpose_vectors(vector rows[LANES]) {
    enum { SIDE = LANES * sizeof(scalar) < 16 ? LANES : 16 / sizeof(scalar), OTHER = LANES * PARTS };
    const mask lanes = lane_numbers(), parts = part_numbers();
    const mask halved = (lanes & -SIDE) + ((lanes & (SIDE - 1)) >> 1);
    const mask front = halved * PARTS + (parts & (PARTS - 1)) + (lanes & 1) * OTHER;
    vector next[LANES];
#pragma GCC unroll 4
    for (int bit = 1; bit < LANES; bit *= 2) {
        const mask exchanged = parts + ((mask)((lanes & bit) != 0) & (OTHER - bit * PARTS));
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            const int first = (i & -SIDE) + i % SIDE / 2;
            if (bit < SIDE) next[i] = pick(rows[first], rows[first + SIDE / 2], front + i % 2 * (SIDE / 2 * PARTS));
            else next[i] = pick(rows[i & ~bit], rows[i | bit], exchanged + (i & bit) * PARTS);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) rows[i] = next[i];
    }
}

INLINED void transpose_square(scalar *to, idx to_stride, const scalar *from, idx from_stride) {
    vector rows[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) rows[i] = *vector_at(from + i * from_stride);
    transpose_vectors(rows);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) *vector_at(to + i * to_stride) = rows[i];
}

HELPER void copy_transposed(matrix to, matrix from) {
    if (from.rows >= LANES && from.columns >= LANES) { /* the last squares overlap those before */
        for (idx i = 0; i < from.rows; i += LANES) {
            for (idx j = 0; j < from.columns; j += LANES) {
                const idx top = least(i, from.rows - LANES), left = least(j, from.columns - LANES);
                transpose_square(row(to, left) + top, to.stride, row(from, top) + left, from.stride);
            }
        }
        return;
    }
    for (idx i = 0; i < from.rows; i++)
        for (idx j = 0; j < from.columns; j++) row(to, j)[i] = row(from, i)[j];
}
