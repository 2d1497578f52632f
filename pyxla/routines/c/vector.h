/* The machine's vector, which may sit at any real's address. A machine without any gets one that holds one scalar. */

#include "call.h"

enum { VECTOR_BYTES = PYXLA_VECTOR_BYTES > sizeof(scalar) ? PYXLA_VECTOR_BYTES : sizeof(scalar) };
enum { LANES = VECTOR_BYTES / sizeof(scalar) };
enum { PARTS = sizeof(scalar) / sizeof(real) }; /* a complex lane is two reals */

typedef real vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
typedef lane_bits mask __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));

CONSTANT lane_bits COUNTING[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

INLINED vector *vector_at(const scalar *x) { return (vector *)x; }
INLINED vector splat(real x) { return x - (vector){0}; }
INLINED mask part_numbers(void) { return *(const mask *)COUNTING; }
INLINED mask lane_numbers(void) { return part_numbers() >> (PARTS - 1); }
INLINED mask lanes_from(idx first) { return (mask)(lane_numbers() >= (lane_bits)first); }
INLINED vector where(mask holds, vector a, vector b) { return (vector)(((mask)a & holds) | ((mask)b & ~holds)); }

/* The reals at these places among those of a and then b. With constant places, it is an instruction or two. */
INLINED vector pick(vector a, vector b, mask places) {
#ifdef __clang__
    vector picked = a;
#pragma GCC unroll 16
    for (int i = 0, count = LANES * PARTS; i < LANES * PARTS; i++)
        picked[i] = places[i] < count ? a[places[i] % count] : b[places[i] % count];
    return picked;
#else
    return __builtin_shuffle(a, b, places);
#endif
}
