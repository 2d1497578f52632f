/* A batch of small problems, with one in each lane: textbook loops then work on vectors instead of numbers. A task has
 * GROUP problems, in bundles of as many as there are lanes. */

#include "matrix.h"

typedef struct {
    idx first, count, end;
} bundle;

INLINED bundle bundle_at(idx first, idx end) { return (bundle){first, least(LANES, end - first), end}; }
INLINED bundle next_bundle(bundle b) { return bundle_at(b.first + LANES, b.end); }

INLINED bundle first_bundle(const pyxla_call *call) {
    return bundle_at((idx)call->task * GROUP, least(batch_size(call), ((idx)call->task + 1) * GROUP));
}

HELPER void read_bundle(vector *to, const void *from, idx size, bundle b) {
    if (b.count < LANES) __builtin_memset(to, 0, (size_t)size * sizeof(vector));
    copy_transposed(dense((real *)to, size, LANES), dense((const real *)from + b.first * size, b.count, size));
}

HELPER void write_bundle(void *to, const vector *from, idx size, bundle b) {
    copy_transposed(dense((real *)to + b.first * size, b.count, size), (matrix){(real *)from, size, b.count, LANES});
}

INLINED void write_numbers(void *to, idx step, vector numbers, bundle b) {
    for (idx lane = 0; lane < b.count; lane++) ((int32_t *)to)[(b.first + lane) * step] = (int32_t)numbers[lane];
}

/* The number of the first step that failed, with step j taken into account. */
INLINED vector first_failure(vector status, mask fails, idx j) {
    return where(fails & (mask)(status == 0), splat((real)(j + 1)), status);
}
