/* Complex transforms of the rows or columns of a batch of matrices. */

#include "butterflies.h"

/* Each point is twisted by two roots, one for its lane and one for its group. */
HELPER void twist(point *points, idx n, const real *of_lanes, const real *of_group) {
    for (idx j = 0; j < n; j++) {
        const point lanes = unzipped(of_lanes + 2 * j * GROUP);
        points[j] = turned(points[j], rotated(lanes, of_group[2 * j], of_group[2 * j + 1]));
    }
}

/* Shuffles are cheapest within 16 bytes. These leave the lanes out of order, and put them back. */
enum { PIECE = LANES * sizeof(real) < 16 ? LANES : 16 / sizeof(real) };

INLINED point unzipped_in_pieces(const real *x) {
    const mask twice = (lane_numbers() & (PIECE - 1)) * 2;
    const mask even = (lane_numbers() & -PIECE) + (twice & (PIECE - 1)) + ((mask)(twice >= PIECE) & LANES);
    const vector a = *vector_at(x), b = *vector_at(x + LANES);
    return (point){pick(a, b, even), pick(a, b, even + 1)};
}

INLINED void zip_in_pieces(real *x, point a) {
    const mask front = (lane_numbers() & -PIECE) + ((lane_numbers() & (PIECE - 1)) >> 1) + (lane_numbers() & 1) * LANES;
    *vector_at(x) = pick(a.x, a.y, front), *vector_at(x + LANES) = pick(a.x, a.y, front + (PIECE + 1) / 2);
}

/* For whole vectors of columns, and a power of two: the first pass reads them, and the last writes them. */
HELPER void transform_columns(matrix to, matrix from, signals work, const real *roots, idx is_inverse, lines *ahead) {
    const idx n = from.rows, quarter = n / 4, far = quarter * from.stride, way = is_inverse ? -1 : 1;
    const real scale = is_inverse ? 1 / (real)n : 1;
    for (idx j = 0; j < quarter; j++) {
        const real *const x = row(from, j);
        const four in = {unzipped_in_pieces(x), unzipped_in_pieces(x + far), unzipped_in_pieces(x + 2 * far),
                         unzipped_in_pieces(x + 3 * far)};
        const twiddles w = twiddles_at((circle){roots, 1}, j);
        if (j) store_four(work.points + j, quarter, butterfly_4(in), &w);
        else store_four(work.points, quarter, butterfly_4(in), NULL);
    }
    passes(work.points, (int)n, (int)quarter, 4, (circle){roots, 4}, work.spare, ahead);
    for (idx j = 0; j < quarter; j++) {
        const idx k = way * j & (n - 1);
        const four out = butterfly_4(four_at(work.points + work.places[k], 1));
        real *const x = row(to, way * (j + quarter) & (n - 1));
        zip_in_pieces(row(to, k), stretched(out.p, scale)), zip_in_pieces(x, stretched(out.q, scale));
        zip_in_pieces(x + way * far, stretched(out.r, scale)), zip_in_pieces(x + 2 * way * far, stretched(out.s, scale));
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
        if (!rows_out && !is_twisted && from.columns == 2 * LANES && n >= 16 && !(n & (n - 1))) {
            transform_columns(to, from, work, roots, is_inverse, ahead);
            continue;
        }
        if (rows_in) copy_transposed(by_signal(work.points, n, from.rows), from);
        else read_columns(work.points, from);
        if (is_twisted)
            twist(work.points, n, roots + 2 * (n + s.first % GROUP), roots + 2 * n * (1 + GROUP + s.first / GROUP));
        transform(work, n, (circle){roots, 1}, ahead);
        if (rows_out) write_rows(to, work, scale);
        else write_columns(to, work, scale, 2);
    }
}
