/* Some rows of a CSR matrix times a dense one. Each row's sums stay in registers. Indices are clamped, never trusted. */

#include "vector.h"

enum { MOST_VECTORS = 4 };

typedef struct {
    const scalar *values, *dense;
    const uint32_t *columns;
    idx first, last; /* the row's entries */
    idx k, n;        /* the sizes of the dense matrix */
} sparse_row;

INLINED idx clamped(uint32_t index, idx highest) { return (idx)(index < (uint32_t)highest ? index : (uint32_t)highest); }

INLINED vector scaled(scalar factor, vector x) {
#ifdef IS_COMPLEX
    const vector swapped = pick(x, x, part_numbers() ^ 1);
    return __real__ factor * x + __imag__ factor * where((mask)((part_numbers() & 1) == 0), -swapped, swapped);
#else
    return factor * x;
#endif
}

INLINED const scalar *dense_row(sparse_row row, idx entry) { return row.dense + clamped(row.columns[entry], row.k - 1) * row.n; }

/* `count` vectors of a result's row, from `column` on. */
INLINED void sum_vectors(sparse_row row, scalar *y, idx column, int count) {
    vector sums[MOST_VECTORS] = {{0}};
    for (idx entry = row.first; entry < row.last; entry++) {
        const scalar *const x = dense_row(row, entry) + column;
#pragma GCC unroll 4
        for (int i = 0; i < count; i++) sums[i] += scaled(row.values[entry], *vector_at(x + i * LANES));
    }
#pragma GCC unroll 4
    for (int i = 0; i < count; i++) *vector_at(y + column + i * LANES) = sums[i];
}

/* Fewer elements than fill a vector. One copy of a varying size would be a call, which spills every register. */
INLINED void copy_lanes(void *to, const void *from, idx count) {
#pragma GCC unroll 16
    for (int i = 0; i < LANES - 1; i++)
        if (i < count) __builtin_memcpy((scalar *)to + i, (const scalar *)from + i, sizeof(scalar));
}

/* The end of a result's row, which is shorter than a vector. Lanes beyond it are read too, while they stay in the matrix. */
HELPER void sum_tail(const sparse_row *given, scalar *y, idx column) {
    const sparse_row row = *given;
    const scalar *const end = row.dense + row.k * row.n;
    vector sum = {0}, lanes = {0};
    for (idx entry = row.first; entry < row.last; entry++) {
        const scalar *x = dense_row(row, entry) + column;
        if (__builtin_expect(end - x < LANES, 0)) copy_lanes(&lanes, x, end - x), x = (const scalar *)&lanes;
        sum += scaled(row.values[entry], *vector_at(x));
    }
    lanes = sum;
    copy_lanes(y + column, &lanes, row.n - column);
}

INLINED void multiply_row(sparse_row row, scalar *y) {
#ifndef IS_COMPLEX
    if (row.n == 1) { /* two sums, so that an entry need not wait for the one before */
        scalar sums[2] = {0};
        idx entry = row.first;
        for (; entry + 2 <= row.last; entry += 2) {
            sums[0] += row.values[entry] * row.dense[clamped(row.columns[entry], row.k - 1)];
            sums[1] += row.values[entry + 1] * row.dense[clamped(row.columns[entry + 1], row.k - 1)];
        }
        if (entry < row.last) sums[0] += row.values[entry] * row.dense[clamped(row.columns[entry], row.k - 1)];
        *y = sums[0] + sums[1];
        return;
    }
#endif
    idx column = 0;
    for (; column + MOST_VECTORS * LANES <= row.n; column += MOST_VECTORS * LANES) sum_vectors(row, y, column, MOST_VECTORS);
    for (; column + 2 * LANES <= row.n; column += 2 * LANES) sum_vectors(row, y, column, 2);
    for (; column + LANES <= row.n; column += LANES) sum_vectors(row, y, column, 1);
    if (column < row.n) sum_tail(&row, y, column);
}

HELPER void csr_times_dense(const pyxla_call *call) {
    const idx entries = size_at(call, 0), rows = size_at(call, 1), k = size_at(call, 2), n = size_at(call, 3);
    const idx share = size_at(call, 4), tasks = (rows + share - 1) / share;
    const idx matrix = (idx)call->task / tasks, first = (idx)call->task % tasks * share;
    const uint32_t *const starts = (const uint32_t *)call->operands[1] + matrix * (rows + 1);
    scalar *const y = (scalar *)call->results[0] + matrix * rows * n;
    sparse_row row = {(const scalar *)call->operands[0] + matrix * entries, (const scalar *)call->operands[3] + matrix * k * n,
                      (const uint32_t *)call->operands[2] + matrix * entries, 0, 0, k, n};
    for (idx i = first; i < least(first + share, rows); i++) {
        row.first = clamped(starts[i], entries), row.last = clamped(starts[i + 1], entries);
        multiply_row(row, y + i * n);
    }
}
