/* The singular value decomposition of a matrix that is not wide: bidiagonal form, then divide and conquer down to
 * blocks that are small enough for Golub and Kahan's QR steps. A tall matrix is first made square by QR. */

#include "bidiagonalize.h"
#include "iteration.h"
#include "reflections.h"
#ifndef IS_SMALL
#include "merge.h"
#include "qr.h"
#endif

INLINED void rotate_both(const band *b, idx k, rotation left, rotation right) {
    rotate_rows(b->u, k, k + 1, left), rotate_rows(b->v, k, k + 1, right);
}

INLINED void shifted_step(band b, idx low, idx high) {
    real *const d = b.d, *const e = b.e;
    /* The shift is the lesser singular value of the last 2 x 2 block: its determinant over the greater. */
    const real p = absolute(d[high - 1]), q = absolute(d[high]);
    const real shift = 2 * p / (hypotenuse(p + q, e[high - 1]) + hypotenuse(p - q, e[high - 1])) * q;
    real x = (d[low] - shift) * (1 + shift / d[low]), bulge = e[low], length;
    for (idx k = low; k < high; k++) {
        const rotation right = rotation_for(x, bulge, &length);
        if (k > low) e[k - 1] = length;
        const real above = right.c * e[k] - right.s * d[k], next = right.c * d[k + 1];
        const rotation left = rotation_for(right.c * d[k] + right.s * e[k], right.s * d[k + 1], &d[k]);
        x = e[k] = left.c * above + left.s * next;
        d[k + 1] = left.c * next - left.s * above;
        if (k + 1 < high) bulge = left.s * e[k + 1], e[k + 1] *= left.c;
        rotate_both(&b, k, left, right);
    }
}

/* Demmel and Kahan's step without a shift. It subtracts nothing, so tiny values keep their digits, and it splits off a
 * zero on the diagonal at once. */
INLINED void unshifted_step(band b, idx low, idx high) {
    rotation right = {1, 0}, left = {1, 0};
    for (idx k = low; k < high; k++) {
        real length;
        right = rotation_for(b.d[k] * right.c, b.e[k], &length);
        if (k > low) b.e[k - 1] = left.s * length;
        left = rotation_for(left.c * length, b.d[k + 1] * right.s, &b.d[k]);
        rotate_both(&b, k, left, right);
    }
    const real last = b.d[high] * right.c;
    b.e[high - 1] = last * left.s, b.d[high] = last * left.c;
}

/* The start of the last block of those up to `high` that nothing couples. */
HELPER idx bidiagonal_start(const real *d, real *e, idx high) {
    for (idx low = high; low > 0; low--)
        if (is_negligible(absolute(e[low - 1]), absolute(d[low - 1]) + absolute(d[low]))) return e[low - 1] = 0, low;
    return 0;
}

/* Leaves no value negative, and gives whether it converged. */
HELPER int diagonalize_bidiagonal(band b) {
    real *const d = b.d, *const e = b.e;
    const idx n = b.u.rows;
    for (idx high = n - 1, steps_left = 40 * n, stalled = 0; high > 0;) {
        const idx low = bidiagonal_start(d, e, high);
        idx weakest = high;
        real largest = absolute(d[high]);
        for (idx k = low; k < high; k++) {
            largest = greater(largest, greater(absolute(d[k]), absolute(e[k])));
            if (absolute(d[k]) < absolute(d[weakest])) weakest = k;
        }
        if (low == high) {
            high--, stalled = 0;
        } else if (steps_left-- == 0) {
            return 0;
        } else if (absolute(d[weakest]) > EPSILON * largest) {
            shifted_step(b, low, high);
        } else { /* a shift would be lost in rounding */
            if (++stalled > 10) d[weakest] = 0;
            unshifted_step(b, low, high);
        }
    }
    for (idx i = 0; i < n; i++) {
        if (d[i] < 0) scale_row(row(b.v, i), -1, b.v.columns);
        d[i] = absolute(d[i]);
    }
    return 1;
}

#ifndef IS_SMALL
/* Takes out the middle row, which leaves two blocks. The first has one more column than rows, and so has the second if
 * `extra` says that of the whole. The right vector for that column ends up as the one that the block takes to zero. */
