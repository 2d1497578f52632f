/* The positions of the k smallest keys of a row, in order. */

#include "bitonic.h"

#ifdef IS_SELECTIVE
enum { RUN = 16 }; /* keys that are tested at once */

INLINED int any_within(const scalar *keys, scalar bar) {
    mask found = {0};
#pragma GCC unroll 4
    for (int i = 0; i < RUN; i += LANES) found |= (mask)(*vector_at(keys + i) <= bar);
#pragma GCC unroll 4
    for (int reach = LANES / 2; reach > 0; reach /= 2)
        found |= (mask)pick((vector)found, (vector)found, lane_numbers() ^ reach);
    return found[0] != 0;
}

/* The keys are dealt into `room` groups. The k-th smallest of the groups' minima is a bar that k keys pass, and seldom
 * many more; if those do fill the room, the best k are kept and set a lower bar. */
HELPER void smallest(const pyxla_call *call) {
    const idx n = size_at(call, 0), k = size_at(call, 1), room = size_at(call, 3);
    const int position_bits = (int)size_at(call, 2);
    const scalar *const keys = operand(call, 0, n);
    int64_t *const work = work_space(call);
    scalar *const minima = (scalar *)(work + room);
    int32_t *const order = (int32_t *)(minima + room);
    for (idx group = 0; group < room; group += LANES) {
        vector minimum = *vector_at(keys + group);
        for (idx i = group + room; i + LANES <= n; i += room)
            minimum = where((mask)(*vector_at(keys + i) < minimum), *vector_at(keys + i), minimum);
        *vector_at(minima + group) = minimum;
    }
    sort_positions(minima, NULL, room, position_bits, order, work);
    scalar bar = minima[order[k - 1]];
    for (idx i = 0, count = 0;; count = k) {
        while (i < n && count + RUN <= room) {
            while (i + RUN <= n && !any_within(keys + i, bar)) i += RUN;
            for (const idx end = least(i + RUN, n); i < end; i++) order[count] = (int32_t)i, count += keys[i] <= bar;
        }
        sort_positions(keys, order, count, position_bits, order, work);
        if (i == n || keys[order[k - 1]] == 0) break;
        bar = keys[order[k - 1]] - 1; /* a later key that only ties is no better */
    }
    memcpy(int_result(call, 0, k), order, (size_t)k * sizeof *order);
}
#else
HELPER void smallest(const pyxla_call *call) {
    const idx n = size_at(call, 0), k = size_at(call, 1);
    int32_t *const order = k < n ? work_space(call) : int_result(call, 0, n);
    int64_t *const work = (int64_t *)work_space(call) + (k < n ? round_up(n, 16) / 2 : 0);
    sort_positions(operand(call, 0, n), NULL, n, (int)size_at(call, 2), order, work);
    if (k < n) memcpy(int_result(call, 0, k), order, (size_t)k * sizeof *order);
}
#endif
