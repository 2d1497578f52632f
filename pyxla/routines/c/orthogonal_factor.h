/* The first n columns of the product of k stored reflectors. */

#include "reflections.h"

HELPER void orthogonal_factor(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), k = size_at(call, 2);
    const reflections q = {{operand(call, 0, m * n), m, 1, 0}, operand(call, 1, k), 0, k, 0};
    scalar *work = work_space(call);
    const matrix columns = take_identity(&work, n, m);
    reflect_all(call, q, columns, ON_IDENTITY, work);
    copy_transposed(dense(result(call, 0, m * n), m, n), columns);
}
