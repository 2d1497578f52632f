/* Sorts positions by their unsigned keys, with Batcher's bitonic network. It has no branch that depends on the data, and
 * on vectors that outweighs its extra factor of log n.
 *
 * A key and its position are packed into one 64-bit item, so that no two are equal and the sort is stable. The items are
 * a matrix of vectors, which ends up sorted column by column; so nearly all comparisons are between whole vectors. */

#include "vector.h"

enum { ITEMS = PYXLA_VECTOR_BYTES ? PYXLA_VECTOR_BYTES / 8 : 1 };
enum { CACHED = 2048 / ITEMS }; /* vectors that stay in the first-level cache */
enum { ITEM_BITS = 61 };        /* with the next bit set, an item is also a normal double, and in the same order */

typedef int64_t items __attribute__((vector_size(ITEMS * 8), aligned(8), may_alias));

INLINED void exchange(items *low, items *high) {
    const items a = *low, b = *high;
#if defined(__AVX512F__) ? PYXLA_VECTOR_BYTES : defined(__AVX__) && PYXLA_VECTOR_BYTES && PYXLA_VECTOR_BYTES <= 32
    __asm__("vminpd %2, %1, %0" : "=x"(*low) : "x"(a), "x"(b));
    __asm__("vmaxpd %2, %1, %0" : "=x"(*high) : "x"(a), "x"(b));
#elif defined(__SSE2__) && PYXLA_VECTOR_BYTES == 16
    __asm__("minpd %1, %0" : "+x"(*low) : "x"(b));
    __asm__("maxpd %1, %0" : "+x"(*high) : "x"(a));
#else
    const items difference = (a ^ b) & (items)(a > b);
    *low = a ^ difference, *high = b ^ difference;
#endif
}

/* The next number after i that has none of these bits. */
INLINED idx next_without(idx i, idx bits) { return ((i | bits) + 1) & ~bits; }

/* Compares each vector whose number lacks the bit `half` with the one whose number differs in the bits `flips`. */
HELPER void compare_vectors(items *x, idx count, idx half, idx flips) {
    for (idx i = 0; i < count; i = next_without(i, half)) exchange(x + i, x + (i ^ flips));
}

/* Sorts blocks of `size` vectors whose columns are bitonic, two steps of the network at a time. */
HELPER void sort_bitonic(items *x, idx count, idx size) {
    for (; size >= 4; size /= 4) {
        if (count > CACHED && count > size) {
            const idx part = size > CACHED ? size : CACHED;
            for (idx i = 0; i < count; i += part) sort_bitonic(x + i, part, size);
            return;
        }
        for (idx i = 0, quarter = size / 4; i < count; i = next_without(i, 3 * quarter)) {
            items *const at = x + i, a = at[0], b = at[quarter], c = at[2 * quarter], d = at[3 * quarter];
            exchange(&a, &c), exchange(&b, &d), exchange(&a, &b), exchange(&c, &d);
            at[0] = a, at[quarter] = b, at[2 * quarter] = c, at[3 * quarter] = d;
        }
    }
    if (size == 2) compare_vectors(x, count, 1, 1);
}

/* Comparing two sorted halves in mirror image leaves two bitonic ones, with all the lesser items in the first. */
HELPER void sort_columns(items *x, idx count) {
    if (count > CACHED) sort_columns(x, count / 2), sort_columns(x + count / 2, count / 2);
    for (idx size = count > CACHED ? count : 2; size <= count; size *= 2) {
        compare_vectors(x, count, size / 2, size - 1);
        sort_bitonic(x, count, size / 2);
    }
}

#if PYXLA_VECTOR_BYTES
/* Each column's item goes to the column whose number differs in the bits `flips`. */
INLINED items flipped(items v, int flips) {
    return (items)pick((vector)v, (vector)v, lane_numbers() ^ (flips * (LANES / ITEMS)));
}

/* The lesser of a and b in the columns whose number lacks the bit `half`, and the greater in the others. */
INLINED items kept(items a, items b, int half) {
    exchange(&a, &b);
    return (items)where((mask)((lane_numbers() & (half * (LANES / ITEMS))) == 0), (vector)a, (vector)b);
}

/* The same steps as in `sort_columns`, for blocks of several columns. */
INLINED void merge_columns(items *x, idx count) {
#pragma GCC unroll 3
    for (int half = 1; half < ITEMS; half *= 2) {
        for (items *front = x, *back = x + count - 1; front < back; front++, back--) {
            items a = kept(*front, flipped(*back, 2 * half - 1), half);
            items b = flipped(a ^ *front, 2 * half - 1) ^ *back;
#pragma GCC unroll 2
            for (int reach = half >> 1; reach > 0; reach >>= 1)
                a = kept(a, flipped(a, reach), reach), b = kept(b, flipped(b, reach), reach);
            *front = a, *back = b;
        }
        sort_bitonic(x, count, count);
    }
}
#endif

/* Writes to `order` the given positions, or the first `count` if none are given, sorted by their keys. `work` has room
 * for the next power of two of items, and for two vectors. If a key does not fit beside a position, its highest bits that
 * vary are sorted first, and then the runs that tie in those. */
HELPER void sort_positions(const scalar *keys, const int32_t *given, idx count, int position_bits, int32_t *order,
                           int64_t *work) {
    const uint64_t marker = (uint64_t)1 << ITEM_BITS, position_mask = ((uint64_t)1 << position_bits) - 1;
    int shift = 0;
    if ((int)sizeof(scalar) * 8 + position_bits > ITEM_BITS) {
        uint64_t varying = 0;
        for (idx i = 0; i < count; i++) varying |= keys[given ? given[i] : i] ^ keys[given ? *given : 0];
        for (varying >>= ITEM_BITS - position_bits; varying; varying >>= 1) shift++;
    }
    idx height = 2;
    while (height * ITEMS < count) height *= 2;
    for (idx i = 0; i < count; i++) {
        const idx position = given ? given[i] : i;
        const uint64_t key = (uint64_t)keys[position] >> shift << position_bits;
        work[i] = (int64_t)(marker | (key & (marker - 1)) | (uint64_t)position);
    }
    memset(work + count, 0x40, (size_t)(height * ITEMS - count) * sizeof *work); /* greater than any item */

    sort_columns((items *)work, height);
#if PYXLA_VECTOR_BYTES
    merge_columns((items *)work, height);
#endif

    uint64_t previous = 0;
    for (idx column = 0, i = 0; i < count; column++) {
        const idx end = least(i + height, count);
        if (!shift) for (idx at = column; i < end; i++, at += ITEMS) order[i] = (int32_t)((uint64_t)work[at] & position_mask);
        for (idx at = column; i < end; i++, at += ITEMS) { /* a position is inverted if it ties with the one before */
            const uint64_t item = (uint64_t)work[at];
            order[i] = (int32_t)(item & position_mask) ^ -((item ^ previous) <= position_mask);
            previous = item;
        }
    }
    for (idx start = 0, end; shift && start < count; start = end) {
        int differs = 0;
        for (end = start + 1; end < count && order[end] < 0; end++) differs |= keys[order[end] ^= -1] != keys[order[start]];
        if (differs) sort_positions(keys, order + start, end - start, position_bits, order + start, work);
    }
}
