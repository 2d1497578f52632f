/* The inverse of rfft.h. The spectrum is stored backwards, which makes the forward transform an inverse one. */

#include "butterflies.h"

HELPER void irfft(const pyxla_call *call) {
    const idx n = size_at(call, 0), are_rows = size_at(call, 2);
    const real scale = (real)0.5 / (real)n, *const roots = operand(call, 1, 0);
    share s = task_share(call);
    const signals work = prepare_signals(call, (int)n, s.end);
    point *const points = work.points;
    for (; s.first < s.end; s.first += LANES) {
        const matrix from = some_signals(operand(call, 0, 0), s, n + 1, 2, are_rows);
        const matrix to = some_signals(result(call, 0, 0), s, 2 * n, 1, are_rows);
        lines ahead[] = {lines_of(from, are_rows, 1), lines_of(to, are_rows, 0)};
        if (are_rows) copy_transposed(by_signal(points, n + 1, from.rows), from);
        else read_columns(points, from);
        points[0].y = points[n].y = splat(0);
        for (idx k = 0; k <= n / 2; k++)
            untangle(points + n - k, points + k, points[k], points[n - k], roots[2 * k + 1], roots[2 * k]);
        transform(work, n, (circle){roots, 2}, ahead);
        if (are_rows) write_rows(to, work, scale);
        else write_columns(to, work, scale, 1);
    }
}
