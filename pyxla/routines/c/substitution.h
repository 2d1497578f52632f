/* Forward substitution, which LU and triangular solves share. */

#include "rows.h"
#ifndef IS_SMALL
#include "gemm.h"
#endif

/* Overwrites b with the x of a x = b, for a lower triangular a. Cutting up a large system leaves mostly GEMMs. */
HELPER void substitute(const pyxla_call *call, view a, matrix b, int has_unit_diagonal) {
    const idx m = b.rows, n = round_up(b.columns, LANES);
#ifndef IS_SMALL
    if (m > HEIGHT) {
        const idx middle = cut(m);
        substitute(call, a, block(b, 0, middle, 0, n), has_unit_diagonal);
        gemm(call, block(b, middle, m, 0, n), -1, view_from(a, middle, 0), view_of(b), middle);
        substitute(call, view_from(a, middle, middle), block(b, middle, m, 0, n), has_unit_diagonal);
        return;
    }
#endif
    (void)call;
    for (idx i = 0; i < m; i++) {
        subtract_rows(row(b, i), view_from(a, i, 0), block(b, 0, i, 0, n));
        if (!has_unit_diagonal) scale_row(row(b, i), over(1, entry(a, i, i)), n);
    }
}
