/* Forward substitution, which LU and triangular solves share. */

#include "product.h"

/* Overwrites b with the x of a x = b, for a lower triangular a. Cutting up a large system leaves mostly products. */
HELPER void substitute(view a, matrix b, int has_unit_diagonal) {
    const idx m = b.rows, n = b.columns;
#ifdef IS_LARGE
    if (m > HEIGHT) {
        const idx middle = cut(m);
        substitute(a, block(b, 0, middle, 0, n), has_unit_diagonal);
        subtract_product(block(b, middle, m, 0, n), view_from(a, middle, 0), block(b, 0, middle, 0, n));
        substitute(view_from(a, middle, middle), block(b, middle, m, 0, n), has_unit_diagonal);
        return;
    }
#endif
    for (idx i = 0; i < m; i++) {
        subtract_rows(row(b, i), view_from(a, i, 0), block(b, 0, i, 0, n));
        if (!has_unit_diagonal) scale_row(row(b, i), over(1, entry(a, i, i)), n);
    }
}
