/* Elimination on a batch of small real matrices, with one matrix in each lane: textbook loops whose numbers are
 * vectors. A task has GROUP matrices. The size of the batch follows the routine's own sizes. */

#include "matrix.h"

typedef struct {
    idx first, count, end;
} bundle;

INLINED bundle bundle_at(idx first, idx end) { return (bundle){first, least(LANES, end - first), end}; }
INLINED bundle next_bundle(bundle b) { return bundle_at(b.first + LANES, b.end); }

INLINED bundle first_bundle(const pyxla_call *call, idx batch) {
    return bundle_at((idx)call->task * GROUP, least(batch, ((idx)call->task + 1) * GROUP));
}

HELPER void read_bundle(vector *to, const void *from, idx size, bundle b) {
    if (b.count < LANES) memset(to, 0, (size_t)size * sizeof(vector));
    copy_transposed(dense((real *)to, size, LANES), dense((const real *)from + b.first * size, b.count, size));
}

HELPER void write_bundle(void *to, const vector *from, idx size, bundle b) {
    copy_transposed(dense((real *)to + b.first * size, b.count, size), (matrix){(real *)from, size, b.count, LANES});
}

INLINED void write_numbers(void *to, idx step, vector numbers, bundle b) {
    for (idx lane = 0; lane < b.count; lane++) ((int32_t *)to)[(b.first + lane) * step] = (int32_t)numbers[lane];
}

INLINED vector lane_sizes(vector v) { return (vector)((mask)v & ~(mask)splat(-(real)0)); }

INLINED vector lane_roots(vector v) {
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++) v[lane] = sizeof(real) == 4 ? sqrtf((float)v[lane]) : (real)sqrt(v[lane]);
    return v;
}

/* The number of the first step that failed, with step j taken into account. */
INLINED vector first_failure(vector status, mask fails, idx j) {
    return where(fails & (mask)(status == 0), splat((real)(j + 1)), status);
}

HELPER void lu_across(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), steps = least(m, n);
    vector *const a = work_space(call);
    for (bundle b = first_bundle(call, size_at(call, 2)); b.count > 0; b = next_bundle(b)) {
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

HELPER void cholesky_across(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    vector *const a = work_space(call);
    for (bundle b = first_bundle(call, size_at(call, 1)); b.count > 0; b = next_bundle(b)) {
        read_bundle(a, call->operands[0], n * n, b);
        vector status = splat(0);
        for (idx j = 0; j < n; j++) {
            vector *const top = a + j * n;
            for (vector *x = top; x < a + n * n; x += n) {
                vector rest = x[j];
                for (idx k = 0; k < j; k++) rest -= x[k] * top[k];
                x[j] = rest;
            }
            status = first_failure(status, ~(mask)(top[j] > 0), j);
            const vector inverse = 1 / (top[j] = lane_roots(top[j]));
            for (idx i = j + 1; i < n; i++) a[i * n + j] *= inverse, top[i] = splat(0);
        }
        write_bundle(call->results[0], a, n * n, b);
        write_numbers(call->results[1], 1, status, b);
    }
}

HELPER void triangular_solve_across(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), is_lower = size_at(call, 2), is_unit = size_at(call, 3) != 0;
    const idx down = size_at(call, 4) ? 1 : m, right = size_at(call, 4) ? m : 1;
    vector *const a = work_space(call), *const x = a + m * m;
    for (bundle b = first_bundle(call, size_at(call, 6)); b.count > 0; b = next_bundle(b)) {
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
