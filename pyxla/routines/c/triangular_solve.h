/* Solves a triangular system. A task has a strip of the columns of one right-hand side. */

#include "substitution.h"

HELPER void triangular_solve(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), is_lower = size_at(call, 2), is_unit = size_at(call, 3);
    const idx is_transposed = size_at(call, 4), width = size_at(call, 5);
    const idx strips = (n + width - 1) / width, number = (idx)call->task / strips;
    const idx left = (idx)call->task % strips * width, right = least(left + width, n);
    view a = {operand(call, 0, 0) + number * m * m, is_transposed ? 1 : m, is_transposed ? m : 1, 0};
    const matrix b = block(dense(operand(call, 1, 0) + number * m * n, m, n), 0, m, left, right);
    const matrix solution = block(dense(result(call, 0, 0) + number * m * n, m, n), 0, m, left, right);
    /* An upper triangle is a lower one whose indices run backwards. */
    if (!is_lower) a = (view){view_from(a, m - 1, m - 1).at, -a.down, -a.right, 0};
#ifdef IS_SMALL
    if (n == 1) { /* a vector would be mostly idle */
        const idx way = is_lower ? 1 : -1;
        scalar *const x = solution.at + (is_lower ? 0 : m - 1);
        copy_row(solution.at, b.at, m);
        for (idx i = 0; i < m; i++) {
            const scalar known = x[i * way] = is_unit ? x[i * way] : times(x[i * way], over(1, entry(a, i, i)));
            for (idx k = i + 1; k < m; k++) x[k * way] -= times(entry(a, k, i), known);
        }
        return;
    }
#endif
    scalar *work = work_space(call);
    const matrix x = take_matrix(&work, m, right - left);
    copy(x, b);
    substitute(call, a, is_lower ? x : (matrix){row(x, m - 1), m, x.columns, -x.stride}, is_unit != 0);
    copy(solution, x);
}
