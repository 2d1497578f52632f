/* Sorts positions by their unsigned keys, with Batcher's bitonic network. No branch depends on the data, and on
 * vectors that outweighs its extra factor of log n.
 *
 * A key and its position are packed into one 64-bit item, so that no two are equal and the sort is stable. The items
 * are a matrix of vectors, which ends up sorted column by column; so nearly all comparisons are of whole vectors. */

#include "vector.h"

enum { ITEMS = PYXLA_VECTOR_BYTES ? PYXLA_VECTOR_BYTES / 8 : 1 };
enum { ITEM_BITS = 61 }; /* with the next bit set, an item is also a normal double, and in the same order */

typedef int64_t items __attribute__((vector_size(ITEMS * 8), aligned(8), may_alias));
typedef scalar some_keys __attribute__((vector_size(ITEMS * sizeof(scalar)), aligned(sizeof(scalar)), may_alias));
typedef uint64_t wide_keys __attribute__((vector_size(ITEMS * 8)));

/* Puts the lesser of each pair in `low`. On x86 the minimum of two doubles is quicker than that of two integers. */
INLINED void exchange(items *low, items *high) {
    const items a = *low, b = *high;
#if PYXLA_VECTOR_BYTES && (defined(__AVX512F__) || (defined(__AVX__) && PYXLA_VECTOR_BYTES <= 32))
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

/* Cuts each block of `size` vectors into 2, 4 or 8 parts, each with no item greater than the next one's least. That is
 * one to three steps of the network, in registers. The first compares the two halves of a block: as they lie if its
 * columns are bitonic, and in mirror image if each half is sorted, which leaves the halves bitonic too. */
INLINED void split_blocks(items *x, idx count, idx size, int parts, int is_mirrored) {
    const idx bytes = sizeof(items), part = size / parts * bytes, others = (parts - 1) * part;
    const int half = parts / 2;
    for (idx i = 0; i < count * bytes; i = ((i | others) + bytes) & ~others) {
        char *const front = (char *)x + i, *const back = (char *)x + (is_mirrored ? i ^ (part - bytes) : i);
        items v[8];
#pragma GCC unroll 4
        for (int t = 0; t < half; t++) {
            v[t] = *(items *)(front + t * part);
            v[half + t] = *(items *)(back + (is_mirrored ? parts - 1 - t : half + t) * part);
        }
#pragma GCC unroll 3
        for (int reach = half; reach > 0; reach >>= 1)
#pragma GCC unroll 8
            for (int t = 0; t < parts; t++)
                if (!(t & reach)) exchange(&v[t], &v[t | reach]);
#pragma GCC unroll 4
        for (int t = 0; t < half; t++)
            *(items *)(front + t * part) = v[t], *(items *)(back + (half + t) * part) = v[half + t];
    }
}

/* Sorts the columns of blocks of `size` vectors, which are bitonic or, if `is_mirrored`, two sorted halves. */
HELPER void merge_blocks(items *x, idx count, idx size, int is_mirrored) {
    for (; size > 1; is_mirrored = 0) {
        if (size == 2) split_blocks(x, count, 2, 2, 0), size = 1;
        else if (size == 4 && is_mirrored) split_blocks(x, count, 4, 4, 1), size = 1;
        else if (is_mirrored) split_blocks(x, count, size, 8, 1), size /= 8;
        else if (size == 4 || size == 16) split_blocks(x, count, size, 4, 0), size /= 4;
        else split_blocks(x, count, size, 8, 0), size /= 8;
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

/* Merges sorted columns in pairs, then the pairs in pairs, and so on. */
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
        merge_blocks(x, count, count, 0);
    }
}
#endif

/* The lowest bits of each key that are dropped, if whole keys do not fit beside their positions. */
INLINED int bits_to_drop(const scalar *keys, const int32_t *given, idx count, int position_bits) {
    if ((int)sizeof(scalar) * 8 + position_bits <= ITEM_BITS) return 0;
    uint64_t varying = 0;
    for (idx i = 0; i < count; i++) varying |= keys[given ? given[i] : i] ^ keys[given ? *given : 0];
    varying >>= ITEM_BITS - position_bits;
    return varying ? 64 - __builtin_clzll(varying) : 0;
}

INLINED void pack(int64_t *work, const scalar *keys, const int32_t *given, idx count, int position_bits, int dropped) {
    const uint64_t marker = (uint64_t)1 << ITEM_BITS;
    idx i = 0;
    wide_keys positions = __builtin_convertvector(*(const some_keys *)COUNTING, wide_keys) | marker;
    for (; !given && i + ITEMS <= count; i += ITEMS, positions += ITEMS) {
        const wide_keys wide = __builtin_convertvector(*(const some_keys *)(keys + i), wide_keys);
        *(items *)(work + i) = (items)((wide >> dropped << position_bits & (marker - 1)) | positions);
    }
    for (; i < count; i++) {
        const uint64_t position = (uint64_t)(given ? given[i] : i), wide = keys[position];
        work[i] = (int64_t)((wide >> dropped << position_bits & (marker - 1)) | position | marker);
    }
}

INLINED void unpack(int32_t *order, const int64_t *work, idx count, idx height, int position_bits) {
    const uint32_t position_mask = ((uint32_t)1 << position_bits) - 1;
    for (idx first = 0; first < count; first += height, work++) {
        const idx length = least(height, count - first);
#pragma GCC unroll 4
        for (idx i = 0; i < length; i++) order[first + i] = (int32_t)(work[i * ITEMS] & position_mask);
    }
}

/* Writes to `order` the given positions, or the first `count` if none are given, sorted by their keys. `work` has room
 * for the next power of two of items, and for two vectors. */
HELPER void sort_positions(const scalar *keys, const int32_t *given, idx count, int position_bits, int32_t *order,
                           int64_t *work) {
    const int dropped = bits_to_drop(keys, given, count, position_bits);
    idx height = 2;
    while (height * ITEMS < count) height *= 2;
    pack(work, keys, given, count, position_bits, dropped);
    __builtin_memset(work + count, 0x40, (size_t)(height * ITEMS - count) * sizeof *work); /* greater than any item */
    for (idx size = 2; size <= height; size *= 2) merge_blocks((items *)work, height, size, 1);
#if PYXLA_VECTOR_BYTES
    merge_columns((items *)work, height);
#endif
    unpack(order, work, count, height, position_bits);

    /* Keys that differ only in the dropped bits are neighbours now, and fit whole among themselves, or nearly. */
    for (idx start = 0, end; dropped && start < count; start = end) {
        const scalar first = keys[order[start]];
        int varies = 0;
        for (end = start + 1; end < count && (keys[order[end]] ^ first) >> dropped == 0; end++)
            varies |= keys[order[end]] != first;
        if (varies) sort_positions(keys, order + start, end - start, position_bits, order + start, work);
    }
}
