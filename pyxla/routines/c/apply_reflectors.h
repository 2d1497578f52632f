/* Multiplies an m x p matrix by the product of k stored reflectors, or by its adjoint. */

#include "reflections.h"

HELPER void apply_reflectors(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), k = size_at(call, 2), p = size_at(call, 3);
    const reflections q = {{operand(call, 0, m * n), m, 1, 0}, operand(call, 1, k), 0, k, 0};
    scalar *work = work_space(call);
    const matrix columns = take_columns(&work, operand(call, 2, m * p), m, p);
    reflect_all(call, q, columns, size_at(call, 4) ? ADJOINT : PLAIN, work);
    copy_transposed(dense(result(call, 0, m * p), m, p), columns);
}
