#include "substitution.h"

static int triangular_solve(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1);
    const matrix a = dense((scalar *)operand(call, 0, m * m), m, m), x = dense(result(call, 0, m * n), m, n);
    memcpy(x.at, operand(call, 1, m * n), (size_t)(m * n) * sizeof(scalar));
    substitute(a, x, size_at(call, 2) != 0, size_at(call, 3) != 0, work_space(call));
    return 0;
}
