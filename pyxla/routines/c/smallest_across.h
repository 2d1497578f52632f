/* smallest.h for one short row in each lane. Each key in turn is inserted among the best so far. */

#include "bundle.h"

HELPER void smallest_across(const pyxla_call *call) {
    const idx n = size_at(call, 0), k = size_at(call, 1);
    vector *const keys = work_space(call), *const best = keys + n, *const order = best + k;
    for (bundle b = first_bundle(call); b.count > 0; b = next_bundle(b)) {
        read_bundle(keys, call->operands[0], n, b);
        for (idx i = 0; i < n; i++) {
            vector key = keys[i], position = splat((real)i);
            for (idx j = 0; j < least(i, k); j++) { /* what is displaced displaces the next */
                const mask displaces = (mask)(keys[i] < best[j]);
                const vector old_key = best[j], old_position = order[j];
                best[j] = where(displaces, key, old_key), order[j] = where(displaces, position, old_position);
                key = where(displaces, old_key, key), position = where(displaces, old_position, position);
            }
            if (i < k) best[i] = key, order[i] = position;
        }
        if (sizeof(real) == sizeof(int32_t)) write_bundle(call->results[0], order, k, b);
        else for (idx j = 0; j < k; j++) write_numbers((int32_t *)call->results[0] + j, k, order[j], b);
    }
}
