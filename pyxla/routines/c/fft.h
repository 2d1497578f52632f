/* Complex transforms of the rows or columns of a batch of matrices. */

#include "butterflies.h"

/* Each point is twisted by two roots, one for its lane and one for its group. */
HELPER void twist(point *points, idx n, const real *of_lanes, const real *of_group) {
    for (idx j = 0; j < n; j++) {
        const point lanes = unzipped(of_lanes + 2 * j * GROUP);
        points[j] = turned(points[j], rotated(lanes, of_group[2 * j], of_group[2 * j + 1]));
    }
}

HELPER void fft(const pyxla_call *call) {
    const idx n = size_at(call, 0), is_inverse = size_at(call, 2);
    const idx rows_in = size_at(call, 3), rows_out = size_at(call, 4), is_twisted = size_at(call, 5);
    const real *const roots = operand(call, 1, 0);
    share s = task_share(call);
    const signals work = prepare_signals(call, (int)n, s.end);
    /* The inverse transform is the forward one, read backwards and divided by n. */
    const real scale = is_inverse ? 1 / (real)n : 1;
    for (idx k = 1; is_inverse && k < n - k; k++) {
        const int32_t place = work.places[k];
        work.places[k] = work.places[n - k], work.places[n - k] = place;
    }
    for (; s.first < s.end; s.first += LANES) {
        const matrix from = some_signals(operand(call, 0, 0), s, n, 2, rows_in);
        const matrix to = some_signals(result(call, 0, 0), s, n, 2, rows_out);
        lines ahead[] = {lines_of(from, rows_in, 1), lines_of(to, rows_out, 0)};
        if (rows_in) copy_transposed(by_signal(work.points, n, from.rows), from);
        else read_columns(work.points, from);
        if (is_twisted)
            twist(work.points, n, roots + 2 * (n + s.first % GROUP), roots + 2 * n * (1 + GROUP + s.first / GROUP));
        transform(work.points, (int)n, (circle){roots, 1}, work.spare, ahead);
        if (rows_out) write_rows(to, work, scale);
        else write_columns(to, work, scale, 2);
    }
}
