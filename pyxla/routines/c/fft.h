/* Complex transforms of the rows or columns of a batch of matrices. A task has GROUP signals of one matrix. */

#include "butterflies.h"

/* In a row of memory, the two parts of each signal are neighbours. `column_in_lane` says where the signals go. */
INLINED point unzipped(const real *x) {
    const mask twice = (lane_numbers() & (PIECE - 1)) * 2;
    const mask even = (lane_numbers() & -PIECE) + (twice & (PIECE - 1)) + ((mask)(twice >= PIECE) & LANES);
    const vector a = *vector_at(x), b = *vector_at(x + LANES);
    return (point){pick(a, b, even), pick(a, b, even + 1)};
}

INLINED void zip(real *x, point a) {
    const mask front = (lane_numbers() & -PIECE) + ((lane_numbers() & (PIECE - 1)) >> 1) + (lane_numbers() & 1) * LANES;
    *vector_at(x) = pick(a.x, a.y, front), *vector_at(x + LANES) = pick(a.x, a.y, front + (PIECE + 1) / 2);
}

/* The rows of some columns lie too far apart for the processor to foresee them. */
INLINED void fetch_next_columns(const real *x) { __builtin_prefetch((void *)((size_t)x + 4 * VECTOR_BYTES - 1), 0, 2); }

HELPER void read_columns(point *points, matrix from) {
    if (from.columns < 2 * LANES) {
        const matrix whole = dense((real *)points, from.rows, 2 * LANES);
        copy(whole, from), from = whole;
    }
    for (idx j = 0; j < from.rows; j++) fetch_next_columns(row(from, j)), points[j] = unzipped(row(from, j));
}

/* Each point is twisted by two roots, one for its lane and one for its group. */
HELPER void twist(point *points, idx n, const real *of_lanes, const real *of_group) {
    for (idx j = 0; j < n; j++) {
        const point a = points[j], lanes = unzipped(of_lanes + 2 * j * GROUP);
        const point b = rotated(lanes, of_group[2 * j], of_group[2 * j + 1]);
        points[j] = (point){a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
    }
}

HELPER void write_columns(matrix to, signals work, real scale) {
    for (idx k = 0; k < to.rows; k++) {
        real *const x = to.columns < 2 * LANES ? (real *)work.spare : row(to, k);
        fetch_next_columns(x), zip(x, stretched(work.points[work.places[k]], scale));
        if (to.columns < 2 * LANES) copy_row(row(to, k), x, to.columns);
    }
}

INLINED matrix some_signals(const real *all, idx n, idx count, idx first, idx lanes, idx are_rows) {
    if (are_rows) return dense(all + first * 2 * n, lanes, 2 * n);
    return block(dense(all, n, 2 * count), 0, n, 2 * first, 2 * (first + lanes));
}

HELPER void fft(const pyxla_call *call) {
    const idx n = size_at(call, 0), count = size_at(call, 1), is_inverse = size_at(call, 2);
    const idx rows_in = size_at(call, 3), rows_out = size_at(call, 4), is_twisted = size_at(call, 5);
    const idx groups = (count + GROUP - 1) / GROUP, group = (idx)call->task % groups;
    const idx offset = (idx)call->task / groups * 2 * n * count, end = least(count, (group + 1) * GROUP);
    const real *const roots = operand(call, 1, 0);
    const signals work = prepare_signals(call, (int)n, end);
    /* The inverse transform is the forward one, read backwards and divided by n. */
    const real scale = is_inverse ? 1 / (real)n : 1;
    for (idx k = 1; is_inverse && k < n - k; k++) {
        const int32_t place = work.places[k];
        work.places[k] = work.places[n - k], work.places[n - k] = place;
    }
    for (idx first = group * GROUP; first < end; first += LANES) {
        const idx lanes = least(LANES, end - first);
        const matrix from = some_signals(operand(call, 0, 0) + offset, n, count, first, lanes, rows_in);
        const matrix to = some_signals(result(call, 0, 0) + offset, n, count, first, lanes, rows_out);
        if (rows_in) copy_transposed(by_signal(work.points, n, lanes), from);
        else read_columns(work.points, from);
        if (is_twisted) twist(work.points, n, roots + 2 * (n + first % GROUP), roots + 2 * n * (1 + GROUP + group));
        transform(work.points, (int)n, (circle){roots, 1}, work.spare);
        if (rows_out) write_rows(to, work, scale, !rows_in);
        else write_columns(to, work, scale);
    }
}
