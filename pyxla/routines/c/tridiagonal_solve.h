/* Solves a tridiagonal system by elimination with partial pivoting, which gives U a second diagonal above its own. */

#include "arithmetic.h"

typedef struct {
    scalar pivot, next, last;
} band_row;

/* The size below which a pivot is enlarged. */
HELPER real least_pivot(const band_row *u, idx m) {
    real largest = 0;
    for (idx i = 0; i < m; i++)
        largest = greater(greater(largest, rough_magnitude(u[i].pivot)),
                          greater(rough_magnitude(u[i].next), rough_magnitude(u[i].last)));
    return EPSILON * (largest > 0 ? largest : 1);
}

HELPER void tridiagonal_solve(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), perturbs = size_at(call, 2);
    const scalar *const below = operand(call, 0, m), *const diagonal = operand(call, 1, m);
    const scalar *const above = operand(call, 2, m), *const b = operand(call, 3, m * n);
    scalar *const x = result(call, 0, m * n);
    band_row *const u = work_space(call), current = {diagonal[0], m > 1 ? above[0] : 0, 0};
    __builtin_memcpy(x, b, (size_t)n * sizeof(scalar));
    for (idx i = 1; i < m; i++) {
        const band_row given = {below[i], diagonal[i], i < m - 1 ? above[i] : 0};
        const int swaps = rough_magnitude(given.pivot) > rough_magnitude(current.pivot);
        const band_row upper = u[i - 1] = swaps ? given : current, lower = swaps ? current : given;
        const scalar factor = upper.pivot != 0 ? over(lower.pivot, upper.pivot) : 0;
        current = (band_row){lower.next - times(factor, upper.next), lower.last - times(factor, upper.last), 0};
        for (idx j = i * n; j < (i + 1) * n; j++) {
            const scalar top = swaps ? b[j] : x[j - n], bottom = swaps ? x[j - n] : b[j];
            x[j - n] = top, x[j] = bottom - times(factor, top);
        }
    }
    u[m - 1] = current;

    const real smallest = perturbs ? least_pivot(u, m) : 0;
    int32_t status = 0;
    for (idx i = m; i-- > 0;) {
        scalar pivot = u[i].pivot;
        if (rough_magnitude(pivot) < smallest) pivot = with_sign_of(smallest, re(pivot));
        if (pivot == 0) status = (int32_t)i + 1;
        for (idx j = i * n; j < (i + 1) * n; j++) {
            scalar rest = x[j];
            if (i + 2 < m) rest -= times(u[i].last, x[j + 2 * n]);
            if (i + 1 < m) rest -= times(u[i].next, x[j + n]);
            x[j] = over(rest, pivot);
        }
    }
    *int_result(call, 1, 1) = status;
}
