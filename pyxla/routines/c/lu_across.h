/* lu.h for one small real matrix in each lane. */

#include "bundle.h"

INLINED vector lane_sizes(vector v) { return (vector)((mask)v & ~(mask)splat(-(real)0)); }

HELPER void lu_across(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), steps = least(m, n);
    vector *const a = work_space(call);
    for (bundle b = first_bundle(call); b.count > 0; b = next_bundle(b)) {
        read_bundle(a, call->operands[0], m * n, b);
        vector status = splat(0);
        for (idx j = 0; j < steps; j++) {
            vector *const top = a + j * n, largest = lane_sizes(top[j]), pivot = splat((real)j);
            for (idx i = j + 1; i < m; i++) {
                const mask is_better = (mask)(lane_sizes(a[i * n + j]) > largest);
                largest = where(is_better, lane_sizes(a[i * n + j]), largest);
                pivot = where(is_better, splat((real)i), pivot);
            }
            write_numbers((int32_t *)call->results[1] + j, steps, pivot + 1, b);
            for (idx i = j + 1; i < m; i++) {
                const mask is_chosen = (mask)(pivot == (real)i);
                for (idx k = 0; k < n; k++) {
                    const vector upper = top[k], lower = a[i * n + k];
                    top[k] = where(is_chosen, lower, upper), a[i * n + k] = where(is_chosen, upper, lower);
                }
            }
            status = first_failure(status, (mask)(top[j] == 0), j);
            const vector divisor = where((mask)(top[j] == 0), splat(1), top[j]);
            for (vector *x = top + n; x < a + m * n; x += n) {
                const vector multiplier = x[j] /= divisor;
                for (idx k = j + 1; k < n; k++) x[k] -= multiplier * top[k];
            }
        }
        write_bundle(call->results[0], a, m * n, b);
        write_numbers(call->results[2], 1, status, b);
    }
}
