/* What the C of a custom call can count on. pyxla.plugin.CFunction describes it. */
#include <stddef.h>
#include <stdint.h>
#ifndef PYXLA_ONLY_BUILTINS /* the routines do without these, which take as long to read as a small one to compile */
#include <math.h>
#include <string.h>
#endif

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This code relies on NaN, infinity and the order of its arithmetic: build it without -ffast-math."
#endif
/* Vectors never cross the boundary of a file, so how they would be passed does not matter. */
#if !defined(__clang__) || __clang_major__ >= 11
#pragma GCC diagnostic ignored "-Wpsabi"
#endif

typedef struct {
    const void *const *operands;
    void *const *results;
    const int64_t *sizes;
    int64_t task;
    void *scratch;
    void *context;
    const struct pyxla_frame *frame; /* not public: null, unless this task may share its work with `frame->parallel` */
} pyxla_call;
