/* Tests of libpyxla. `make test` builds them with the address and undefined-behaviour sanitizers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pyxla.h"

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define INTS(...) ((const int64_t[]){__VA_ARGS__})

enum { S32 = 4, F32 = 11, TUPLE = 13 };

static void blocks_are_aligned_and_whole(void) {
    for (size_t alignment = 1; alignment <= 4096; alignment *= 2) {
        for (size_t size = 0; size < 200; size += 67) {
            void *block;
            CHECK(pyxla_allocate(size, alignment, &block) == PYXLA_OK);
            CHECK(block != NULL && (uintptr_t)block % alignment == 0 && (uintptr_t)block % sizeof(void *) == 0);
            memset(block, 1, size);
            pyxla_free(block);
        }
    }
}

static void bad_allocations_are_statuses(void) {
    void *block = &block;
    CHECK(pyxla_allocate(8, 0, &block) == PYXLA_BAD_ALIGNMENT && block == NULL);
    CHECK(pyxla_allocate(8, 24, &block) == PYXLA_BAD_ALIGNMENT);
    CHECK(pyxla_allocate(SIZE_MAX - 3, 64, &block) == PYXLA_OUT_OF_MEMORY && block == NULL);
}

static void access_checks_type_and_bounds(void) {
    int32_t data[3] = {0}, value = 7;
    pyxla_array array = {data, 3, S32};
    CHECK(pyxla_array_set(&array, S32, 2, &value) == PYXLA_OK && data[2] == 7);
    CHECK(pyxla_array_get(&array, S32, 0, &value) == PYXLA_OK && value == 0);
    CHECK(pyxla_array_get(&array, S32, 3, &value) == PYXLA_OUT_OF_BOUNDS);
    CHECK(pyxla_array_set(&array, S32, -1, &value) == PYXLA_OUT_OF_BOUNDS);
    CHECK(pyxla_array_get(&array, F32, 0, &value) == PYXLA_BAD_TYPE);
    array.type = TUPLE;
    CHECK(pyxla_array_get(&array, TUPLE, 0, &value) == PYXLA_BAD_TYPE);
}

static void flat_indices_check_each_dimension(void) {
    int64_t flat, big = INT64_C(1) << 40;
    CHECK(pyxla_flat_index(2, INTS(3, 5), INTS(2, 3), &flat) == PYXLA_OK && flat == 13);
    CHECK(pyxla_flat_index(0, NULL, NULL, &flat) == PYXLA_OK && flat == 0);
    CHECK(pyxla_flat_index(2, INTS(3, 5), INTS(0, 5), &flat) == PYXLA_OUT_OF_BOUNDS);
    CHECK(pyxla_flat_index(2, INTS(big, big), INTS(big - 1, 0), &flat) == PYXLA_OVERFLOW);
}

static void tiles_are_padded_with_zeros(void) {
    const uint8_t rows[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    const uint8_t expected[16] = {1, 2, 4, 5, 3, 0, 6, 0, 7, 8, 0, 0, 9, 0, 0, 0};
    pyxla_layout plain = {INTS(1, 0), 0, NULL, NULL, 8}, tiled = {INTS(1, 0), 1, INTS(2), INTS(2, 2), 8};
    uint8_t tiles[16], back[9];
    CHECK(pyxla_relayout(2, INTS(3, 3), &plain, rows, 9, &tiled, tiles, 16) == PYXLA_OK);
    CHECK(memcmp(tiles, expected, 16) == 0);
    CHECK(pyxla_relayout(2, INTS(3, 3), &tiled, tiles, 16, &plain, back, 9) == PYXLA_OK);
    CHECK(memcmp(back, rows, 9) == 0);
    CHECK(pyxla_relayout(2, INTS(3, 3), &plain, rows, 9, &tiled, tiles, 15) == PYXLA_OUT_OF_BOUNDS);
    CHECK(pyxla_relayout(2, INTS(0, 3), &plain, NULL, 0, &tiled, NULL, 0) == PYXLA_OK);
}

static void nibbles_are_packed_low_first(void) {
    const uint8_t wide[3] = {0x01, 0xf2, 0x03};
    pyxla_layout bytes = {INTS(0), 0, NULL, NULL, 8}, nibbles = {INTS(0), 0, NULL, NULL, 4};
    uint8_t packed[2];
    CHECK(pyxla_relayout(1, INTS(3), &bytes, wide, 3, &nibbles, packed, 2) == PYXLA_OK);
    CHECK(packed[0] == 0x21 && packed[1] == 0x03);
}

static void bad_layouts_are_statuses(void) {
    uint8_t source[4] = {0}, target[4];
    pyxla_layout good = {INTS(1, 0), 0, NULL, NULL, 8};
    pyxla_layout bad[] = {
        {INTS(1, 1), 0, NULL, NULL, 8},
        {INTS(2, 0), 0, NULL, NULL, 8},
        {INTS(1, 0), 0, NULL, NULL, 3},
        {INTS(1, 0), 1, INTS(1), INTS(0), 8},
        {INTS(1, 0), 1, INTS(2), INTS(2, INT64_MIN), 8},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        CHECK(pyxla_relayout(2, INTS(2, 2), &good, source, 4, &bad[i], target, 4) == PYXLA_BAD_LAYOUT);
    }
    CHECK(pyxla_relayout(2, INTS(INT64_MAX, 2), &good, source, 4, &good, target, 4) == PYXLA_OVERFLOW);
}

int main(void) {
    blocks_are_aligned_and_whole();
    bad_allocations_are_statuses();
    access_checks_type_and_bounds();
    flat_indices_check_each_dimension();
    tiles_are_padded_with_zeros();
    nibbles_are_packed_low_first();
    bad_layouts_are_statuses();
    puts("libpyxla: all tests pass");
    return 0;
}
