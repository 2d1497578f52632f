/* The running sum, product, maximum or minimum of a row, in either direction. Integers are unsigned unless they are
 * compared, so that they wrap. */

#include "vector.h"

enum { BLOCK = 256 };

INLINED vector combine(vector total, vector x) {
#if defined(WITH_ADD)
    return total + x;
#elif defined(WITH_MULTIPLY)
    return total * x;
#elif defined(IS_INTEGER) && defined(WITH_MAXIMUM)
    return where((mask)(x > total), x, total);
#elif defined(IS_INTEGER)
    return where((mask)(x < total), x, total);
#else
    /* Each way round, a tie or a NaN gives another operand. A bit that is set in either result keeps -0 and NaN. */
#ifdef WITH_MAXIMUM
    total = -total, x = -x;
#endif
    const vector lesser = (vector)((mask)where((mask)(x < total), x, total) | (mask)where((mask)(total < x), total, x));
#ifdef WITH_MAXIMUM
    return -lesser;
#else
    return lesser;
#endif
#endif
}

/* Each round doubles the number of lanes that every total covers. */
INLINED vector scan_lanes(vector v) {
#pragma GCC unroll 4
    for (int reach = 1; reach < LANES; reach *= 2)
        v = where(lanes_from(reach), combine(pick(v, v, (lane_numbers() - reach) & (LANES - 1)), v), v);
    return v;
}

INLINED vector in_order(vector v, idx step) {
    if (step > 0) return v;
    return pick(v, v, LANES - 1 - lane_numbers());
}

INLINED vector last_lane(vector v) { return pick(v, v, (mask){0} + (LANES - 1)); }

/* Scans `count` elements from x into y, going on from `start`, and gives the total. Float sums add `offset` last. */
INLINED real scan_block(const scalar *x, scalar *y, idx count, idx step, real start, real offset) {
    vector total = splat(start);
    idx i = 0;
    for (; i + LANES <= count; i += LANES) {
        const idx place = step > 0 ? i : 1 - LANES - i;
        const vector own = scan_lanes(in_order(*vector_at(x + place), step));
        *vector_at(y + place) = in_order(combine(total, own) + offset, step);
        total = combine(total, last_lane(own));
    }
    for (; i < count; i++) {
        total = combine(total, splat(x[i * step]));
        y[i * step] = total[0] + offset;
    }
    return total[0];
}

HELPER void scan(const pyxla_call *call) {
    const idx n = size_at(call, 0), step = size_at(call, 1) ? -1 : 1, first = step > 0 ? 0 : n - 1;
    const scalar *const x = operand(call, 0, n) + first;
    scalar *const y = result(call, 0, n) + first;
    const real nothing = (real)-0.0; /* adding it changes no value, not even the sign of a zero */
#if defined(WITH_ADD) && !defined(IS_INTEGER)
    /* A long sum stays accurate because it starts afresh in each block, and the blocks' totals are added as doubles. */
    double before = -0.0;
    for (idx i = 0; i < n; i += BLOCK)
        before += scan_block(x + i * step, y + i * step, least(BLOCK, n - i), step, nothing, (real)before);
#elif defined(WITH_ADD)
    scan_block(x, y, n, step, 0, nothing);
#elif defined(WITH_MULTIPLY)
    scan_block(x, y, n, step, 1, nothing);
#else
    scan_block(x, y, n, step, x[0], nothing);
#endif
}
