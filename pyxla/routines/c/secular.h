/* The eigenvalues and vectors of a diagonal matrix plus z z'. The values are the roots of the secular equation
 *
 *     f(x) = 1 + the sum of z[i]^2 / (pole[i] - x) = 0,
 *
 * one after each pole. For singular values, the poles and the roots are squares. A root is kept as its offset from the
 * nearer pole, so that its distance from every pole has all its digits. All of this is in doubles, even for f32. */

#include "parallel.h"
#include "rows.h"

enum { DOUBLES = VECTOR_BYTES > 8 ? VECTOR_BYTES / 8 : 1 };
typedef double doubles __attribute__((vector_size(DOUBLES * 8), aligned(8), may_alias));
typedef int64_t double_mask __attribute__((vector_size(DOUBLES * 8)));

/* `poles` and `z` are in any order, and are followed by a vector of distant poles without weight. `rising` has the
 * poles in order. For singular values both hold square roots, and so do the `origins`. */
typedef struct {
    idx count;
    double *poles, *z, *rising, *origins, *offsets;
    int is_squared;
    matrix coefficients;
    int is_left; /* whether the coefficients are to be those of the left singular vectors */
} secular;

INLINED doubles doubles_at(const double *x) { return *(const doubles *)x; }
INLINED doubles only(double_mask holds, doubles x) { return (doubles)(holds & (double_mask)x); }

INLINED double sum_of_doubles(doubles x) {
    double sum = 0;
#pragma GCC unroll 8
    for (int lane = 0; lane < DOUBLES; lane++) sum += x[lane];
    return sum;
}

INLINED double gap(const secular *s, double pole, double origin) {
    return (pole - origin) * (s->is_squared ? pole + origin : 1);
}

INLINED doubles gaps(const secular *s, doubles poles, double origin) {
    return (poles - origin) * (poles * (double)s->is_squared + (s->is_squared ? origin : 1));
}

/* Each step takes the poles on either side for a single one, with the same value and slope there, and solves that
 * quadratic equation. A step that leaves the bracket is replaced by bisection. */
HELPER void find_root(const void *state, idx j, void *scratch) {
    const secular *const s = state;
    const int is_last = j == s->count - 1;
    const double lower = s->rising[is_last && j ? j - 1 : j], upper = s->rising[is_last ? j : j + 1];
    double origin = s->rising[j], low = 0, high = gap(s, upper, origin);
    for (idx i = 0; is_last && i < s->count; i++) high += 2 * s->z[i] * s->z[i];
    double x = high / 2;
    for (int step = 0; step < 300; step++) {
        doubles terms = {0}, sizes = {0}, lower_slopes = {0}, upper_slopes = {0};
        for (idx i = 0; i < s->count; i += DOUBLES) {
            const doubles poles = doubles_at(s->poles + i), z = doubles_at(s->z + i);
            const doubles quotient = z / (gaps(s, poles, origin) - x), term = z * quotient;
            const double_mask is_lower = (double_mask)(poles < upper);
            terms += term, sizes += (doubles)((double_mask)term & INT64_MAX);
            lower_slopes += only(is_lower, quotient) * quotient, upper_slopes += only(~is_lower, quotient) * quotient;
        }
        const double f = 1 + sum_of_doubles(terms);
        if (__builtin_fabs(f) <= (sizeof(real) == 4 ? 0x1p-30 : 0x1p-51) * (1 + sum_of_doubles(sizes))) break;
        if (step == 0 && !is_last && f < 0) origin = upper, x = -x, low = -high, high = 0;
        if (f < 0) low = x;
        else high = x;
        const double to_lower = gap(s, lower, origin) - x, to_upper = gap(s, upper, origin) - x;
        const double below = sum_of_doubles(lower_slopes) * to_lower, above = sum_of_doubles(upper_slopes) * to_upper;
        /* The model is c - own / x + other / (far - x). */
        const double c = f - below - above, far = gap(s, origin == upper ? lower : upper, origin);
        const double own = origin == upper ? above * to_upper : below * to_lower;
        const double b = c * far + below * to_lower + above * to_upper;
        const double root = (is_last ? -1 : 1) * __builtin_sqrt(__builtin_fabs(b * b - 4 * c * own * far));
        double next = b * root > 0 ? 2 * own * far / (b + root) : (b - root) / (2 * c);
        if (__builtin_fabs(next - x) <= 0x1p-51 * __builtin_fabs(x)) break;
        if (!(next > low && next < high) || step > 40) next = (low + high) / 2;
        if (next == low || next == high) break;
        x = next;
    }
    s->origins[j] = origin, s->offsets[j] = x;
    (void)scratch;
}

/* Replaces a vector of z by that for which the roots are exact, by Loewner's formula. As Gu and Eisenstat showed, this
 * is what makes the vectors orthogonal. */
HELPER void fit_weights(const void *state, idx step, void *scratch) {
    const secular *const s = state;
    const idx first = step * DOUBLES;
    const doubles poles = doubles_at(s->poles + first), one = (doubles){0} + 1;
    doubles squares = one;
    for (idx j = 0; j < s->count; j++) {
        const doubles apart = gaps(s, poles, s->rising[j]) - only((double_mask)(poles == s->rising[j]), one);
        squares *= (gaps(s, poles, s->origins[j]) - s->offsets[j]) / apart;
    }
    for (idx i = first; i < least(first + DOUBLES, s->count); i++)
        s->z[i] = __builtin_copysign(__builtin_sqrt(__builtin_fabs(squares[i - first])), s->z[i]);
    (void)scratch;
}

/* Row j of the coefficients becomes the vector of root j. */
HELPER void find_vector(const void *state, idx j, void *scratch) {
    const secular *const s = state;
    scalar *const to = row(s->coefficients, j);
    doubles squares = {0};
    for (idx i = 0; i < s->count; i += DOUBLES) {
        const doubles poles = doubles_at(s->poles + i);
        doubles x = doubles_at(s->z + i) / (gaps(s, poles, s->origins[j]) - s->offsets[j]);
        if (s->is_left) x = x * poles - only((double_mask)(poles == 0), (doubles){0} + 1);
        squares += x * x;
#pragma GCC unroll 8
        for (int lane = 0; lane < DOUBLES; lane++) to[i + lane] = (real)x[lane];
    }
    scale_row(to, (real)(1 / __builtin_sqrt(sum_of_doubles(squares))), s->count);
    (void)scratch;
}

HELPER void solve_secular(const pyxla_call *call, secular *s) {
    const int64_t cost = (int64_t)s->count * s->count / DOUBLES * 8;
    for (idx i = s->count; i < s->count + DOUBLES; i++) s->poles[i] = 0x1p10, s->z[i] = 0;
    parallel_for(call, (closure){find_root, s}, s->count, 8 * cost);
    parallel_for(call, (closure){fit_weights, s}, (s->count + DOUBLES - 1) / DOUBLES, cost);
}

INLINED double root_at(const secular *s, idx j) {
    const double origin = s->origins[j];
    return s->is_squared ? __builtin_sqrt(origin * origin + s->offsets[j]) : origin + s->offsets[j];
}
