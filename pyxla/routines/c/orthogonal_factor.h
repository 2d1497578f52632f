/* The first n columns of the product of k stored reflectors. */

#include "reflectors.h"

HELPER void orthogonal_factor(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), k = size_at(call, 2);
    const scalar *const stored = operand(call, 0, m * n), *const taus = operand(call, 1, k);
    scalar *work = work_space(call), *const v = take_row(&work, m);
    const matrix columns = take_identity(&work, n, m);
    /* Taken from the last, each reflector finds the columns before its own still as they are in the identity. */
    for (idx j = k; j-- > 0;) reflect_left(unpack_reflector(v, stored + j, n, j, m, taus[j]), columns, j);
    copy_transposed(dense(result(call, 0, m * n), m, n), columns);
}
