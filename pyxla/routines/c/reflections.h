/* Multiplying by a product of stored reflectors. A block of them is I - V T V* for a small triangular T (Schreiber and
 * Van Loan's compact WY form), which makes the work GEMMs. */

#include "reflectors.h"
#ifndef IS_SMALL
#include "gemm.h"
#endif

/* The product of reflectors `first` up to `end`. Reflector j is row j of `stored`, and has its 1 at j + offset. */
typedef struct {
    view stored;
    const scalar *taus;
    idx first, end, offset;
} reflections;

/* An identity's columns before a reflector's own are still as they were, if the last reflector is taken first. */
enum { PLAIN = 0 };
enum { ADJOINT = 1 };
enum { ON_IDENTITY = 2 };

#ifdef IS_SMALL
enum { BLOCK = 1 };

INLINED void reflect_block(const pyxla_call *call, reflections q, matrix columns, int is_adjoint, scalar *work) {
    const reflector h = {work, q.first + q.offset, columns.columns, q.taus[q.first]};
    unpack_reflector(work, view_from(q.stored, q.first, 0).at, q.stored.right, h.first, h.end);
    reflect_left(is_adjoint ? adjoint(h) : h, columns, 0);
    (void)call;
}
#else
enum { BLOCK = PANEL > 32 ? PANEL : 32 }; /* `reflection_bytes` in householder.py has room for the largest */

HELPER void reflect_block(const pyxla_call *call, reflections q, matrix columns, int is_adjoint, scalar *work) {
    const idx count = q.end - q.first, left = vector_start(q.first + q.offset), length = columns.columns - left;
    const idx rows = columns.rows, width = round_up(count, LANES);
    const matrix v = take_zeros(&work, width, length), t = take_zeros(&work, width, width);
    const matrix gram = take_zeros(&work, count, width);
    const matrix w = take_zeros(&work, rows, width), y = take_zeros(&work, rows, width);
    const matrix c = block(columns, 0, rows, left, round_up(columns.columns, LANES));
    for (idx j = 0; j < count; j++) {
        const scalar *const stored = view_from(q.stored, q.first + j, left).at;
        unpack_reflector(row(v, j), stored, q.stored.right, q.first + j + q.offset - left, length);
    }
    gemm(call, gram, 1, view_of(v), adjoint_of(v), length);
    for (idx j = 0; j < count; j++) { /* row j of t is column j of T */
        subtract_rows(row(t, j), view_from(view_of(gram), j, 0), block(t, 0, j, 0, j));
        scale_row(row(t, j), q.taus[q.first + j], j);
        row(t, j)[j] = q.taus[q.first + j];
    }
    gemm(call, w, 1, view_of(c), adjoint_of(v), length);
    gemm(call, y, 1, view_of(w), is_adjoint ? adjoint_of(t) : view_of(t), count);
    gemm(call, c, -1, view_of(y), view_of(v), count);
}
#endif

/* a = q a, or q* a. `work` is the rest of the work space. */
HELPER void reflect_all(const pyxla_call *call, reflections q, matrix columns, int how, scalar *work) {
    for (idx step = 0, blocks = (q.end - q.first + BLOCK - 1) / BLOCK; step < blocks; step++) {
        reflections some = q;
        some.first += (how == ADJOINT ? step : blocks - 1 - step) * BLOCK, some.end = least(some.first + BLOCK, q.end);
        const matrix reached = block(columns, how == ON_IDENTITY ? some.first : 0, columns.rows, 0, columns.columns);
        reflect_block(call, some, reached, how == ADJOINT, work);
    }
}
