/* LU factorization with partial pivoting. */

#include "substitution.h"

/* Factors columns `first` up to `end`, to which all earlier columns have been applied. Swaps move whole rows. */
static void factor_columns(matrix a, idx first, idx end, int32_t *pivots, void *panel) {
    const idx steps = least(end, a.rows) - first;
#ifdef LARGE
    if (end - first > 8 && steps > 0) {
        const idx middle = first + least(steps, (end - first + 15) / 16 * 8);
        const matrix upper = block(a, first, middle, middle, end);
        factor_columns(a, first, middle, pivots, panel);
        substitute(block(a, first, middle, first, middle), upper, 1, 1, panel);
        subtract_product(block(a, middle, a.rows, middle, end), block(a, middle, a.rows, first, middle), upper, panel);
        factor_columns(a, middle, end, pivots, panel);
        return;
    }
#endif
    (void)panel;
    for (idx j = first; j < first + steps; j++) {
        scalar *const top = row(a, j);
        idx best = j;
        real largest = rough_magnitude(top[j]);
        for (idx i = j + 1; i < a.rows; i++) {
            const real size = rough_magnitude(row(a, i)[j]);
            if (size > largest) largest = size, best = i;
        }
        pivots[j] = (int32_t)best + 1;
        if (best != j) swap_rows(top, row(a, best), a.columns);
        const scalar divisor = top[j] != 0 ? top[j] : 1;
        for (idx i = j + 1; i < a.rows; i++) {
            scalar *const x = row(a, i);
            const scalar factor = x[j] = over(x[j], divisor);
            for (idx k = j + 1; k < end; k++) x[k] -= times(factor, top[k]);
        }
    }
}

static int lu(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1);
    const matrix a = dense(result(call, 0, m * n), m, n);
    memcpy(a.at, operand(call, 0, m * n), (size_t)(m * n) * sizeof(scalar));
    factor_columns(a, 0, n, int_result(call, 1, least(m, n)), work_space(call));
    int32_t status = 0;
    for (idx j = least(m, n); j-- > 0;)
        if (row(a, j)[j] == 0) status = (int32_t)j + 1;
    *int_result(call, 2, 1) = status;
    return 0;
}
