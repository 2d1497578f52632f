/* The positions of the k smallest keys, in order.
 *
 * Candidates are collected until there is no more room, and then sorted and cut down to k. The last of those is a bar
 * that nearly all later keys fail, a run of vectors at a time. */

#include "radix.h"
#include "vector.h"

enum { RUN = 32 };

INLINED int any_below(const scalar *keys, scalar bar) {
    mask found = {0};
#pragma GCC unroll 8
    for (int i = 0; i < RUN; i += LANES) found |= (mask)(*vector_at(keys + i) < bar);
#pragma GCC unroll 4
    for (int reach = LANES / 2; reach > 0; reach /= 2)
        found |= (mask)pick((vector)found, (vector)found, lane_numbers() ^ reach);
    return found[0] != 0;
}

HELPER void smallest(const pyxla_call *call) {
    const idx n = size_at(call, 0), k = size_at(call, 1), room = size_at(call, 2);
    const scalar *const keys = operand(call, 0, n);
    item *const items = work_space(call), *const spare = items + room + RUN;
    int32_t *const order = (int32_t *)(spare + room + RUN);
    idx count = least(room, n), i = count;
    for (idx j = 0; j < count; j++) items[j] = (item){keys[j], (scalar)j};
    for (;;) {
        write_order(items, spare, count, order, (uint32_t *)order + room + RUN);
        if (i == n) break;
        for (count = 0; count < k; count++) items[count] = (item){keys[order[count]], (scalar)order[count]};
        const scalar bar = items[k - 1].key;
        while (i < n && count < room) {
            while (i + RUN <= n && !any_below(keys + i, bar)) i += RUN;
            for (const idx end = least(i + RUN, n); i < end; i++) {
                items[count] = (item){keys[i], (scalar)i};
                count += keys[i] < bar;
            }
        }
    }
    memcpy(int_result(call, 0, k), order, (size_t)k * sizeof *order);
}
