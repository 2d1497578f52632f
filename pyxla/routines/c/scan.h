/* The running ADD, MULTIPLY, MAXIMUM or MINIMUM of a row, in either direction. */

#include "call.h"

#if defined(ADD) && !defined(INTEGER)
/* Long sums stay accurate by being kept in doubles, and by starting afresh in each block. */
static void scan_row(const scalar *x, scalar *y, idx n, idx step) {
    double before = -0.0;
    for (idx first = 0; first < n; first += 1024) {
        double within = -0.0;
        for (idx i = first * step, end = least(first + 1024, n) * step; i != end; i += step) {
            within += x[i];
            y[i] = (scalar)(before + within);
        }
        before += within;
    }
}
#else
static inline scalar combine(scalar total, scalar x) {
#if defined(ADD)
    return (scalar)((uint64_t)total + (uint64_t)x);
#elif defined(MULTIPLY) && defined(INTEGER)
    return (scalar)((uint64_t)total * (uint64_t)x);
#elif defined(MULTIPLY)
    return total * x;
#elif defined(MAXIMUM) && defined(INTEGER)
    return x > total ? x : total;
#elif defined(INTEGER)
    return x < total ? x : total;
#elif defined(MAXIMUM)
    return x < total || total != total || (x == total && signbit(x)) ? total : x;
#else
    return x > total || total != total || (x == total && !signbit(x)) ? total : x;
#endif
}

static void scan_row(const scalar *x, scalar *y, idx n, idx step) {
    scalar total = y[0] = x[0];
    for (idx i = step; i != n * step; i += step) y[i] = total = combine(total, x[i]);
}
#endif

static int scan(const pyxla_call *call) {
    const idx n = size_at(call, 0), backwards = size_at(call, 1), first = backwards ? n - 1 : 0;
    scan_row(operand(call, 0, n) + first, result(call, 0, n) + first, n, backwards ? -1 : 1);
    return 0;
}
