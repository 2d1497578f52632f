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

/* The vector at x, of which the lanes from `end` on are zeros. */
HELPER vector load_before(const scalar *x, const scalar *end) {
    vector v = {0};
    __builtin_memcpy(&v, x, (size_t)(end - x) * sizeof(scalar));
    return v;
}

/* `count` vectors of a result's row, from `column` on. A single one may overhang the row. */
INLINED void sum_vectors(sparse_row row, scalar *y, idx column, int count) {
    const scalar *const end = row.dense + row.k * row.n;
    vector sums[MOST_VECTORS] = {{0}};
    for (idx entry = row.first; entry < row.last; entry++) {
        const scalar *const x = row.dense + clamped(row.columns[entry], row.k - 1) * row.n + column;
        const int fits = count > 1 || __builtin_expect(end - x >= LANES, 1);
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            sums[i] += scaled(row.values[entry], fits ? *vector_at(x + i * LANES) : load_before(x, end));
    }
    if (row.n - column < LANES) {
        const vector sum = sums[0];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) /* one copy of a varying size takes far longer */
            if (i < row.n - column) __builtin_memcpy(y + column + i, (const char *)&sum + i * sizeof(scalar), sizeof(scalar));
        return;
    }
#pragma GCC unroll 4
    for (int i = 0; i < count; i++) *vector_at(y + column + i * LANES) = sums[i];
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
    for (; column < row.n; column += LANES) sum_vectors(row, y, column, 1);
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
