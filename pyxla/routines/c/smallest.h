/* The positions of the k smallest keys of a row, in order, from a sort of all of it. */

#include "bitonic.h"

HELPER void smallest(const pyxla_call *call) {
    const idx n = size_at(call, 0), k = size_at(call, 1);
    int32_t *const order = k < n ? work_space(call) : int_result(call, 0, n);
    int64_t *const work = (int64_t *)work_space(call) + (k < n ? round_up(n, 16) / 2 : 0);
    sort_positions(operand(call, 0, n), NULL, n, (int)size_at(call, 2), order, work);
    if (k < n) __builtin_memcpy(int_result(call, 0, k), order, (size_t)k * sizeof *order);
}
