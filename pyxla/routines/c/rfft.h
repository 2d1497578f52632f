/* The transforms of real rows of length 2n, through those of their n pairs taken as complex numbers. */

#include "butterflies.h"

HELPER void rfft(const pyxla_call *call) {
    const idx n = size_at(call, 0), count = size_at(call, 1), end = least(count, ((idx)call->task + 1) * GROUP);
    const real *const roots = operand(call, 1, 0);
    const signals work = prepare_signals(call, (int)n, end);
    for (idx first = (idx)call->task * GROUP; first < end; first += LANES) {
        const idx lanes = least(LANES, end - first);
        const matrix rows = dense(operand(call, 0, 0) + first * 2 * n, lanes, 2 * n);
        copy_transposed(by_signal(work.points, n, lanes), rows);
        transform(work.points, (int)n, (circle){roots, 2}, work.spare);
        for (idx start = 0, high; start <= n; start = high) {
            high = chunk_end(start, n + 1);
            for (idx k = start; k < high; k++) {
                const point a = work.points[work.places[k < n ? k : 0]], b = work.points[work.places[k ? n - k : 0]];
                work.spare[k - start] = stretched(untangled(a, b, roots[2 * k + 1], -roots[2 * k]), (real)0.5);
            }
            const matrix to = dense(result(call, 0, 0), count, 2 * n + 2);
            copy_transposed(block(to, first, end, 2 * start, 2 * high), by_signal(work.spare, high - start, lanes));
        }
    }
}
