/* Complex transforms of the rows or columns of a batch of matrices. A task has GROUP signals of one matrix. */

#include "butterflies.h"

HELPER void twist(point *points, idx n, const real *of_lanes, const real *of_group) {
    for (idx j = 0; j < n; j++, of_lanes += 2 * GROUP) {
        const point lanes = {*vector_at(of_lanes), *vector_at(of_lanes + GROUP)};
        const point a = points[j], b = rotated(lanes, of_group[2 * j], of_group[2 * j + 1]);
        points[j] = (point){a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
    }
}

HELPER void fft(const pyxla_call *call) {
    const idx n = size_at(call, 0), count = size_at(call, 1), rows_in = size_at(call, 2), rows_out = size_at(call, 3);
    const idx groups = (count + GROUP - 1) / GROUP, group = (idx)call->task % groups;
    const idx offset = (idx)call->task / groups * n * count, end = least(count, (group + 1) * GROUP);
    const real scale = *operand(call, 2, 0), *const roots = operand(call, 2, 0) + 1;
    const signals work = prepare_signals(call, (int)n, end);
    for (idx first = group * GROUP; first < end; first += LANES) {
        const idx lanes = least(LANES, end - first);
        for (int part = 0; part < 2; part++) {
            const real *const from = operand(call, part, 0) + offset;
            const matrix to = parts(part ? &work.points->y : &work.points->x, n, lanes);
            if (rows_in) copy_transposed(to, dense(from + first * n, lanes, n));
            else copy(to, block(dense(from, n, count), 0, n, first, first + lanes));
        }
        if (size_at(call, 4)) twist(work.points, n, roots + 2 * n + first % GROUP, roots + 2 * n * (1 + GROUP + group));
        transform(work.points, (int)n, (circle){roots, 1}, work.spare);
        for (idx low = 0; low < n; low += CHUNK) {
            const idx high = least(low + CHUNK, n), start = high - least(CHUNK, n);
            for (idx k = start; k < high; k++) work.spare[k - start] = stretched(work.points[work.places[k]], scale);
            for (int part = 0; part < 2; part++) {
                real *const to = result(call, part, 0) + offset;
                const matrix from = parts(part ? &work.spare->y : &work.spare->x, high - start, lanes);
                if (rows_out) copy_transposed(block(dense(to, count, n), first, first + lanes, start, high), from);
                else copy(block(dense(to, n, count), start, high, first, first + lanes), from);
            }
        }
    }
}
