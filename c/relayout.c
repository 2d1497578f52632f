/* Copies between dense layouts. A layout orders the dimensions, and each tile then splits the most minor of them into
 * "which tile" and "where in the tile". What comes out is a plain row-major array of higher rank. */
#include <stdbool.h>
#include <string.h>

#include "pyxla.h"

enum { MAX_RANK = 64, MAX_TILES = 8, MAX_AXES = 2 * MAX_RANK + MAX_TILES * MAX_RANK, STRIP = 128 };

/* An element's index in the row-major array that a layout stores, and that array's extents. */
typedef struct {
    size_t rank;
    int64_t extents[MAX_AXES];
    int64_t index[MAX_AXES];
} place;

static bool multiply(int64_t a, int64_t b, int64_t *product) {
    if (b != 0 && a > INT64_MAX / b) return false;
    *product = a * b;
    return true;
}

/* Under the tile (2,2), element (2,3) of [3,5] becomes (1,1,0,1) of [2,3,2,2]. False if an extent overflows. */
static bool apply_tile(place *at, size_t tile_rank, const int64_t *tile) {
    if (at->rank < tile_rank) {
        size_t missing = tile_rank - at->rank;
        memmove(at->extents + missing, at->extents, at->rank * sizeof(int64_t));
        memmove(at->index + missing, at->index, at->rank * sizeof(int64_t));
        for (size_t d = 0; d < missing; d++) at->extents[d] = 1, at->index[d] = 0;
        at->rank = tile_rank;
    }
    int64_t sizes[MAX_RANK], within[MAX_RANK], extent = 1, position = 0;
    size_t kept = at->rank - tile_rank, split = 0;
    for (size_t d = 0; d < tile_rank; d++) {
        if (!multiply(extent, at->extents[kept + d], &extent)) return false;
        position = position * at->extents[kept + d] + at->index[kept + d];
        if (tile[d] == INT64_MIN) continue;
        at->extents[kept + split] = (extent - 1) / tile[d] + 1;
        at->index[kept + split] = position / tile[d];
        sizes[split] = tile[d];
        within[split++] = position % tile[d];
        extent = 1, position = 0;
    }
    memcpy(at->extents + kept + split, sizes, split * sizeof(int64_t));
    memcpy(at->index + kept + split, within, split * sizeof(int64_t));
    at->rank = kept + 2 * split;
    return true;
}

/* How many elements, padding included, lie before the one at `index`; -1 if that overflows. Sets *slot_count to how
 * many there are in all. */
static int64_t slot_of(size_t rank, const int64_t *dimensions, const pyxla_layout *layout, const int64_t *index,
                       int64_t *slot_count) {
    place at;
    at.rank = rank;
    for (size_t d = 0; d < rank; d++) {
        at.extents[rank - 1 - d] = dimensions[layout->minor_to_major[d]];
        at.index[rank - 1 - d] = index[layout->minor_to_major[d]];
    }
    const int64_t *tile = layout->tile_dimensions;
    for (size_t t = 0; t < layout->tile_count; tile += layout->tile_ranks[t++]) {
        if (!apply_tile(&at, (size_t)layout->tile_ranks[t], tile)) return -1;
    }
    int64_t slot = 0;
    *slot_count = 1;
    for (size_t d = 0; d < at.rank; d++) {
        if (!multiply(*slot_count, at.extents[d], slot_count)) return -1;
        slot = slot * at.extents[d] + at.index[d];
    }
    return slot;
}

static bool is_well_formed(size_t rank, const pyxla_layout *layout) {
    size_t bits = layout->element_bits;
    if (bits == 0 || bits > INT32_MAX || (bits % 8 != 0 && 8 % bits != 0)) return false;
    bool seen[MAX_RANK] = {false};
    for (size_t d = 0; d < rank; d++) {
        int64_t dimension = layout->minor_to_major[d];
        if (dimension < 0 || dimension >= (int64_t)rank || seen[dimension]) return false;
        seen[dimension] = true;
    }
    if (layout->tile_count > MAX_TILES) return false;
    const int64_t *tile = layout->tile_dimensions;
    for (size_t t = 0; t < layout->tile_count; tile += layout->tile_ranks[t++]) {
        int64_t tile_rank = layout->tile_ranks[t];
        if (tile_rank < 1 || tile_rank > MAX_RANK || tile[tile_rank - 1] <= 0) return false;
        for (int64_t d = 0; d < tile_rank; d++) {
            if (tile[d] <= 0 && tile[d] != INT64_MIN) return false;
        }
    }
    return true;
}

