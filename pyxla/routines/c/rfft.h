/* The transforms of real rows or columns of length 2n, through those of their n pairs taken as complex numbers. */

#include "butterflies.h"

HELPER void rfft(const pyxla_call *call) {
    const idx n = size_at(call, 0), are_rows = size_at(call, 2);
    const real *const roots = operand(call, 1, 0);
    share s = task_share(call);
    const signals work = prepare_signals(call, (int)n, s.end);
    for (; s.first < s.end; s.first += LANES) {
        const matrix from = some_signals(operand(call, 0, 0), s, 2 * n, 1, are_rows);
        const matrix to = some_signals(result(call, 0, 0), s, n + 1, 2, are_rows);
        lines ahead[] = {lines_of(from, are_rows, 1), lines_of(to, are_rows, 0)};
        if (are_rows) copy_transposed(by_signal(work.points, n, from.rows), from);
        else copy(by_signal(work.points, n, from.columns), from);
        transform(work, n, (circle){roots, 2}, ahead);
        for (idx k = 0; k <= n / 2; k++) {
            point *const low = work.points + work.places[k], *const high = work.points + work.places[n - k];
            untangle(low, high, *low, k ? *high : *low, roots[2 * k + 1], -roots[2 * k]);
        }
        if (are_rows) write_rows(to, work, (real)0.5);
        else write_columns(to, work, (real)0.5, 2);
    }
}
