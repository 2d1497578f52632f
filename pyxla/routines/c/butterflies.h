/* The fast Fourier transform of one signal in each lane: in place, by decimation in frequency.
 *
 * A pass of radix p turns a block into p shorter ones, of which block q holds the frequencies that are q modulo p. So
 * the results end up with the digits of their frequencies reversed, and are put in order as they are written out. */

#include "matrix.h"

/* Shuffles are cheapest within pieces of a vector that have this many lanes. */
enum { PIECE = LANES * sizeof(real) < 16 ? LANES : 16 / sizeof(real) };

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
    if (length % 2 == 0) return length % 4 ? 2 : 4;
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

INLINED void butterfly_4(point *at, idx span, circle roots, idx j) {
    const point p = loaded_once(at[0]), r = loaded_once(at[2 * span]), a = plus(p, r), b = minus(p, r);
    const point q = loaded_once(at[span]), s = loaded_once(at[3 * span]), c = plus(q, s), d = minus(q, s);
    at[0] = plus(a, c);
    at[span] = twiddled(minus_i(b, d), roots, j);
    at[2 * span] = twiddled(minus(a, c), roots, 2 * j);
    at[3 * span] = twiddled(plus_i(b, d), roots, 3 * j);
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

INLINED void pass(point *points, idx count, idx span, circle roots, int radix, int is_odd, point *spare) {
    for (point *at = points; at < points + count; at += radix * span) {
        for (idx j = 0; j < span; j++) {
            if (is_odd) butterfly_odd(at + j, span, roots, j, radix, spare);
            else if (radix == 4) butterfly_4(at + j, span, roots, j);
            else butterfly_2(at + j, span, roots, j);
        }
    }
}

HELPER void transform(point *points, int length, circle roots, point *spare) {
    for (int span = length; span > 1;) {
        const int radix = radix_of(span);
        span /= radix;
        if (radix == 4) pass(points, length, span, roots, 4, 0, NULL);
        else if (radix == 2) pass(points, length, span, roots, 2, 0, NULL);
#ifdef HAS_ODD_FACTOR
        else if (radix == 3) pass(points, length, span, roots, 3, 1, (point[3]){0});
        else if (radix == 5) pass(points, length, span, roots, 5, 1, (point[5]){0});
        else pass(points, length, span, roots, radix, 1, spare);
#endif
        roots.step *= radix;
        if ((size_t)length > 24576 / sizeof(point)) { /* finish each block while it is in the first-level cache */
            for (int q = 0; q < radix; q++) transform(points + q * span, span, roots, spare);
            return;
        }
    }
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

/* The signal in a lane of a point that was read from columns. Each piece has half of its signals from the first vector
 * of the row and half from the second. */
INLINED idx column_in_lane(idx lane) {
    enum { HALF = (PIECE + 1) / 2 };
    return lane / PIECE * HALF + lane % HALF + lane % PIECE / HALF * (LANES / 2);
}

INLINED vector part_at(const signals *work, idx column) {
    return ((vector *)&work->points[work->places[column >> 1]])[column & 1];
}

/* Puts the frequencies in order, with each signal in a row of `to`. */
HELPER void write_rows(matrix to, signals work, real scale, int were_columns) {
    real *rows[LANES];
    for (idx lane = 0; lane < LANES; lane++) {
        const idx signal = were_columns ? column_in_lane(lane) : lane;
        rows[lane] = signal < to.rows ? row(to, signal) : NULL;
        for (idx j = 0; rows[lane] && to.columns < LANES && j < to.columns; j++)
            rows[lane][j] = part_at(&work, j)[lane] * scale;
    }
    for (idx j = 0; to.columns >= LANES && j < to.columns; j += LANES) {
        const idx left = least(j, to.columns - LANES), first = LANES > 1 ? left >> 1 : 0; /* the last overlaps */
        const signals from = {work.points, NULL, work.places + first};
        vector square[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) square[i] = part_at(&from, LANES > 1 ? i : left) * scale;
        transpose_vectors(square);
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            if (rows[i]) *vector_at(rows[i] + left) = square[i];
    }
}

/* The step between the transform of a real signal and that of its pairs as complex numbers, for frequencies k and
 * n - k. With s = a + b* and t = (x + iy)(a - b*), they are s + t and the conjugate of s - t. */
INLINED void untangle(point *sum, point *difference, point a, point b, real x, real y) {
    b.y = -b.y;
    const point s = plus(a, b), t = rotated(minus(a, b), x, y);
    *difference = (point){s.x - t.x, t.y - s.y}, *sum = plus(s, t);
}