static bool merges_dimensions(const pyxla_layout *layout) {
    const int64_t *size = layout->tile_dimensions;
    for (size_t t = 0; t < layout->tile_count; t++) {
        for (int64_t d = 0; d < layout->tile_ranks[t]; d++) {
            if (*size++ == INT64_MIN) return true;
        }
    }
    return false;
}

static pyxla_status check_fits(size_t rank, const int64_t *dimensions, const pyxla_layout *layout, size_t size) {
    const int64_t origin[MAX_RANK] = {0};
    int64_t slots, bits;
    if (slot_of(rank, dimensions, layout, origin, &slots) < 0) return PYXLA_OVERFLOW;
    if (!multiply(slots, (int64_t)layout->element_bits, &bits)) return PYXLA_OVERFLOW;
    return ((uint64_t)bits + 7) / 8 <= size ? PYXLA_OK : PYXLA_OUT_OF_BOUNDS;
}

/* The target starts out zeroed, so an element only has to add its bits. */
static void copy_element(const uint8_t *source, size_t from, size_t source_bits,
                         uint8_t *target, size_t to, size_t target_bits) {
    size_t bits = source_bits < target_bits ? source_bits : target_bits;
    from *= source_bits, to *= target_bits;
    if (bits >= 8) {
        memcpy(target + to / 8, source + from / 8, bits / 8);
    } else {
        unsigned value = ((unsigned)source[from / 8] >> from % 8) & ((1u << bits) - 1);
        target[to / 8] |= (uint8_t)(value << to % 8);
    }
}

/* Moves `index` to the next in row-major order; after the last, back to the first, and gives false. */
static bool advance(size_t rank, const int64_t *dimensions, int64_t *index) {
    for (size_t d = rank; d-- > 0;) {
        if (++index[d] < dimensions[d]) return true;
        index[d] = 0;
    }
    return false;
}

pyxla_status pyxla_relayout(size_t rank, const int64_t *dimensions,
                            const pyxla_layout *source_layout, const void *source, size_t source_size,
                            const pyxla_layout *target_layout, void *target, size_t target_size) {
    if (rank > MAX_RANK || !is_well_formed(rank, source_layout) || !is_well_formed(rank, target_layout)) {
        return PYXLA_BAD_LAYOUT;
    }
    bool empty = false;
    for (size_t d = 0; d < rank; d++) {
        if (dimensions[d] < 0) return PYXLA_BAD_LAYOUT;
        empty |= dimensions[d] == 0;
    }
    pyxla_status status = empty ? PYXLA_OK : check_fits(rank, dimensions, source_layout, source_size);
    if (status == PYXLA_OK && !empty) status = check_fits(rank, dimensions, target_layout, target_size);
    if (status != PYXLA_OK) return status;

    if (target_size > 0) memset(target, 0, target_size);
    if (empty) return PYXLA_OK;

    /* Unless a tile merges dimensions, each dimension adds its own term to a slot. A strip of columns then lies at
     * the same distances in every row, and only its first element needs the whole calculation. */
    int64_t strip = merges_dimensions(source_layout) || merges_dimensions(target_layout) ? 1 : STRIP;
    size_t last = rank > 0 ? rank - 1 : 0;
    int64_t columns = rank > 0 ? dimensions[last] : 1, index[MAX_RANK] = {0}, slots;
    for (int64_t first = 0; first < columns; first += strip) {
        int64_t width = columns - first < strip ? columns - first : strip, from[STRIP], to[STRIP];
        for (int64_t j = width; j-- > 0;) {
            index[last] = first + j;
            from[j] = slot_of(rank, dimensions, source_layout, index, &slots);
            to[j] = slot_of(rank, dimensions, target_layout, index, &slots);
        }
        do {
            int64_t from_row = slot_of(rank, dimensions, source_layout, index, &slots) - from[0];
            int64_t to_row = slot_of(rank, dimensions, target_layout, index, &slots) - to[0];
            for (int64_t j = 0; j < width; j++) {
                copy_element(source, (size_t)(from_row + from[j]), source_layout->element_bits,
                             target, (size_t)(to_row + to[j]), target_layout->element_bits);
            }
        } while (advance(last, dimensions, index));
    }
    return PYXLA_OK;
}
