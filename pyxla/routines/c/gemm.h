/* The GEMM that does nearly all the work of a large factorization.
 *
 * A block of b is packed into panels, and stays in the second-level cache. A few rows of a stay in the first, while the
 * microkernel takes them along the panels. A complex panel has each row twice, the second time multiplied by i, so the
 * microkernel multiplies only reals. The order of an entry's terms depends on nothing but their number. */

#include "parallel.h"
#include "rows.h"

/* The accumulators take three quarters of the registers. */
enum { HEIGHT = 6 };
#ifdef __aarch64__
enum { WIDEST = 4 };
#else
enum { WIDEST = VECTOR_BYTES == 64 ? 4 : 2 };
#endif
enum { PANEL = WIDEST * LANES };
enum { DEPTH = 256 / PARTS };
enum { BLOCK_COLUMNS = 768 / sizeof(scalar) }; /* `pack_bytes` in routine.py has room for these, and for HEIGHT rows */

/* c += sign a b. One of b's strides is 1. With `is_upper`, tiles to the left of the diagonal may be left out. */
typedef struct {
    matrix c;
    view a, b;
    idx depth;
    real sign;
    int is_upper;
    idx row_parts, column_parts;
} matmul;

/* Where to cut `count` rows in two. */
INLINED idx cut(idx count) { return (count / 2 + HEIGHT - 1) / HEIGHT * HEIGHT; }

