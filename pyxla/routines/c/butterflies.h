/* The fast Fourier transform of one signal in each lane: in place, by decimation in frequency.
 *
 * A pass of radix p turns a block into p shorter ones, of which block q holds the frequencies that are q modulo p. So
 * the results end up with the digits of their frequencies reversed, and are put in order as they are written out. */

#include "matrix.h"

typedef struct {
    vector x, y;
} point;

/* Root k is exp(-2 pi i k / length) for the block at hand. */
typedef struct {
    const real *table;
    idx step;
} circle;

typedef struct {
    point *points, *spare;
    int32_t *places; /* of each frequency in `points` */
} signals;

INLINED point plus(point a, point b) { return (point){a.x + b.x, a.y + b.y}; }
INLINED point minus(point a, point b) { return (point){a.x - b.x, a.y - b.y}; }
INLINED point plus_i(point a, point b) { return (point){a.x - b.y, a.y + b.x}; } /* a + i b */
INLINED point minus_i(point a, point b) { return (point){a.x + b.y, a.y - b.x}; }
INLINED point stretched(point a, real scale) { return (point){a.x * scale, a.y * scale}; }
INLINED point rotated(point a, real x, real y) { return (point){a.x * x - a.y * y, a.x * y + a.y * x}; }
INLINED const real *root(circle roots, idx k) { return roots.table + 2 * k * roots.step; }

INLINED point twiddled(point a, circle roots, idx k) {
    return k ? rotated(a, root(roots, k)[0], root(roots, k)[1]) : a;
}

/* Some points as a matrix with a column for each signal. Its transpose has their real and imaginary parts in turn. */
INLINED matrix by_signal(point *first, idx points, idx lanes) {
    return (matrix){(real *)first, 2 * points, lanes, LANES};
}

HELPER int radix_of(int length) {
    if (length % 2 == 0) return length % 4 || length == 8 ? 2 : 4; /* a power of two ends in a 4 */
    int factor = 3;
    while (length % factor) factor += 2;
    return factor;
}

INLINED void butterfly_2(point *at, idx span, circle roots, idx j) {
    const point a = at[0], b = at[span];
    at[0] = plus(a, b);
    at[span] = twiddled(minus(a, b), roots, j);
}

/* gcc would load it again for each use, and loads are what a butterfly runs out of. */
INLINED point loaded_once(point a) {
#if !defined(__clang__) && (defined(__AVX512F__) ? PYXLA_VECTOR_BYTES : defined(__AVX__) && PYXLA_VECTOR_BYTES == 32)
    __asm__("" : "+x"(a.x), "+x"(a.y));
#endif
    return a;
}

typedef struct {
    point first, second, third;
} twiddles;

INLINED point root_in_lanes(circle roots, idx k) { return (point){splat(root(roots, k)[0]), splat(root(roots, k)[1])}; }
INLINED point turned(point a, point w) { return (point){a.x * w.x - a.y * w.y, a.x * w.y + a.y * w.x}; }

INLINED twiddles twiddles_at(circle roots, idx j) {
    return (twiddles){root_in_lanes(roots, j), root_in_lanes(roots, 2 * j), root_in_lanes(roots, 3 * j)};
}

typedef struct {
    point p, q, r, s;
} four;

INLINED four four_at(const point *at, idx span) {
    return (four){loaded_once(at[0]), loaded_once(at[span]), loaded_once(at[2 * span]), loaded_once(at[3 * span])};
}

INLINED four butterfly_4(four x) {
    const point a = plus(x.p, x.r), b = minus(x.p, x.r), c = plus(x.q, x.s), d = minus(x.q, x.s);
    return (four){plus(a, c), minus_i(b, d), minus(a, c), plus_i(b, d)};
}

/* A block's first butterfly has no twiddles. */
INLINED void store_four(point *at, idx span, four x, const twiddles *w) {
    at[0] = x.p;
    at[2 * span] = w ? turned(x.r, w->second) : x.r;
    at[span] = w ? turned(x.q, w->first) : x.q;
    at[3 * span] = w ? turned(x.s, w->third) : x.s;
}

/* Inputs r and p - r meet conjugate roots, so their sum needs only a cosine and their difference only a sine. */
INLINED void butterfly_odd(point *at, idx span, circle roots, idx j, int p, point *folded) {
    const int half = p / 2;
    const point first = at[0];
    point total = first;
#pragma GCC unroll 2
    for (int r = 1; r <= half; r++) {
        folded[r] = plus(at[r * span], at[(p - r) * span]);
        folded[p - r] = minus(at[r * span], at[(p - r) * span]);
        total = plus(total, folded[r]);
    }
    at[0] = total;
#pragma GCC unroll 2
    for (int q = 1; q <= half; q++) {
        point even = plus(first, stretched(folded[1], root(roots, q * span)[0]));
        point odd = stretched(folded[p - 1], root(roots, q * span)[1]);
        for (int r = 2, turn = q; r <= half; r++) {
            turn += turn + q < p ? q : q - p;
            even = plus(even, stretched(folded[r], root(roots, turn * span)[0]));
            odd = plus(odd, stretched(folded[p - r], root(roots, turn * span)[1]));
        }
        at[q * span] = twiddled(plus_i(even, odd), roots, q * j);
        at[(p - q) * span] = twiddled(minus_i(even, odd), roots, (p - q) * j);
    }
}

