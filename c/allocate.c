#define _DEFAULT_SOURCE
#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "pyxla.h"

enum { HUGE_PAGE_BYTES = 2 << 20 };

pyxla_status pyxla_allocate(size_t size, size_t alignment, void **block) {
    *block = NULL;
    if (alignment == 0 || (alignment & (alignment - 1)) != 0) return PYXLA_BAD_ALIGNMENT;
    if (alignment < sizeof(void *)) alignment = sizeof(void *);
    int is_huge = size >= 2 * HUGE_PAGE_BYTES;
    if (is_huge && alignment < HUGE_PAGE_BYTES) alignment = HUGE_PAGE_BYTES;
    if (size > SIZE_MAX - alignment) return PYXLA_OUT_OF_MEMORY;

    /* aligned_alloc may refuse zero, or a size that is not a multiple of the alignment. */
    size_t padded = size == 0 ? alignment : (size + alignment - 1) & ~(alignment - 1);
    *block = aligned_alloc(alignment, padded);
    if (*block == NULL) return PYXLA_OUT_OF_MEMORY;
#ifdef MADV_HUGEPAGE
    /* Streaming through small pages misses the TLB every 4 KiB, and takes a fault for each on first use. */
    if (is_huge) madvise(*block, size, MADV_HUGEPAGE);
#endif
    return PYXLA_OK;
}

void pyxla_free(void *block) { free(block); }
