/* A stable argsort of a long row of unsigned keys, by radix. Its time is linear, and so beats bitonic.h once a row no
 * longer fits in the first-level cache. */

#include "call.h"

enum { SHORT_ROW = 24 };

typedef struct {
    scalar key, position;
} item;

HELPER void insertion_sort(item *items, idx n) {
    for (idx i = 1; i < n; i++) {
        const item moving = items[i];
        idx j = i;
        for (; j > 0 && items[j - 1].key > moving.key; j--) items[j] = items[j - 1];
        items[j] = moving;
    }
}

HELPER int bit_length(uint64_t x) {
    int length = 0;
    for (; x; x >>= 1) length++;
    return length;
}

/* Sorts by `digits` digits of `width` bits from bit `shift` up, the lowest first, going back and forth between the two
 * arrays; gives the one that holds the result. `counts` has room for two counts of each value of a digit. */
HELPER item *radix_sort(item *from, item *to, idx n, int shift, int width, int digits, uint32_t *counts) {
    const uint32_t mask = ((uint32_t)1 << width) - 1;
    uint32_t *const starts = counts + mask + 1;
    __builtin_memset(counts, 0, (mask + 1) * sizeof *counts);
    for (idx i = 0; i < n; i++) counts[from[i].key >> shift & mask]++;
    for (; digits > 0; digits--, shift += width) {
        for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
            starts[digit] = total;
            total += counts[digit];
            counts[digit] = 0;
        }
        if (digits > 1) {
            for (idx i = 0; i < n; i++) {
                const item moving = from[i];
                const scalar rest = moving.key >> shift;
                to[starts[rest & mask]++] = moving;
                counts[rest >> width & mask]++;
            }
        } else {
            for (idx i = 0; i < n; i++) to[starts[from[i].key >> shift & mask]++] = from[i];
        }
        item *const sorted = to;
        to = from, from = sorted;
    }
    return from;
}

/* Writes the items' positions in the order of their keys. The highest bits in which the keys differ settle nearly
 * everything, so only up to three digits of them are sorted; the few runs that still tie are then sorted likewise. */
HELPER void write_order(item *items, item *spare, idx n, int32_t *order, uint32_t *counts) {
    scalar varying = 0;
    if (n <= SHORT_ROW) insertion_sort(items, n);
    else for (idx i = 1; i < n; i++) varying |= items[i].key ^ items[0].key;

    int shift = 0;
    item *sorted = items;
    if (varying) {
        const int top = bit_length(varying), bottom = bit_length(varying & -varying) - 1;
        const int width = (int)least(11, (bit_length((uint64_t)n) + 14) / 3);
        const int digits = (int)least(3, (top - bottom + width - 1) / width);
        const int lowest = top - digits * width;
        shift = lowest > bottom ? lowest : 0;
        sorted = radix_sort(items, spare, n, shift ? shift : bottom, width, digits, counts);
    }
    item *const unused = sorted == items ? spare : items;
    for (idx i = 0, end; i < n; i = end) {
        order[i] = (int32_t)sorted[i].position;
        end = i + 1;
        if (!shift) continue;
        while (end < n && (sorted[end].key ^ sorted[i].key) >> shift == 0) end++;
        if (end > i + 1) write_order(sorted + i, unused, end - i, order + i, counts);
    }
}

HELPER void argsort(const pyxla_call *call) {
    const idx n = size_at(call, 0);
    const scalar *const keys = operand(call, 0, n);
    item *const items = work_space(call);
    for (idx i = 0; i < n; i++) items[i] = (item){keys[i], (scalar)i};
    write_order(items, items + n, n, int_result(call, 0, n), (uint32_t *)(items + 2 * n));
}
