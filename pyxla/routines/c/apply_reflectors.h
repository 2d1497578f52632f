/* Multiplies an m x p matrix by the product of k stored reflectors, or by its adjoint. */

#include "reflectors.h"

HELPER void apply_reflectors(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), k = size_at(call, 2), p = size_at(call, 3);
    const idx is_adjoint = size_at(call, 4);
    const scalar *const stored = operand(call, 0, m * n), *const taus = operand(call, 1, k);
    scalar *work = work_space(call), *const v = take_row(&work, m);
    const matrix columns = take_columns(&work, operand(call, 2, m * p), m, p);
    for (idx step = 0; step < k; step++) {
        const idx j = is_adjoint ? step : k - 1 - step;
        const reflector h = unpack_reflector(v, stored + j, n, j, m, taus[j]);
        reflect_left(is_adjoint ? adjoint(h) : h, columns, 0);
    }
    copy_transposed(dense(result(call, 0, m * p), m, p), columns);
}
