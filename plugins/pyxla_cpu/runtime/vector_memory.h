/* Templates for vectors of any type. codegen/library.py explains the placeholders. */

/* The first `count` lanes; the rest are 0. Nothing beyond them is touched. */
INLINE V load_first_V(const any_T *p, int count) {
    V v = {0};
#if HAS_MASKS(BYTES)
    __asm__("vmovdqu" "BITS" " %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(AT(V, p, 0)), "Yk"(FIRST_OF(LANES, count)));
#elif HAS_AVX(BYTES) && BITS >= 32
    static const int ramp[] = {-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0};
    __asm__("vmaskmovps %1, %2, %0" : "=x"(v) : "m"(AT(V, p, 0)), "x"(AT(V, ramp, 8 - count * (BITS / 32))));
#else
    for (int lane = 0; lane < count; lane++) v[lane] = p[lane];
#endif
    return v;
}

INLINE void store_first_V(any_T *p, V v, int count) {
#if HAS_MASKS(BYTES)
    __asm__("vmovdqu" "BITS" " %1, %0%{%2%}" : "+m"(AT(V, p, 0)) : "v"(v), "Yk"(FIRST_OF(LANES, count)));
#else
    __builtin_memcpy(p, &v, (size_t)count * sizeof(T));
#endif
}

static __attribute__((noinline, cold)) V load_across_edge_V(const any_T *p, ptrdiff_t first, ptrdiff_t last) {
    V v = {0};
    for (int lane = 0; lane < LANES; lane++) v[lane] = p[AT_MOST(last, AT_LEAST(0, first + lane))];
    return v;
}

/* The elements from `first` on, where a lane that falls outside 0..last gets the element at that edge. */
INLINE V load_clamped_V(const any_T *p, ptrdiff_t first, ptrdiff_t last) {
    if (first >= 0 && first + LANES - 1 <= last) return AT(V, p, first);
    if (first >= last) return SPLAT(V, p[last]);
    return first + LANES - 1 <= 0 ? SPLAT(V, p[0]) : load_across_edge_V(p, first, last);
}

/* Pieces of 16 bytes, which start `stride` elements apart. */
INLINE V load_pieces_V(const any_T *p, ptrdiff_t stride) {
    typedef T piece __attribute__((vector_size(16), aligned(1), may_alias));
    V v;
#if HAS_AVX(BYTES) && BYTES == 64
    __asm__("vbroadcastf32x4 %1, %0; vinsertf32x4 $1, %2, %0, %0; vinsertf32x4 $2, %3, %0, %0; vinsertf32x4 $3, %4, %0, %0"
            : "=v"(v)
            : "m"(*(const piece *)p), "m"(*(const piece *)(p + stride)), "m"(*(const piece *)(p + 2 * stride)),
              "m"(*(const piece *)(p + 3 * stride)));
#elif HAS_AVX(BYTES) && BYTES == 32
    __asm__("vbroadcastf128 %1, %0; vinsertf128 $1, %2, %0, %0"
            : "=x"(v)
            : "m"(*(const piece *)p), "m"(*(const piece *)(p + stride)));
#else
    for (int number = 0; number < BYTES / 16; number++) ((piece *)&v)[number] = *(const piece *)(p + number * stride);
#endif
    return v;
}