INLINED void microkernel(matrix c, view a, const scalar *b, idx b_stride, idx depth, real sign, int width) {
    const scalar *left[HEIGHT];
    vector sums[HEIGHT][WIDEST];
#pragma GCC unroll 6
    for (int i = 0; i < HEIGHT; i++) {
        left[i] = a.at + least(i, c.rows - 1) * a.down;
#pragma GCC unroll 4
        for (int j = 0; j < width; j++) sums[i][j] = splat(0);
    }
    for (idx k = 0, at = 0; depth > 0; depth--, k += a.right, at += b_stride) {
#pragma GCC unroll 2
        for (int part = 0; part < PARTS; part++) {
#pragma GCC unroll 6
            for (int i = 0; i < HEIGHT; i++) {
#pragma GCC unroll 4
                for (int j = 0; j < width; j++)
                    sums[i][j] += ((const real *)(left[i] + k))[part] * *vector_at(b + at + part * PANEL + j * LANES);
            }
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < HEIGHT; i++) {
        if (i == c.rows) break;
#pragma GCC unroll 4
        for (int j = 0; j < width; j++) *vector_at(row(c, i) + j * LANES) += sign * sums[i][j];
    }
}

/* Up to HEIGHT rows and PANEL columns. */
HELPER void multiply_tile(const matrix *c, const view *a, const scalar *b, idx b_stride, idx depth, real sign) {
    if (c->columns == PANEL) {
        microkernel(*c, *a, b, b_stride, depth, sign, WIDEST);
        return;
    }
    scalar edge[HEIGHT * LANES];
    for (idx j = 0; j < c->columns; j += LANES) {
        const idx count = least(LANES, c->columns - j);
        const matrix to = count < LANES ? dense(edge, c->rows, LANES) : block(*c, 0, c->rows, j, j + LANES);
        if (count < LANES) clear(edge, HEIGHT * LANES);
        microkernel(to, *a, b + j, b_stride, depth, sign, 1);
        for (idx i = 0; count < LANES && i < c->rows; i++)
            for (idx lane = 0; lane < count; lane++) row(*c, i)[j + lane] += edge[i * LANES + lane];
    }
}

HELPER void pack_panels(scalar *packed, view b, idx depth, idx columns) {
    for (idx j = 0; j < columns; j += PANEL, packed += depth * PARTS * PANEL) {
        const matrix to = {packed, depth, least(PANEL, columns - j), PARTS * PANEL};
        scalar *const from = (scalar *)view_from(b, 0, j).at;
        if (to.columns < PANEL) clear(packed, depth * PARTS * PANEL);
        if (b.right == 1) copy(to, (matrix){from, depth, to.columns, b.down});
        else copy_transposed(to, (matrix){from, to.columns, depth, b.right});
        for (idx k = 0; PARTS == 2 && k < depth; k++) {
            for (scalar *x = row(to, k); x < row(to, k) + PANEL; x += LANES) {
                if (b.is_conjugated) *vector_at(x) *= where(is_imaginary(), splat(-1), splat(1));
                *vector_at(x + PANEL) = times_i(*vector_at(x));
            }
        }
    }
}

INLINED view pack_rows(scalar *packed, view a, idx rows, idx depth) {
    for (idx k = 0; k < depth; k++)
#pragma GCC unroll 6
        for (int i = 0; i < HEIGHT; i++) packed[k * HEIGHT + i] = entry(a, least(i, rows - 1), k);
    return (view){packed, 1, HEIGHT, 0};
}

/* The start of one of `parts` runs of whole units. */
INLINED idx part_start(idx count, idx unit, idx part, idx parts) {
    return parts == 1 ? part * count : least(count, (count + unit - 1) / unit * part / parts * unit);
}

HELPER void multiply_part(const void *state, idx step, void *scratch) {
    const matmul *const p = state;
    const idx down = step % p->row_parts, along = step / p->row_parts;
    const idx top = part_start(p->c.rows, HEIGHT, down, p->row_parts);
    const idx bottom = part_start(p->c.rows, HEIGHT, down + 1, p->row_parts);
    const idx end = part_start(p->c.columns, PANEL, along + 1, p->column_parts);
    /* Packing is not repaid if b is hardly reused, or if its rows lie close together anyway. */
    const int is_near = bottom - top <= 2 * HEIGHT || (size_t)(p->b.down < 0 ? -p->b.down : p->b.down) <= 1024 / sizeof(scalar);
    const int packs = PARTS == 2 || p->b.right != 1 || p->c.columns % LANES || !is_near;
    scalar *const rows = scratch, *const panels = rows + round_up(HEIGHT * least(DEPTH, p->depth), 16);
    for (idx k = 0; k < p->depth; k += DEPTH) {
        const idx depth = least(DEPTH, p->depth - k);
        for (idx left = part_start(p->c.columns, PANEL, along, p->column_parts); left < end; left += BLOCK_COLUMNS) {
            const idx right = least(left + BLOCK_COLUMNS, end), last = p->is_upper ? least(bottom, right) : bottom;
            if (packs && top < last) pack_panels(panels, view_from(p->b, k, left), depth, right - left);
            for (idx i = top; i < last; i += HEIGHT) {
                view a = view_from(p->a, i, k);
                matrix tile = {NULL, least(HEIGHT, last - i), 0, p->c.stride};
                if (a.is_conjugated || (a.right != 1 && a.right != -1 && right - left > 2 * PANEL && depth > 64))
                    a = pack_rows(rows, a, tile.rows, depth);
                for (idx j = p->is_upper && i > left ? i - (i - left) % PANEL : left; j < right; j += PANEL) {
                    tile.at = row(p->c, i) + j, tile.columns = least(PANEL, right - j);
                    const scalar *const b = packs ? panels + (j - left) * depth * PARTS : view_from(p->b, k, j).at;
                    multiply_tile(&tile, &a, b, packs ? PARTS * PANEL : p->b.down, depth, p->sign);
                }
            }
        }
    }
}

/* Threads split the rows if they can, so that each meets the same rows of c in a series of calls. */
HELPER void multiply(const pyxla_call *call, matmul *p) {
    if (p->c.rows <= 0 || p->c.columns <= 0) return;
    const int64_t cost = (int64_t)p->c.rows * p->depth * (p->c.columns / LANES + 1) * PARTS / 2;
    const idx threads = threads_for(call, cost);
    p->row_parts = p->column_parts = 1;
    if (threads > 1) {
        p->row_parts = least(threads * least(p->c.rows / (96 * threads) + 1, p->is_upper ? 4 : 2), p->c.rows / 16 + 1);
        p->column_parts = (threads + p->row_parts - 1) / p->row_parts;
    }
    parallel_for(call, (closure){multiply_part, p}, p->row_parts * p->column_parts, cost);
}

/* c += sign a b, where a has the rows of c and `depth` columns. */
INLINED void gemm(const pyxla_call *call, matrix c, real sign, view a, view b, idx depth) {
    multiply(call, &(matmul){c, a, b, depth, sign, .is_upper = 0});
}
