/* The positions of the first k of a long row in order, found without sorting it. The row is the bits of any numbers. */

#include "bitonic.h"

enum { AT_ONCE = 16 }; /* keys that are tested together */

/* A number's key is its bits with some flipped, and more if its top bit is set. */
typedef struct {
    const scalar *bits;
    scalar flips, more_flips;
} keyed;

INLINED scalar key_at(keyed x, idx i) {
    return x.bits[i] ^ x.flips ^ (-(x.bits[i] >> (8 * sizeof(scalar) - 1)) & x.more_flips);
}

INLINED vector keys_at(keyed x, idx i) {
    const vector bits = *vector_at(x.bits + i);
    return bits ^ x.flips ^ ((vector)((mask)bits < 0) & x.more_flips);
}

INLINED int any_within(keyed x, idx first, scalar bar) {
    mask found = {0};
#pragma GCC unroll 4
    for (int i = 0; i < AT_ONCE; i += LANES) found |= (mask)(keys_at(x, first + i) <= bar);
#pragma GCC unroll 4
    for (int reach = LANES / 2; reach > 0; reach /= 2)
        found |= (mask)pick((vector)found, (vector)found, lane_numbers() ^ reach);
    return found[0] != 0;
}

/* Deals the keys into `groups` groups, and gives the least of each. */
INLINED void find_minima(scalar *minima, idx groups, keyed x, idx n) {
    __builtin_memset(minima, 0xff, (size_t)groups * sizeof(scalar));
    for (idx i = 0; i + LANES <= n; i += LANES) {
        vector *const minimum = vector_at(minima + (i & (groups - 1))), keys = keys_at(x, i);
        *minimum = where((mask)(keys < *minimum), keys, *minimum);
    }
}

/* The k-th least of the groups' minima is a bar that k keys pass, and seldom many more. If those do fill the room, the
 * best k are kept, and set a lower bar. */
HELPER void top_k(const pyxla_call *call) {
    const idx n = size_at(call, 0), k = size_at(call, 1), room = size_at(call, 2), place_bits = size_at(call, 3);
    const idx is_signed = size_at(call, 4), is_float = size_at(call, 5), is_descending = size_at(call, 6);
    const scalar sign = (scalar)1 << (8 * sizeof(scalar) - 1), reversal = is_descending ? (scalar)-1 : 0;
    const keyed x = {operand(call, 0, n), (is_signed ? sign : 0) ^ reversal, is_float ? ~sign : 0};
    int64_t *const work = work_space(call);
    scalar *const keys = (scalar *)(work + room);
    int32_t *const positions = (int32_t *)(keys + room), *const order = positions + room;
    int32_t *const best = int_result(call, 0, k);
    find_minima(keys, room, x, n);
    sort_positions(keys, NULL, room, (int)place_bits, order, work);
    scalar bar = keys[order[k - 1]];
    for (idx i = 0, count = 0;; count = k) {
        while (i < n && count + AT_ONCE <= room) {
            while (i + AT_ONCE <= n && !any_within(x, i, bar)) i += AT_ONCE;
            for (const idx end = least(i + AT_ONCE, n); i < end; i++)
                positions[count] = (int32_t)i, count += key_at(x, i) <= bar;
        }
        for (idx j = 0; j < count; j++) keys[j] = key_at(x, positions[j]);
        sort_positions(keys, NULL, count, (int)place_bits, order, work);
        for (idx j = 0; j < k; j++) best[j] = positions[order[j]];
        if (i == n || keys[order[k - 1]] == 0) return;
        bar = keys[order[k - 1]] - 1; /* a later key that only ties is no better */
        __builtin_memcpy(positions, best, (size_t)k * sizeof *best);
    }
}
