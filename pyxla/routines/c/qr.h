/* QR factorization. The factors come out transposed, so that each reflector lies in a row. */

#include "reflections.h"

/* Factors columns `first` up to `end`, to which all earlier ones have been applied. */
HELPER void factor_qr(const pyxla_call *call, matrix columns, idx first, idx end, scalar *taus, scalar *work) {
    const idx m = columns.columns;
#ifndef IS_SMALL
    /* Columns are taken one by one once they are few, or fit in the first-level cache. */
    while (first < m && end - first > 8 && (size_t)((end - first) * (m - first)) > 24576 / sizeof(scalar)) {
        const idx middle = least(first + (end - first > 2 * BLOCK ? BLOCK : round_up((end - first) / 2, 8)), m);
        const reflections panel = {view_of(columns), taus, first, middle, 0};
        factor_qr(call, columns, first, middle, taus, work);
        reflect_all(call, panel, block(columns, middle, end, 0, m), ADJOINT, work);
        first = middle;
    }
#endif
    (void)call;
    for (idx j = first; j < least(end, m); j++) {
        const reflector h = reflector_for(row(columns, j), j, m, work);
        reflect_left(adjoint(h), block(columns, 0, end, 0, m), j + 1);
        taus[j] = h.tau;
    }
}

HELPER void qr(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1);
    scalar *work = work_space(call);
    const matrix columns = take_matrix(&work, n, m);
    if (size_at(call, 2)) copy(columns, dense(operand(call, 0, m * n), n, m));
    else copy_transposed(columns, dense(operand(call, 0, m * n), m, n));
    factor_qr(call, columns, 0, n, result(call, 1, least(m, n)), work);
    copy(dense(result(call, 0, m * n), n, m), columns);
}
