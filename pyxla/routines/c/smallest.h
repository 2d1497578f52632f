/* The positions of the k smallest keys, in order. Once k are held, nearly every key fails one comparison and is gone. */

#include "call.h"

static int smallest(const pyxla_call *call) {
    const idx n = size_at(call, 0), k = size_at(call, 1);
    const scalar *const keys = operand(call, 0, n);
    int32_t *const order = int_result(call, 0, k);
    scalar *const held = work_space(call);
    for (idx i = 0; i < n; i++) {
        if (i >= k) {
            const scalar bar = held[k - 1];
            while (i + 4 < n && keys[i] >= bar && keys[i + 1] >= bar && keys[i + 2] >= bar && keys[i + 3] >= bar) i += 4;
            if (keys[i] >= bar) continue;
        }
        const scalar key = keys[i];
        idx place = least(i, k - 1);
        for (; place > 0 && held[place - 1] > key; place--) held[place] = held[place - 1], order[place] = order[place - 1];
        held[place] = key, order[place] = (int32_t)i;
    }
    return 0;
}