INLINED void pass(point *points, idx count, idx span, circle roots, int radix, point *spare) {
    for (point *at = points; at < points + count; at += radix * span) {
        for (idx j = 0; j < span; j++) {
            if (radix == 2) butterfly_2(at + j, span, roots, j);
            else butterfly_odd(at + j, span, roots, j, radix, spare);
        }
    }
}

/* Left alone, memory would idle during a transform, and the arithmetic while signals are read and written. So each
 * butterfly asks for a cache line of the next input, and one of the output. */
typedef struct {
    size_t at, step;
} lines;

INLINED lines fetch(lines next) { return __builtin_prefetch((void *)next.at, 0, 2), next.at += next.step, next; }

/* The blocks share their twiddles, which stay in registers. */
INLINED void pass_4(point *points, idx count, idx span, circle roots, lines *ahead) {
    lines in = ahead[0], out = ahead[1];
    for (point *at = points; at < points + count; at += 4 * span)
        in = fetch(in), out = fetch(out), store_four(at, span, butterfly_4(four_at(at, span)), NULL);
    for (idx j = 1; j < span; j++) {
        const twiddles w = twiddles_at(roots, j);
        for (point *at = points; at < points + count; at += 4 * span)
            in = fetch(in), out = fetch(out), store_four(at + j, span, butterfly_4(four_at(at + j, span)), &w);
    }
    ahead[0] = in, ahead[1] = out;
}

/* The last two passes of a length with an odd power of two, as one. Their twiddles are the eighth roots. */
INLINED void pass_8(point *points, idx count, lines *ahead) {
    const real h = (real)0.70710678118654752;
    lines in = ahead[0], out = ahead[1];
    for (point *at = points; at < points + count; at += 8) {
        const four even = butterfly_4(four_at(at, 2)), odd = butterfly_4(four_at(at + 1, 2));
        const point q = {odd.q.x + odd.q.y, odd.q.y - odd.q.x}, s = {odd.s.x - odd.s.y, odd.s.y + odd.s.x};
        at[0] = plus(even.p, odd.p), at[2] = minus(even.p, odd.p);
        at[4] = plus(even.q, stretched(q, h)), at[6] = plus(even.q, stretched(q, -h));
        at[1] = minus_i(even.r, odd.r), at[3] = plus_i(even.r, odd.r);
        at[5] = plus(even.s, stretched(s, -h)), at[7] = plus(even.s, stretched(s, h));
        in = fetch(fetch(in)), out = fetch(fetch(out));
    }
    ahead[0] = in, ahead[1] = out;
}

/* The passes that take blocks of `span` points down to blocks of `last`. */
HELPER void passes(point *points, int length, int span, int last, circle roots, point *spare, lines *ahead) {
    while (span > last) {
        if (span < length && (size_t)length > 24576 / sizeof(point)) { /* finish each block while it is in cache */
            for (int at = 0; at < length; at += span) passes(points + at, span, span, last, roots, spare, ahead);
            return;
        }
        if (span == 8 && last == 1) {
            pass_8(points, length, ahead);
            return;
        }
        const int radix = radix_of(span);
        span /= radix;
        if (radix == 4) pass_4(points, length, span, roots, ahead);
        else if (radix == 2) pass(points, length, span, roots, 2, NULL);
#ifdef HAS_ODD_FACTOR
        else if (radix == 3) pass(points, length, span, roots, 3, (point[3]){0});
        else if (radix == 5) pass(points, length, span, roots, 5, (point[5]){0});
        else pass(points, length, span, roots, radix, spare);
#endif
        roots.step *= radix;
    }
}

INLINED void transform(signals work, idx length, circle roots, lines *ahead) {
    passes(work.points, (int)length, (int)length, 1, roots, work.spare, ahead);
}

/* Lays out the work space. If the task has idle lanes, they are given zeros. */
HELPER signals prepare_signals(const pyxla_call *call, int length, idx count) {
    int32_t *const places = work_space(call);
    point *const points = (point *)(places + round_up(length + 1, 16));
    places[0] = 0, places[length] = length;
    for (int done = 1, span = length; span > 1;) {
        const int radix = radix_of(span);
        span /= radix;
        for (int k = done; k < done * radix; k++) places[k] = places[k - done] + span;
        done *= radix;
    }
    if (count % LANES) __builtin_memset(points, 0, (size_t)(length + 1) * sizeof(point));
    return (signals){points, points + length + 1, places};
}

