/* The step of divide and conquer, for eigenvalues (Cuppen) and singular values (Gu and Eisenstat). Two halves have been
 * diagonalized, and what couples them is z in their basis. The secular equation gives the vectors of the whole as
 * combinations of theirs, and GEMMs form those. */

#include "gemm.h"
#include "iteration.h"
#include "secular.h"

enum { LEAF = 24 }; /* up to this size, QR steps are faster */

/* The halves in which a vector is not zero. In this order, those of each half are neighbours. */
enum { IN_FIRST = 0 };
enum { IN_BOTH = 1 };
enum { IN_SECOND = 2 };
enum { DEFLATED = 3 };

/* The part of the problem from `low` up to `end`, whose right vectors have `extra` more entries. Its vectors may
 * include some zeros to the left, so that they start a vector. */
INLINED band band_part(const band *b, idx low, idx end, idx extra) {
    const idx left = vector_start(low);
    const matrix v = b->v.columns ? block(b->v, low, end + extra, left, end + extra) : b->v;
    return (band){b->d + low, b->e + low, block(b->u, low, end, left, end), v};
}

/* The `vectors`, in the order `grouped`, become the combinations for the roots and then those that were deflated. The
 * entries of the second half start at `split`. `starts` says where each group starts. */
HELPER void combine_vectors(const pyxla_call *call, secular *s, matrix vectors, idx split, const idx *grouped,
                            const idx *starts, scalar *work) {
    const idx count = s->count, size = starts[DEFLATED + 1], width = round_up(vectors.columns, LANES);
    const matrix old = take_matrix(&work, size, width);
    s->coefficients = take_matrix(&work, count, count + DOUBLES);
    parallel_for(call, (closure){find_vector, s}, count, (int64_t)count * count * 2);
    for (idx i = 0; i < size; i++) copy_row(row(old, i), row(vectors, grouped[i]), width);
    for (idx i = 0; i < size; i++) {
        if (i < count) clear(row(vectors, i), width);
        else copy_row(row(vectors, i), row(old, i), width);
    }
    const view all = view_of(s->coefficients);
    const idx second = starts[IN_BOTH], left = vector_start(split), right = round_up(split, LANES);
    gemm(call, block(vectors, 0, count, 0, left), 1, all, view_of(old), starts[IN_SECOND]);
    gemm(call, block(vectors, 0, count, left, right), 1, all, view_from(view_of(old), 0, left), count);
    gemm(call, block(vectors, 0, count, right, width), 1, view_from(all, 0, second),
         view_from(view_of(old), second, right), count - second);
}

/* For eigenvalues, which have no right vectors, the matrix is diag(d) + scale z z'. For singular values it is diag(d)
 * with scale z as the last row of the first half, where d is 0. No value is greater than `scale`. */
HELPER void merge(const pyxla_call *call, const band *b, idx half, idx split, double *z, double scale, scalar *work) {
    const idx size = b->u.rows, room = round_up(size + 8, 8);
    const int is_svd = b->v.columns > 0;
    double *const arrays = (double *)work, *const values = arrays + 5 * room;
    idx *const order = (idx *)(values + room), *const groups = order + room, *const grouped = groups + room;
    secular s = {.poles = arrays, .z = arrays + room, .rising = arrays + 2 * room, .origins = arrays + 3 * room,
                 .offsets = arrays + 4 * room, .is_squared = is_svd, .is_left = is_svd};
    const double tolerance = 2 * (double)EPSILON;
    double length = is_svd;
    for (idx i = 0; i < size; i++) {
        values[i] = is_svd && i == half - 1 ? -1 : b->d[i] / scale, length += is_svd ? 0 : z[i] * z[i];
        idx place = i;
        for (; place > 0 && values[order[place - 1]] > values[i]; place--) order[place] = order[place - 1];
        order[place] = i, groups[i] = i < half ? IN_FIRST : IN_SECOND;
    }
    if (is_svd) {
        values[half - 1] = s.rising[s.count++] = 0, groups[half - 1] = IN_BOTH;
        if (__builtin_fabs(z[half - 1]) < tolerance) z[half - 1] = tolerance;
    }
    /* A vector is deflated, and stays as it is, if its z is tiny or can be rotated into that of an equal value. */
    for (idx place = is_svd, kept = -1; place < size; place++) {
        const idx i = order[place];
        if (z[i] * z[i] * length <= tolerance * tolerance) {
            groups[i] = DEFLATED;
        } else if (kept >= 0 && values[i] - values[kept] <= tolerance) {
            const double r = __builtin_sqrt(z[kept] * z[kept] + z[i] * z[i]);
            const rotation g = {(real)(z[kept] / r), (real)(z[i] / r)};
            for (int side = 0; side <= is_svd; side++) rotate_rows(side ? b->v : b->u, kept, i, g);
            z[kept] = r, groups[kept] = groups[kept] == groups[i] ? groups[i] : IN_BOTH, groups[i] = DEFLATED;
        } else {
            if (is_svd && values[i] < tolerance / 2) values[i] = tolerance / 2;
            s.rising[s.count++] = values[kept = i];
        }
    }
    idx starts[DEFLATED + 2] = {0};
    for (idx group = 0, place = 0; group <= DEFLATED; starts[++group] = place)
        for (idx i = 0; i < size; i++)
            if (groups[i] == group) grouped[place] = i, s.poles[place] = values[i], s.z[place++] = z[i];
    solve_secular(call, &s);
    for (idx i = 0; i < size; i++) values[i] = i < s.count ? root_at(&s, i) * scale : b->d[grouped[i]];
    for (idx i = 0; i < size; i++) b->d[i] = (real)values[i];
    for (int side = 0; side <= is_svd; side++, s.is_left = 0)
        combine_vectors(call, &s, side ? b->v : b->u, split, grouped, starts, (scalar *)(arrays + 9 * room));
}
