#include "product.h"

/* Overwrites b with the x of a x = b, for a triangular a. A large system is halved, which leaves mostly products. */
HELPER void substitute(matrix a, matrix b, int lower, int unit, void *panel) {
    const idx m = b.rows, n = b.columns;
#ifdef LARGE
    if (m > 8) {
        const idx half = (m + 7) / 8 * 4;
        const idx first = lower ? 0 : half, first_end = lower ? half : m;
        const idx second = lower ? half : 0, second_end = lower ? m : half;
        const matrix known = block(b, first, first_end, 0, n), rest = block(b, second, second_end, 0, n);
        substitute(block(a, first, first_end, first, first_end), known, lower, unit, panel);
        subtract_product(rest, block(a, second, second_end, first, first_end), known, panel);
        substitute(block(a, second, second_end, second, second_end), rest, lower, unit, panel);
        return;
    }
#endif
    (void)panel;
    for (idx step = 0; step < m; step++) {
        const idx i = lower ? step : m - 1 - step, first = lower ? 0 : i + 1;
        for (idx k = first; k < first + step; k++) add_multiple(row(b, i), -row(a, i)[k], row(b, k), n);
        if (!unit) divide_row(row(b, i), row(a, i)[i], n);
    }
}
