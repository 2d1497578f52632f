/* What the reductions to tridiagonal and bidiagonal form share. Each step of theirs updates the whole matrix and then
 * multiplies it by a vector. One sweep does the update of one step and the product of the next, so the matrix is read
 * once a step, and at least as fast as a blocked reduction reads it. */

#include "parallel.h"
#include "reflectors.h"

#ifdef IS_SMALL
enum { AT_ONCE = 1 };
enum { MOST_PARTS = 1 };
#else
enum { AT_ONCE = 2 / PARTS }; /* columns: as many as the registers hold coefficients for */
enum { MOST_PARTS = 8 };      /* as in householder.py */
#endif
enum { RUN = 16 }; /* columns in a row that belong to one part */

/* Parts take turns at the columns from `first` on, and each adds up a row of `sums`, from entry `top` on. */
typedef struct {
    matrix columns, sums;
    idx first, top, parts;
} sweep;

INLINED int is_in_part(const sweep *s, idx k, idx part) {
    return MOST_PARTS == 1 || (k / RUN & (s->parts - 1)) == part;
}

/* Leaves the total in the first row of `sums`. The number of parts follows from the size alone, and so do the bits. */
INLINED void run_sweep(const pyxla_call *call, sweep *s, void (*body)(const void *, idx, void *), int64_t entries) {
    idx parts = 1;
    for (int64_t bytes = entries * (int64_t)sizeof(scalar); parts < MOST_PARTS && bytes >= 1 << 17; bytes /= 4)
        parts *= 2;
    s->parts = parts;
    parallel_for(call, (closure){body, s}, parts, parts > 1 ? WORTH_SHARING : 0);
    for (idx part = 1; MOST_PARTS > 1 && part < parts; part++)
        accumulate(s->sums.at + s->top, 1, row(s->sums, part) + s->top, s->sums.columns - s->top);
}
