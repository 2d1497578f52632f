/* The singular value decomposition of a matrix that is not wide: bidiagonal form, then Golub and Kahan's QR steps. */

#include "iteration.h"

/* The diagonal, the entries above it, and the left and right vectors as rows. */
typedef struct {
    real *d, *e;
    matrix u, v;
} bidiagonal;

/* The left reflectors stay in the columns, with their taus. The right ones are applied to b.v at once. */
HELPER void bidiagonalize(matrix columns, bidiagonal b, scalar *taus, scalar *v, scalar *spare) {
    const idx m = columns.columns, n = columns.rows;
    for (idx j = 0; j < n; j++) {
        const reflector left = reflector_for(row(columns, j), j, m, v);
        reflect_left(adjoint(left), columns, j + 1);
        b.d[j] = re(row(columns, j)[j]), taus[j] = left.tau;
        if (j == n - 1) break;
        for (idx k = j + 1; k < n; k++) spare[k] = conjugate(row(columns, k)[j]);
        const reflector right = reflector_for(spare, j + 1, n, v);
        b.e[j] = re(spare[j + 1]);
        reflect_right(columns, right, j + 1, spare);
        reflect_right(b.v, right, 0, spare);
    }
}

HELPER void shifted_step(bidiagonal b, idx low, idx high) {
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
        rotate_rows(b.v, k, right), rotate_rows(b.u, k, left);
    }
}

/* Demmel and Kahan's step without a shift. It subtracts nothing, so tiny values keep their digits, and it splits off a
 * zero on the diagonal at once. */
HELPER void unshifted_step(bidiagonal b, idx low, idx high) {
    rotation right = {1, 0}, left = {1, 0};
    for (idx k = low; k < high; k++) {
        real length;
        right = rotation_for(b.d[k] * right.c, b.e[k], &length);
        if (k > low) b.e[k - 1] = left.s * length;
        left = rotation_for(left.c * length, b.d[k + 1] * right.s, &b.d[k]);
        rotate_rows(b.v, k, right), rotate_rows(b.u, k, left);
    }
    const real last = b.d[high] * right.c;
    b.e[high - 1] = last * left.s, b.d[high] = last * left.c;
}

/* Gives whether it converged. */
HELPER int diagonalize_bidiagonal(bidiagonal b, idx n) {
    real *const d = b.d, *const e = b.e;
    for (idx high = n - 1, steps_left = 40 * n, stalled = 0; high > 0;) {
        idx low = high, weakest = high;
        real largest = absolute(d[high]);
        for (; low > 0 && !is_negligible(absolute(e[low - 1]), absolute(d[low - 1]), absolute(d[low])); low--) {
            largest = greater(largest, greater(absolute(d[low - 1]), absolute(e[low - 1])));
            if (absolute(d[low - 1]) < absolute(d[weakest])) weakest = low - 1;
        }
        if (low > 0) e[low - 1] = 0;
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
    return 1;
}

HELPER void svd(const pyxla_call *call) {
    const idx m = size_at(call, 0), n = size_at(call, 1), count = size_at(call, 2);
    scalar *work = work_space(call), *const v = take_row(&work, m), *const spare = take_row(&work, m);
    scalar *const taus = take_row(&work, n);
    real *const values = real_result(call, 0, n), *const above = (real *)take_row(&work, n);
    int32_t *const status = int_result(call, count ? 3 : 1, 1);
    const matrix columns = take_columns(&work, operand(call, 0, m * n), m, n), none = block(columns, 0, n, 0, 0);
    const matrix u = count ? take_identity(&work, count, m) : none;
    const matrix right = count ? take_identity(&work, n, n) : none;
    /* The rotations reach only the first n entries of a left vector, so they come before its reflectors. */
    const bidiagonal b = {values, above, count ? block(u, 0, n, 0, n) : none, right};
    const real scale = normalize(columns);
    if (scale == 0) {
        *status = 1;
        fill_with_nan(values, n);
        if (count) fill_with_nan(result(call, 1, count * m), count * m * PARTS);
        if (count) fill_with_nan(result(call, 2, n * n), n * n * PARTS);
        return;
    }
    bidiagonalize(columns, b, taus, v, spare);
    *status = !diagonalize_bidiagonal(b, n);
    for (idx i = 0; i < n; i++) {
        if (values[i] < 0) scale_row(row(b.v, i), -1, b.v.columns);
        values[i] = absolute(values[i]) * scale;
    }
    sort_values(values, n, -1, b.u, b.v);
    if (!count) return;
    for (idx j = n; j-- > 0;) reflect_left(unpack_reflector(v, row(columns, j), 1, j, m, taus[j]), u, 0);
    copy(dense(result(call, 1, count * m), count, m), u);
    copy(dense(result(call, 2, n * n), n, n), b.v);
}
