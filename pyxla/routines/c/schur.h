/* The Schur form t = z* a z: Hessenberg form, then Francis's QR steps with two shifts at once. The steps are the same
 * for real and complex matrices, except that a real one keeps a 2 x 2 block for each complex pair. */

#include "balance.h"
#include "hessenberg.h"
#include "iteration.h"

/* Changes the basis by the reflector for x, of two or three entries, which acts from axis k on. Only the rows of t from
 * `top` on are kept up to date. */
INLINED void reflect_axes(matrix t, matrix z, idx top, idx k, scalar *x, int count) {
    const scalar tau = make_reflector(x, count), second = x[1], third = count == 3 ? x[2] : 0;
    if (tau == 0) return;
    for (idx j = k; j < t.rows; j++) {
        scalar *const y = cell(t, k, j);
        scalar along = y[0] + times(conjugate(second), y[1]);
        if (count == 3) along += times(conjugate(third), y[2]);
        along = times(conjugate(tau), along);
        y[0] -= along, y[1] -= times(along, second);
        if (count == 3) y[2] -= times(along, third);
    }
    for (int side = 0; side < 2; side++) {
        const matrix a = side ? z : t;
        const idx end = side ? a.columns : least(a.columns, k + count + 1);
        for (idx i = side ? 0 : vector_start(top); i < end; i += LANES) {
            vector *const y0 = vector_at(cell(a, i, k)), *const y1 = vector_at(cell(a, i, k + 1));
            vector *const y2 = vector_at(cell(a, i, k + count - 1));
            const vector along = scaled(-tau, plus_scaled(plus_scaled(*y0, second, *y1), third, *y2));
            *y0 += along, *y1 = plus_scaled(*y1, conjugate(second), along);
            if (count == 3) *y2 = plus_scaled(*y2, conjugate(third), along);
        }
    }
}

HELPER void reflect_two_axes(matrix t, matrix z, idx k, scalar *x) { reflect_axes(t, z, 0, k, x, 2); }

/* Of the 2 x 2 block at k. Entries are divided by about this before they are multiplied, so that nothing underflows. */
HELPER real size_of_block(matrix t, idx k) {
    real size = 0;
    for (int i = 0; i < 4; i++) size += rough_magnitude(*cell(t, k + i % 2, k + i / 2));
    return size;
}

HELPER void francis_step(matrix t, matrix z, idx low, idx high, idx stalled) {
    const real unit = 1 / (size_of_block(t, low) + size_of_block(t, high - 1));
    /* The shifts are the eigenvalues of the last block [a b; c d], or now and then others, to break a cycle. */
    scalar a = *cell(t, high - 1, high - 1) * unit, d = *cell(t, high, high) * unit;
    scalar bc = times(*cell(t, high - 1, high) * unit, *cell(t, high, high - 1) * unit);
    if (stalled % 10 == 0) {
        const idx k = stalled % 20 ? high : low + 2;
        const real size = (rough_magnitude(*cell(t, k, k - 1)) + rough_magnitude(*cell(t, k - 1, k - 2))) * unit;
        a = d = *cell(t, k, k) * unit + size * (real)0.75, bc = size * size * (real)-0.4375;
    } else if (PARTS == 1 && re(a - d) * re(a - d) / 4 + re(bc) > 0) {
        /* Two real shifts may each favour another eigenvalue, so the one nearer to d is taken twice. */
        const real p = re(a - d) / 2;
        a = d = d - re(bc) / (p + with_sign_of(square_root(p * p + re(bc)), p)), bc = 0;
    }
    const scalar first = *cell(t, low, low) * unit, below = *cell(t, low + 1, low) * unit;
    scalar x[3] = {times(first - a, first - d) - bc + times(*cell(t, low, low + 1) * unit, below),
                   times(below, (first - a) + (*cell(t, low + 1, low + 1) * unit - d)),
                   times(below, *cell(t, low + 2, low + 1) * unit)};
    if (!z.columns) t.rows = high + 1; /* the values depend only on the block */
    for (idx k = low; k < high; k++) {
        scalar *const bulge = k > low ? cell(t, k, k - 1) : x;
        if (k + 1 < high) reflect_axes(t, z, z.columns ? 0 : low, k, bulge, 3), bulge[2] = 0;
        else reflect_two_axes(t, z, k, bulge);
        bulge[1] = 0;
    }
}

/* The square root whose direction is nearest to that of `like`. */
HELPER scalar root_like(scalar x, scalar like) {
    const real larger = square_root((magnitude(x) + absolute(re(x))) / 2), other = larger > 0 ? im(x) / larger / 2 : 0;
    const scalar root = re(x) >= 0 ? from_parts(larger, other) : from_parts(other, larger);
    return re(times(conjugate(like), root)) < 0 ? -root : root;
}

