/* libpyxla: aligned allocation, typed element access, and copies between layouts.
 *
 * Failure is a status, sizes are checked for overflow, and nothing is global. The Python binding reads this header
 * with its preprocessor lines removed, so it holds only plain declarations. */
#ifndef PYXLA_H
#define PYXLA_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    PYXLA_OK,
    PYXLA_OUT_OF_MEMORY,
    PYXLA_BAD_ALIGNMENT,
    PYXLA_BAD_TYPE,
    PYXLA_OUT_OF_BOUNDS,
    PYXLA_BAD_LAYOUT,
    PYXLA_OVERFLOW
} pyxla_status;

/* What a status means, in a few words. */
const char *pyxla_status_message(pyxla_status status);

/* Sets *block to `size` bytes at a multiple of `alignment`, a power of two; on failure, to NULL.
 * A size of zero still gives a block. Release it with pyxla_free. */
pyxla_status pyxla_allocate(size_t size, size_t alignment, void **block);
void pyxla_free(void *block);

/* An element type's number in XLA's PrimitiveType enum. */
typedef int32_t pyxla_type;

/* The whole bytes that an element of `type` takes, or 0 if no array has that type. */
size_t pyxla_type_size(pyxla_type type);

/* `count` elements of one type, side by side. It does not own them. */
typedef struct {
    void *data;
    size_t count;
    pyxla_type type;
} pyxla_array;

/* Copy one element out of or into `array`. `type` is the type of *value, and must be the array's. */
pyxla_status pyxla_array_get(const pyxla_array *array, pyxla_type type, int64_t index, void *value);
pyxla_status pyxla_array_set(const pyxla_array *array, pyxla_type type, int64_t index, const void *value);

/* Sets *flat to the row-major position of `index` among `dimensions`. */
pyxla_status pyxla_flat_index(size_t rank, const int64_t *dimensions, const int64_t *index, int64_t *flat);

/* A dense layout. The dimensions of all tiles follow each other in `tile_dimensions`, where INT64_MIN merges a
 * dimension into the next. An element takes `element_bits`: 1, 2, 4, or whole bytes. The first of the elements that
 * share a byte has its lowest bits. */
typedef struct {
    const int64_t *minor_to_major;
    size_t tile_count;
    const int64_t *tile_ranks;
    const int64_t *tile_dimensions;
    size_t element_bits;
} pyxla_layout;

/* Copies an array of `dimensions` from one layout to another, and zeroes the target's padding. An element keeps its
 * low bits where the target has fewer, and gains zeros where it has more. The two blocks must not overlap. */
pyxla_status pyxla_relayout(size_t rank, const int64_t *dimensions,
                            const pyxla_layout *source_layout, const void *source, size_t source_size,
                            const pyxla_layout *target_layout, void *target, size_t target_size);

#endif
