#include <stdlib.h>

#include "pyxla.h"

pyxla_status pyxla_allocate(size_t size, size_t alignment, void **block) {
    *block = NULL;
    if (alignment == 0 || (alignment & (alignment - 1)) != 0) return PYXLA_BAD_ALIGNMENT;
    if (alignment < sizeof(void *)) alignment = sizeof(void *);
    if (size > SIZE_MAX - alignment) return PYXLA_OUT_OF_MEMORY;

    /* aligned_alloc may refuse zero, or a size that is not a multiple of the alignment. */
    size_t padded = size == 0 ? alignment : (size + alignment - 1) & ~(alignment - 1);
    *block = aligned_alloc(alignment, padded);
    return *block != NULL ? PYXLA_OK : PYXLA_OUT_OF_MEMORY;
}

void pyxla_free(void *block) { free(block); }
