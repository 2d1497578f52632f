/* The inverse of rfft.h. The spectrum is stored backwards, which makes the forward transform an inverse one. */

#include "butterflies.h"

HELPER void irfft(const pyxla_call *call) {
    const idx n = size_at(call, 0), count = size_at(call, 1), end = least(count, ((idx)call->task + 1) * GROUP);
    const real scale = (real)0.5 / (real)n, *const roots = operand(call, 2, 0);
    const signals work = prepare_signals(call, (int)n, end);
    point *const points = work.points;
    for (idx first = (idx)call->task * GROUP; first < end; first += LANES) {
        const idx lanes = least(LANES, end - first);
        for (int part = 0; part < 2; part++) {
            const matrix rows = dense(operand(call, part, 0) + first * (n + 1), lanes, n + 1);
            copy_transposed(parts(part ? &points->y : &points->x, n + 1, lanes), rows);
        }
        points[0].y = points[n].y = splat(0);
        for (idx k = 0; k <= n / 2; k++) {
            const point a = points[k], b = points[n - k];
            points[n - k] = untangled(a, b, roots[2 * k + 1], roots[2 * k]);
            points[k] = untangled(b, a, roots[2 * k + 1], -roots[2 * k]);
        }
        transform(points, (int)n, (circle){roots, 2}, work.spare);
        for (idx low = 0; low < n; low += CHUNK) {
            const idx high = least(low + CHUNK, n), start = high - least(CHUNK, n);
            for (idx k = start; k < high; k++) work.spare[k - start] = stretched(points[work.places[k]], scale);
            const matrix to = block(dense(result(call, 0, 0), count, 2 * n), first, first + lanes, 2 * start, 2 * high);
            copy_transposed(to, (matrix){(real *)work.spare, 2 * (high - start), lanes, LANES});
        }
    }
}
