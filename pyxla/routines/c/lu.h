/* LU factorization with partial pivoting. */

#include "substitution.h"

enum { NARROW = LANES > 4 ? LANES : 4 }; /* columns that are eliminated one by one */

INLINED idx find_pivot(matrix a, idx j) {
    idx best = j;
    real largest = rough_magnitude(row(a, j)[j]);
    for (idx i = j + 1; i < a.rows; i++) {
        const real size = rough_magnitude(row(a, i)[j]);
        best = size > largest ? i : best;
        largest = greater(largest, size);
    }
    return best;
}

/* Turns column j below the diagonal into multipliers, and updates the columns after it up to `end`. */
INLINED void eliminate(matrix a, idx j, idx end) {
    const idx left = vector_start(j), next = left + LANES;
    const scalar *const top = row(a, j), divisor = top[j] != 0 ? top[j] : 1;
    const mask is_changed = lanes_from(j - left), is_after = lanes_from(j - left + 1);
    /* With 1 in the pivot's lane, the same update leaves the multiplier there. */
    const vector ones = where(is_imaginary(), splat(0), splat(1));
    const vector pivot_row = where(is_after, -*vector_at(top + left), ones);
    for (idx i = j + 1; i < a.rows; i++) {
        scalar *const x = row(a, i);
        const scalar multiplier = over(x[j], divisor);
        const vector old = *vector_at(x + left), rest = where(is_after, old, splat(0));
        *vector_at(x + left) = where(is_changed, plus_scaled(rest, multiplier, pivot_row), old);
        add_multiple(x + next, -multiplier, top + next, end - next);
    }
}

/* Factors columns `first` up to `end`, to which all earlier columns have been applied. Swaps move whole rows. */
HELPER void factor_columns(const pyxla_call *call, matrix a, idx first, idx end, int32_t *pivots) {
#ifndef IS_SMALL
    if (end - first > NARROW && first < a.rows) {
        const idx middle = first + round_up((end - first) / 2, NARROW), bottom = least(middle, a.rows);
        const matrix upper = block(a, first, bottom, middle, end);
        const matrix rest = block(a, bottom, a.rows, middle, round_up(end, LANES));
        factor_columns(call, a, first, middle, pivots);
        substitute(call, view_from(view_of(a), first, first), upper, 1);
        gemm(call, rest, -1, view_of(block(a, bottom, a.rows, first, middle)), view_of(upper), upper.rows);
        factor_columns(call, a, middle, end, pivots);
        return;
    }
#endif
    (void)call;
    for (idx j = first; j < least(end, a.rows); j++) {
        const idx pivot = find_pivot(a, j);
        pivots[j] = (int32_t)pivot + 1;
        swap_rows(row(a, j), row(a, pivot), a.columns);
        eliminate(a, j, end);
    }
}

HELPER void lu(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1);
    scalar *work = work_space(call);
    const matrix a = take_matrix(&work, m, n);
    copy(a, dense(operand(call, 0, m * n), m, n));
    factor_columns(call, a, 0, n, int_result(call, 1, least(m, n)));
    copy(dense(result(call, 0, m * n), m, n), a);
    int32_t status = 0;
    for (idx j = least(m, n); j-- > 0;)
        if (row(a, j)[j] == 0) status = (int32_t)j + 1;
    *int_result(call, 2, 1) = status;
}
