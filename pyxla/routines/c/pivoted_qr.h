/* QR factorization with pivoting. The columns that the second operand marks come first; then always the longest. */

#include "reflectors.h"

HELPER idx choose_column(matrix columns, idx j, const scalar *marks, const int32_t *order) {
    for (idx k = j; k < columns.rows; k++)
        if (marks[order[k] - 1] != 0) return k;
    idx best = j;
    real longest = 0;
    for (idx k = j; k < columns.rows; k++) {
        const real length = norm(row(columns, k) + j, columns.columns - j);
        if (length > longest) longest = length, best = k;
    }
    return best;
}

HELPER void pivoted_qr(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1);
    scalar *work = work_space(call), *const v = take_row(&work, m), *const taus = result(call, 2, least(m, n));
    const matrix columns = take_columns(&work, operand(call, 0, m * n), m, n);
    int32_t *const order = int_result(call, 1, n);
    for (idx j = 0; j < n; j++) order[j] = (int32_t)j + 1;
    for (idx j = 0; j < least(m, n); j++) {
        const idx chosen = choose_column(columns, j, operand(call, 1, n), order);
        const int32_t number = order[chosen];
        order[chosen] = order[j], order[j] = number;
        if (chosen != j) swap_rows(row(columns, j), row(columns, chosen), m);
        const reflector h = reflector_for(row(columns, j), j, m, v);
        reflect_left(adjoint(h), columns, j + 1);
        taus[j] = h.tau;
    }
    copy_transposed(dense(result(call, 0, m * n), m, n), columns);
}
