/* The inverse of rfft.h. The spectrum is stored backwards, which makes the forward transform an inverse one. */

#include "butterflies.h"

HELPER void irfft(const pyxla_call *call) {
    const idx n = size_at(call, 0), count = size_at(call, 1), end = least(count, ((idx)call->task + 1) * GROUP);
    const real scale = (real)0.5 / (real)n, *const roots = operand(call, 1, 0);
    const signals work = prepare_signals(call, (int)n, end);
    point *const points = work.points;
    for (idx first = (idx)call->task * GROUP; first < end; first += LANES) {
        const idx lanes = least(LANES, end - first);
        const matrix rows = dense(operand(call, 0, 0) + first * (2 * n + 2), lanes, 2 * n + 2);
        copy_transposed(by_signal(points, n + 1, lanes), rows);
        points[0].y = points[n].y = splat(0);
        for (idx k = 0; k <= n / 2; k++)
            untangle(points + n - k, points + k, points[k], points[n - k], roots[2 * k + 1], roots[2 * k]);
        transform(points, (int)n, (circle){roots, 2}, work.spare);
        write_rows(dense(result(call, 0, 0) + first * 2 * n, lanes, 2 * n), work, scale, 0);
    }
}
