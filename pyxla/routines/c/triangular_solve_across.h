/* triangular_solve.h for one small real matrix in each lane. */

#include "bundle.h"

HELPER void triangular_solve_across(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), is_lower = size_at(call, 2), is_unit = size_at(call, 3) != 0;
    const idx is_transposed = size_at(call, 4), down = is_transposed ? 1 : m, right = is_transposed ? m : 1;
    vector *const a = work_space(call), *const x = a + m * m;
    for (bundle b = first_bundle(call); b.count > 0; b = next_bundle(b)) {
        read_bundle(a, call->operands[0], m * m, b);
        read_bundle(x, call->operands[1], m * n, b);
        for (idx step = 0; step < m; step++) {
            const idx i = is_lower ? step : m - 1 - step, known = is_lower ? 0 : i + 1;
            const vector inverse = where((mask){0} - (lane_bits)is_unit, splat(1), 1 / a[i * m + i]);
            for (idx j = 0; j < n; j++) {
                vector rest = x[i * n + j];
                for (idx k = known; k < known + step; k++) rest -= a[i * down + k * right] * x[k * n + j];
                x[i * n + j] = rest * inverse;
            }
        }
        write_bundle(call->results[0], x, m * n, b);
    }
}
