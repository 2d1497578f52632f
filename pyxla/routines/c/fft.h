/* Complex transforms of the rows or columns of a batch of matrices. A task has GROUP signals of one matrix. */

#include "butterflies.h"

/* In a row of memory, the two parts of each lane are neighbours. */
INLINED point unzipped(point a) {
    return (point){pick(a.x, a.y, lane_numbers() * 2), pick(a.x, a.y, lane_numbers() * 2 + 1)};
}

INLINED point zipped(point a) {
    const mask front = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES;
    return (point){pick(a.x, a.y, front), pick(a.x, a.y, front + (LANES + 1) / 2)};
}

/* The rows of some columns lie too far apart for the processor to foresee them. */
INLINED void fetch_rows(matrix a, idx first, idx end) {
    for (idx i = first; i < least(end, a.rows); i++)
        __builtin_prefetch(row(a, i), 0, 2), __builtin_prefetch(row(a, i) + a.columns - 1, 0, 2);
}

/* Each point is twisted by two roots, one for its lane and one for its group, if there are tables of them. */
HELPER void read_columns(point *points, matrix from, const real *of_lanes, const real *of_group) {
    for (idx start = 0, end; start < from.rows; start = end) {
        end = chunk_end(start, from.rows);
        fetch_rows(from, end, end + CHUNK);
        copy(dense((real *)(points + start), end - start, 2 * LANES), block(from, start, end, 0, from.columns));
        for (idx j = start; j < end; j++) {
            const point a = points[j] = unzipped(points[j]);
            if (!of_lanes) continue;
            const point lanes = {*vector_at(of_lanes + 2 * j * GROUP), *vector_at(of_lanes + (2 * j + 1) * GROUP)};
            const point b = rotated(lanes, of_group[2 * j], of_group[2 * j + 1]);
            points[j] = (point){a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
        }
    }
}

/* The inverse transform is the forward one, read backwards and divided by n. */
HELPER void write_spectra(matrix to, signals work, idx n, idx lanes, int is_inverse, int as_rows) {
    const real scale = is_inverse ? 1 / (real)n : 1;
    for (idx start = 0, end; start < n; start = end) {
        end = chunk_end(start, n);
        if (!as_rows) fetch_rows(to, end, end + CHUNK);
        for (idx k = start; k < end; k++) {
            const point a = stretched(work.points[work.places[is_inverse && k ? n - k : k]], scale);
            if (as_rows) work.spare[k - start] = a;
            else work.spare[k - start] = zipped(a);
        }
        const idx count = end - start;
        if (as_rows) copy_transposed(block(to, 0, lanes, 2 * start, 2 * end), by_signal(work.spare, count, lanes));
        else copy(block(to, start, end, 0, 2 * lanes), (matrix){(real *)work.spare, count, 2 * lanes, 2 * LANES});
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
    for (idx first = group * GROUP; first < end; first += LANES) {
        const idx lanes = least(LANES, end - first);
        const matrix from = some_signals(operand(call, 0, 0) + offset, n, count, first, lanes, rows_in);
        const matrix to = some_signals(result(call, 0, 0) + offset, n, count, first, lanes, rows_out);
        if (rows_in) copy_transposed(by_signal(work.points, n, lanes), from);
        else if (!is_twisted) read_columns(work.points, from, NULL, NULL);
        else read_columns(work.points, from, roots + 2 * n + first % GROUP, roots + 2 * n * (1 + GROUP + group));
        transform(work.points, (int)n, (circle){roots, 1}, work.spare);
        write_spectra(to, work, n, lanes, is_inverse != 0, rows_out != 0);
    }
}
