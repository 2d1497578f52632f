/* A stable argsort of unsigned keys. */

#include "radix.h"
#include "vector.h"

#ifdef IS_SHORT
/* A key's place is the number of keys that come before it. Counting them takes no branch that could be mispredicted. */
HELPER void argsort(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    const scalar *const keys = operand(call, 0, n);
    int32_t *const order = int_result(call, 0, n);
    for (idx first = 0; first < n; first += LANES) {
        const idx end = least(first + LANES, n);
        vector own = splat(0);
        for (idx j = first; j < end; j++) own = where(lanes_from(j - first), splat(keys[j]), own);
        mask places = {0};
        for (idx j = 0; j < first; j++) places -= (mask)(keys[j] <= own);
        for (idx j = first; j < end; j++) places -= (mask)(keys[j] == own) & lanes_from(j - first + 1);
        for (idx j = first; j < n; j++) places -= (mask)(keys[j] < own);
        for (idx j = first; j < end; j++) order[places[j - first]] = (int32_t)j;
    }
}
#else
HELPER void argsort(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    const scalar *const keys = operand(call, 0, n);
    item *const items = work_space(call);
    for (idx i = 0; i < n; i++) items[i] = (item){keys[i], (scalar)i};
    write_order(items, items + n, n, int_result(call, 0, n), (uint32_t *)(items + 2 * n));
}
#endif