/* Makes the block [a b; c d] at k triangular or, if it is real and its eigenvalues are not, makes a equal d. */
HELPER void settle_block(matrix t, matrix z, idx k) {
    scalar *const a = cell(t, k, k), *const b = cell(t, k, k + 1), *const c = a + 1, *const d = b + 1;
    const real unit = 1 / size_of_block(t, k);
    scalar p = (*a - *d) * (unit / 2);
    if (PARTS == 1 && re(p) * re(p) + re(*b * unit) * re(*c * unit) < 0) {
        const real sum = re(*b + *c) * unit, along = with_sign_of(absolute(sum) + hypotenuse(sum, 2 * re(p)), sum);
        if (p != 0) reflect_two_axes(t, z, k, (scalar[]){along, -p - p});
        *a = *d = (*a + *d) * (real)0.5, p = 0;
        if (re(*b * unit) * re(*c * unit) < 0) return;
    }
    reflect_two_axes(t, z, k, (scalar[]){p + root_like(times(p, p) + times(*b * unit, *c * unit), p), *c * unit});
    *c = 0;
}

/* Gives whether it converged. */
HELPER int triangularize(matrix t, matrix z) {
    for (idx high = t.rows - 1, low = 0, steps_left = 30 * t.rows + 300, stalled = 0; high > 0;) {
        /* When steps stall, what is small beside its whole block is small enough. */
        real allowance = 0;
        for (idx j = low; stalled > 30 && j <= high; j++)
            allowance = greater(allowance, norm(cell(t, low, j), high + 1 - low));
        for (low = high; low > 0; low--) {
            const real neighbours = rough_magnitude(*cell(t, low, low)) + rough_magnitude(*cell(t, low - 1, low - 1));
            if (is_negligible(rough_magnitude(*cell(t, low, low - 1)), neighbours + allowance)) break;
        }
        if (low > 0) *cell(t, low, low - 1) = 0;
        if (low == high - 1) settle_block(t, z, low);
        if (low >= high - 1) high = low - 1, stalled = 0;
        else if (steps_left-- == 0) return 0;
        else francis_step(t, z, low, high, ++stalled);
    }
    return 1;
}

HELPER void schur(const pyxla_call *call) {
    const idx n = size_at(call, 0), balances = size_at(call, 1), has_vectors = size_at(call, 2);
    scalar *work = work_space(call), *const v = take_row(&work, n), *const spare = take_row(&work, n);
    real *const reals = real_result(call, 0, n), *const imaginaries = real_result(call, 1, n);
    real *const scales = real_result(call, 2, n);
    const matrix t = take_columns(&work, operand(call, 0, n * n), n, n);
    const matrix z = has_vectors ? take_identity(&work, n, n) : block(t, 0, n, 0, 0);
    const real scale = normalize(t);
    if (scale == 0) {
        for (int i = 0; i < 3; i++) fill_with_nan(real_result(call, i, n), n);
        for (int i = 4; has_vectors && i < 6; i++) fill_with_nan(result(call, i, n * n), n * n * PARTS);
        *int_result(call, 3, 1) = 1;
        return;
    }
    for (idx j = 0; j < n; j++) scales[j] = 1;
    if (balances) equilibrate(t, scales, spare);
    const real shrinkage = normalize(t);
    isolate_eigenvalues(t, z);
    for (idx j = 0; j < n - 2; j++) {
        reflect_right(z, reduce_column(t, j, v, spare), 0, spare);
        clear(cell(t, j + 2, j), n - j - 2);
    }
    *int_result(call, 3, 1) = !triangularize(t, z);
    for (idx j = 0; j < n; j++) scale_row(row(t, j), shrinkage, n), scale_row(row(t, j), scale, n);
    for (idx j = 0; j < n; j++) {
        reals[j] = re(*cell(t, j, j)), imaginaries[j] = im(*cell(t, j, j));
        if (j > 0 && *cell(t, j, j - 1) != 0) {
            const real below = magnitude(*cell(t, j, j - 1)), above = magnitude(*cell(t, j - 1, j));
            imaginaries[j - 1] = square_root(below) * square_root(above);
            imaginaries[j] = -imaginaries[j - 1];
        }
    }
    if (!has_vectors) return;
    copy_transposed(dense(result(call, 4, n * n), n, n), t);
    copy_transposed(dense(result(call, 5, n * n), n, n), z);
}
