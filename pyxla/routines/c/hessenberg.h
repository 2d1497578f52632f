/* Reduces a square matrix to zeros below its subdiagonal, by a unitary change of basis. */

#include "reflectors.h"

/* Clears column j, and gives the reflector, which is also stored in the space that it cleared. */
HELPER reflector reduce_column(matrix columns, idx j, scalar *v, scalar *spare) {
    const reflector h = reflector_for(row(columns, j), j + 1, columns.rows, v);
    reflect_right(columns, h, 0, spare);
    reflect_left(adjoint(h), columns, j + 1);
    return h;
}

HELPER void hessenberg(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    scalar *work = work_space(call), *const v = take_row(&work, n), *const spare = take_row(&work, n);
    const matrix columns = take_columns(&work, operand(call, 0, n * n), n, n);
    for (idx j = 0; j < n - 1; j++) result(call, 1, n - 1)[j] = reduce_column(columns, j, v, spare).tau;
    copy_transposed(dense(result(call, 0, n * n), n, n), columns);
}