INLINED vector part_at(const signals *work, idx column) {
    return ((vector *)&work->points[work->places[column >> 1]])[column & 1];
}

/* Puts the frequencies in order, with each signal in a row of `to`. */
HELPER void write_rows(matrix to, signals work, real scale) {
    for (idx lane = 0; to.columns < LANES && lane < to.rows; lane++)
        for (idx j = 0; j < to.columns; j++) row(to, lane)[j] = part_at(&work, j)[lane] * scale;
    for (idx j = 0; to.columns >= LANES && j < to.columns; j += LANES) {
        const idx left = least(j, to.columns - LANES), first = LANES > 1 ? left >> 1 : 0; /* the last overlaps */
        const signals from = {work.points, NULL, work.places + first};
        vector square[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) square[i] = part_at(&from, LANES > 1 ? i : left) * scale;
        transpose_vectors(square);
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            if (i < to.rows) *vector_at(row(to, i) + left) = square[i];
    }
}

/* In a row of memory, the two parts of each complex signal are neighbours. */
INLINED point unzipped(const real *x) {
    const vector a = *vector_at(x), b = *vector_at(x + LANES);
    return (point){pick(a, b, 2 * lane_numbers()), pick(a, b, 2 * lane_numbers() + 1)};
}

INLINED void zip(real *x, point a) {
    const mask front = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES;
    *vector_at(x) = pick(a.x, a.y, front), *vector_at(x + LANES) = pick(a.x, a.y, front + (LANES + 1) / 2);
}

HELPER void read_columns(point *points, matrix from) {
    if (from.columns < 2 * LANES) {
        const matrix whole = dense((real *)points, from.rows, 2 * LANES);
        copy(whole, from), from = whole;
    }
    for (idx j = 0; j < from.rows; j++) points[j] = unzipped(row(from, j));
}

/* A point is one row of complex signals, or two rows of real ones. */
INLINED void write_columns(matrix to, signals work, real scale, int parts) {
    const int is_whole = to.columns == parts * LANES;
    const idx rows = 2 / parts, stride = is_whole ? to.stride : LANES;
    for (idx k = 0; k < to.rows / rows; k++) {
        real *const x = is_whole ? row(to, k * rows) : (real *)work.spare;
        const point a = stretched(work.points[work.places[k]], scale);
        if (parts == 2) zip(x, a);
        else *vector_at(x) = a.x, *vector_at(x + stride) = a.y;
        if (!is_whole) copy(block(to, k * rows, (k + 1) * rows, 0, to.columns), (matrix){x, rows, to.columns, LANES});
    }
}

/* A task has GROUP signals of one matrix, and takes as many at a time as there are lanes. */
typedef struct {
    idx matrix, first, end, count;
} share;

INLINED share task_share(const pyxla_call *call) {
    const idx count = size_at(call, 1), groups = (count + GROUP - 1) / GROUP, first = (idx)call->task % groups * GROUP;
    return (share){(idx)call->task / groups, first, least(count, first + GROUP), count};
}

/* The next of them, which are `n` long and have numbers of so many parts. */
INLINED matrix some_signals(const real *all, share s, idx n, idx parts, idx are_rows) {
    const idx lanes = least(LANES, s.end - s.first);
    all += s.matrix * s.count * n * parts;
    if (are_rows) return dense(all + s.first * n * parts, lanes, n * parts);
    return block(dense(all, n, parts * s.count), 0, n, parts * s.first, parts * (s.first + lanes));
}

/* The cache lines of the signals that come `skipped` groups of lanes after these. */
INLINED lines lines_of(matrix signals, idx are_rows, idx skipped) {
    if (are_rows) return (lines){(size_t)signals.at + (size_t)(skipped * LANES * signals.stride) * sizeof(real), 64};
    return (lines){(size_t)(signals.at + signals.columns) + (size_t)(skipped * signals.columns) * sizeof(real) - 1,
                   (size_t)signals.stride * sizeof(real)};
}

/* The step between the transform of a real signal and that of its pairs as complex numbers, for frequencies k and
 * n - k. With s = a + b* and t = (x + iy)(a - b*), they are s + t and the conjugate of s - t. */
INLINED void untangle(point *sum, point *difference, point a, point b, real x, real y) {
    b.y = -b.y;
    const point s = plus(a, b), t = rotated(minus(a, b), x, y);
    *difference = (point){s.x - t.x, t.y - s.y}, *sum = plus(s, t);
}
