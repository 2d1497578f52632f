/* Exact changes of basis that make a matrix's eigenvalues easier to find. Matrices are kept as their columns. */

#include "reflectors.h"

INLINED scalar *cell(matrix columns, idx i, idx j) { return row(columns, j) + i; }

/* Scales columns up and rows down by powers of two until each pair is of like size. `spare` has room for a row. */
HELPER void equilibrate(matrix a, real *scales, scalar *spare) {
    const idx n = a.rows;
    for (int sweep = 0, changed = 1; changed && sweep < 200; sweep++) {
        changed = 0;
        for (idx j = 0; j < n; j++) {
            for (idx k = 0; k < n; k++) spare[k] = *cell(a, j, k);
            const real down = norm(row(a, j), n), along = norm(spare, n);
            const real factor = along > 4 * down ? 2 : down > 4 * along ? (real)0.5 : 1, total = scales[j] * factor;
            if (factor == 1 || down == 0 || along == 0 || total <= (real)0x1p-30 || total >= (real)0x1p30) continue;
            scale_row(row(a, j), factor, n);
            for (idx k = 0; k < n; k++) *cell(a, j, k) *= 1 / factor;
            scales[j] = total, changed = 1;
        }
    }
}

/* The first of the rows from the bottom, or of the columns from the left, that has nothing off the diagonal between
 * `low` and `end`; or -1. */
HELPER idx find_isolated(matrix a, idx low, idx end, int among_rows) {
    for (idx step = 0; step < end - low; step++) {
        const idx j = among_rows ? end - 1 - step : low + step;
        idx k = low;
        while (k < end && (k == j || *(among_rows ? cell(a, j, k) : cell(a, k, j)) == 0)) k++;
        if (k == end) return j;
    }
    return -1;
}

HELPER void exchange_axes(matrix a, matrix z, idx i, idx j) {
    swap_rows(row(a, i), row(a, j), a.columns);
    swap_rows(row(z, i), row(z, j), z.columns);
    for (idx k = 0; k < a.rows; k++) {
        const scalar kept = *cell(a, i, k);
        *cell(a, i, k) = *cell(a, j, k), *cell(a, j, k) = kept;
    }
}

/* Moves such rows to the bottom and such columns to the left, where their eigenvalues stand as they are. */
HELPER void isolate_eigenvalues(matrix a, matrix z) {
    idx low = 0, end = a.rows, j;
    while ((j = find_isolated(a, low, end, 1)) >= 0) exchange_axes(a, z, j, --end);
    while ((j = find_isolated(a, low, end, 0)) >= 0) exchange_axes(a, z, j, low++);
}