HELPER int divide_bidiagonal(const pyxla_call *call, const band *whole, idx low, idx end, idx extra, scalar *work) {
    const band b = band_part(whole, low, end, extra);
    const idx size = end - low, half = size / 2 + 1, middle = low + half;
    if (size <= LEAF) {
        real stray = extra ? b.e[size - 1] : 0;
        for (idx k = size; stray != 0 && k-- > 0;) {
            const rotation g = rotation_for(b.d[k], stray, &b.d[k]);
            rotate_rows(b.v, k, size, g);
            if (k > 0) stray = -g.s * b.e[k - 1], b.e[k - 1] *= g.c;
        }
        return diagonalize_bidiagonal(b);
    }
    if (!divide_bidiagonal(call, whole, low, middle - 1, 1, work)) return 0;
    if (!divide_bidiagonal(call, whole, middle, end, extra, work)) return 0;
    real scale = absolute(b.e[half - 1]);
    for (idx i = 0; i < size; i++) scale = greater(scale, absolute(b.d[i]));
    double *const z = (double *)work;
    for (idx i = 0; i < size + extra; i++)
        z[i] = re(row(whole->v, low + i)[middle - (i < half)]) * ((double)(i < half ? b.d : b.e)[half - 1] / scale);
    if (extra) {
        real length;
        rotate_rows(b.v, half - 1, size, rotation_for((real)z[half - 1], (real)z[size], &length));
        z[half - 1] = length;
    }
    merge(call, &b, half, middle - vector_start(low), z, scale, (scalar *)(z + round_up(size + 1, 8)));
    return 1;
}
#endif

/* For a normalized matrix. `u` may have more and longer rows than the left vectors need. */
HELPER int decompose(const pyxla_call *call, matrix columns, real *values, matrix u, matrix v, scalar *work) {
    const idx m = columns.columns, n = columns.rows;
    scalar *const taus = take_row(&work, 2 * n);
#ifndef IS_SMALL
    if (m >= 2 * n) {
        const matrix r = take_zeros(&work, n, n);
        factor_qr(call, columns, 0, n, taus, work);
        for (idx j = 0; j < n; j++) copy_row(row(r, j), row(columns, j), j + 1);
        const int converged = decompose(call, r, values, block(u, 0, n, 0, v.columns), v, work);
        if (v.columns) reflect_all(call, (reflections){view_of(columns), taus, 0, n, 0}, u, PLAIN, work);
        return converged;
    }
#endif
    /* The rotations reach only the first n entries of a left vector, so they come before its reflectors. */
    const band b = {values, (real *)take_row(&work, n), block(u, 0, n, 0, v.columns), v};
    matrix right = take_matrix(&work, v.columns ? n : 1, n + 1);
    if (!v.columns) right.stride = 0;
    bidiagonalize(call, columns, right, b.d, b.e, taus, work);
    int converged = 1;
    idx end = n;
#ifndef IS_SMALL
    for (idx low; v.columns && end > 0; end = low) {
        low = bidiagonal_start(b.d, b.e, end - 1);
        converged &= divide_bidiagonal(call, &b, low, end, 0, work);
    }
#endif
    if (end > 0) converged = diagonalize_bidiagonal(b);
    sort_values(&b, n, -1);
    if (!v.columns) return converged;
    reflect_all(call, (reflections){view_of(columns), taus, 0, n, 0}, block(u, 0, u.rows, 0, m), PLAIN, work);
    reflect_all(call, (reflections){view_of(right), taus + n, 0, n - 1, 1}, v, PLAIN, work);
    return converged;
}

HELPER void svd(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), count = size_at(call, 2);
    scalar *work = work_space(call);
    real *const values = real_result(call, 0, n);
    int32_t *const status = int_result(call, count ? 3 : 1, 1);
    const matrix columns = take_columns(&work, operand(call, 0, m * n), m, n), none = block(columns, 0, n, 0, 0);
    const matrix u = count ? take_identity(&work, count, m) : none, v = count ? take_identity(&work, n, n) : none;
    const real scale = normalize(columns);
    if (scale == 0) {
        *status = 1;
        fill_with_nan(values, n);
        if (count) fill_with_nan(result(call, 1, count * m), count * m * PARTS);
        if (count) fill_with_nan(result(call, 2, n * n), n * n * PARTS);
        return;
    }
    *status = !decompose(call, columns, values, u, v, work);
    for (idx i = 0; i < n; i++) values[i] *= scale;
    if (!count) return;
    copy(dense(result(call, 1, count * m), count, m), u);
    copy(dense(result(call, 2, n * n), n, n), v);
}
