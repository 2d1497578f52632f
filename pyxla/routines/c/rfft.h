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
        for (idx k = 0; k <= n / 2; k++) {
            point *const low = work.points + work.places[k], *const high = work.points + work.places[n - k];
            untangle(low, high, *low, k ? *high : *low, roots[2 * k + 1], -roots[2 * k]);
        }
        write_rows(dense(result(call, 0, 0) + first * (2 * n + 2), lanes, 2 * n + 2), work, (real)0.5, 0);
    }
}
