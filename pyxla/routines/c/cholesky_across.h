/* cholesky.h for one small real matrix in each lane. */

#include "bundle.h"

INLINED vector lane_roots(vector v) {
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++)
        v[lane] = sizeof(real) == 4 ? __builtin_sqrtf((float)v[lane]) : (real)__builtin_sqrt(v[lane]);
    return v;
}

HELPER void cholesky_across(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    vector *const a = work_space(call);
    for (bundle b = first_bundle(call); b.count > 0; b = next_bundle(b)) {
        read_bundle(a, call->operands[0], n * n, b);
        vector status = splat(0);
        for (idx j = 0; j < n; j++) {
            vector *const top = a + j * n;
            for (idx i = j; i < n; i += 4) { /* four rows at a time; the last stands in for those that are missing */
                vector *const w = a + i * n, *const x = a + least(i + 1, n - 1) * n;
                vector *const y = a + least(i + 2, n - 1) * n, *const z = a + least(i + 3, n - 1) * n;
                vector p = w[j], q = x[j], r = y[j], s = z[j];
                for (idx k = 0; k < j; k++)
                    p -= w[k] * top[k], q -= x[k] * top[k], r -= y[k] * top[k], s -= z[k] * top[k];
                w[j] = p, x[j] = q, y[j] = r, z[j] = s;
            }
            status = first_failure(status, (mask)(top[j] <= 0), j);
            const vector inverse = 1 / (top[j] = lane_roots(top[j]));
            for (idx i = j + 1; i < n; i++) a[i * n + j] *= inverse, top[i] = splat(0);
        }
        write_bundle(call->results[0], a, n * n, b);
        write_numbers(call->results[1], 1, status, b);
    }
}
