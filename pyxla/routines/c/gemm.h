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
enum { BLOCK_COLUMNS = 768 / sizeof(scalar) }; /* `Job.blocked` leaves room for these, and for HEIGHT rows */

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

/* A row of a tile, of `width` vectors. They have names, since at -O1 gcc would keep an array of them in memory. */
typedef struct {
    vector v0, v1, v2, v3;
} tile_row;

INLINED tile_row load_row(const scalar *x, int width) {
    tile_row r = {*vector_at(x), {0}, {0}, {0}};
    if (width > 1) r.v1 = *vector_at(x + LANES);
    if (width > 2) r.v2 = *vector_at(x + 2 * LANES), r.v3 = *vector_at(x + 3 * LANES);
    return r;
}

INLINED tile_row plus_multiple(tile_row sum, real factor, tile_row r) {
    sum.v0 += factor * r.v0, sum.v1 += factor * r.v1;
    if (WIDEST > 2) sum.v2 += factor * r.v2, sum.v3 += factor * r.v3;
    return sum;
}

INLINED void add_row(scalar *x, real sign, tile_row r, int width) {
    *vector_at(x) += sign * r.v0;
    if (width > 1) *vector_at(x + LANES) += sign * r.v1;
    if (width > 2) *vector_at(x + 2 * LANES) += sign * r.v2, *vector_at(x + 3 * LANES) += sign * r.v3;
}

/* Up to HEIGHT rows of c and of a, and the panels of b, which are `panel_step` apart. Missing rows repeat the last. */
typedef struct {
    matrix c;
    const scalar *a[HEIGHT], *b;
    idx a_step, b_step, panel_step, depth;
    real sign;
} strip;

INLINED void microkernel(const strip *s, scalar *c, idx stride, const scalar *b, int width) {
    const real *const a0 = (const real *)s->a[0], *const a1 = (const real *)s->a[1], *const a2 = (const real *)s->a[2];
    const real *const a3 = (const real *)s->a[3], *const a4 = (const real *)s->a[4], *const a5 = (const real *)s->a[5];
    const idx a_step = s->a_step * PARTS, b_step = s->b_step, end = s->depth * a_step, rows = s->c.rows;
    tile_row r0 = {0}, r1 = r0, r2 = r0, r3 = r0, r4 = r0, r5 = r0;
    idx k = 0, at = 0;
    do {
#pragma GCC unroll 2
        for (int part = 0; part < PARTS; part++) {
            const tile_row x = load_row(b + at + part * PANEL, width);
            r0 = plus_multiple(r0, a0[k + part], x), r1 = plus_multiple(r1, a1[k + part], x);
            r2 = plus_multiple(r2, a2[k + part], x), r3 = plus_multiple(r3, a3[k + part], x);
            r4 = plus_multiple(r4, a4[k + part], x), r5 = plus_multiple(r5, a5[k + part], x);
        }
    } while (at += b_step, (k += a_step) != end);
    const real sign = s->sign;
    add_row(c, sign, r0, width);
    if (rows > 1) add_row(c += stride, sign, r1, width);
    if (rows > 2) add_row(c += stride, sign, r2, width);
    if (rows > 3) add_row(c += stride, sign, r3, width);
    if (rows > 4) add_row(c += stride, sign, r4, width);
    if (rows > 5) add_row(c + stride, sign, r5, width);
}

HELPER void multiply_panels(const strip *s) {
    for (idx panel = 0; panel < (idx)((size_t)s->c.columns / PANEL); panel++)
        microkernel(s, s->c.at + panel * PANEL, s->c.stride, s->b + panel * s->panel_step, WIDEST);
}

/* The columns after the last whole panel. */
HELPER void multiply_rest(const strip *s) {
    scalar edge[HEIGHT * LANES];
    for (idx j = s->c.columns & -(idx)PANEL; j < s->c.columns; j += LANES) {
        const idx count = least(LANES, s->c.columns - j);
        const scalar *const b = s->b + j / PANEL * s->panel_step + j % PANEL;
        if (count < LANES) clear(edge, HEIGHT * LANES);
        microkernel(s, count < LANES ? edge : s->c.at + j, count < LANES ? LANES : s->c.stride, b, 1);
        for (idx i = 0; count < LANES && i < s->c.rows; i++)
            for (idx lane = 0; lane < count; lane++) row(s->c, i)[j + lane] += edge[i * LANES + lane];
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
    const idx apart = (p->b.down < 0 ? -p->b.down : p->b.down) * (idx)sizeof(scalar);
    const int is_near = bottom - top <= 2 * HEIGHT || apart <= 1024;
    const int packs = PARTS == 2 || p->b.right != 1 || p->c.columns % LANES || !is_near;
    scalar *const rows = scratch, *const panels = rows + round_up(HEIGHT * least(DEPTH, p->depth), 16);
    for (idx k = 0; k < p->depth; k += DEPTH) {
        strip s = {.depth = least(DEPTH, p->depth - k), .b_step = packs ? PARTS * PANEL : p->b.down, .sign = p->sign};
        s.panel_step = packs ? s.depth * PARTS * PANEL : PANEL;
        for (idx left = part_start(p->c.columns, PANEL, along, p->column_parts); left < end; left += BLOCK_COLUMNS) {
            const idx right = least(left + BLOCK_COLUMNS, end), last = p->is_upper ? least(bottom, right) : bottom;
            if (packs && top < last) pack_panels(panels, view_from(p->b, k, left), s.depth, right - left);
            for (idx i = top; i < last; i += HEIGHT) {
                const idx first = p->is_upper && i > left ? i & -(idx)PANEL : left;
                view a = view_from(p->a, i, k);
                s.c = block(p->c, i, least(i + HEIGHT, last), first, right);
                if (a.is_conjugated || (a.right != 1 && a.right != -1 && right - first > 2 * PANEL && s.depth > 64))
                    a = pack_rows(rows, a, s.c.rows, s.depth);
                for (idx r = 0; r < HEIGHT; r++) s.a[r] = a.at + least(r, s.c.rows - 1) * a.down;
                s.a_step = a.right;
                s.b = packs ? panels + (first - left) * s.depth * PARTS : view_from(p->b, k, first).at;
                multiply_panels(&s);
                if (s.c.columns & (PANEL - 1)) multiply_rest(&s);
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
