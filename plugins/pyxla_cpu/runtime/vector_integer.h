/* Templates for vectors of integers. c/library.py explains the placeholders. */

INLINE V larger_V(V a, V b) {
#if HAS_INTEGER_EXTREMES(BYTES, BITS)
    V result;
    __asm__("vpmax" X86_T " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    return result;
#else
    return SELECT((M)(a > b), a, b);
#endif
}

INLINE V smaller_V(V a, V b) {
#if HAS_INTEGER_EXTREMES(BYTES, BITS)
    V result;
    __asm__("vpmin" X86_T " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    return result;
#else
    return SELECT((M)(a < b), a, b);
#endif
}

INLINE V popcnt_V(V x) {
    U ones = ~(U){0}, n = (U)x;
    n = n - ((n >> 1) & ones / 3);
    n = (n & ones / 5) + ((n >> 2) & ones / 5);
    n = (n + (n >> 4)) & ones / 17;
    return (V)((n * (ones / 255)) >> (BITS - 8));
}

INLINE V clz_V(V x) {
    U n = (U)x;
    for (int distance = 1; distance < BITS; distance *= 2) n |= n >> distance;
    return popcnt_V((V)~n);
}

/* Whether any lane of a mask is set. */
INLINE int any_V(V mask) {
#if HAS_AVX(BYTES) && BYTES <= 32
    int signs;
    __asm__("vmovmskps %1, %0" : "=r"(signs) : "x"(mask));
    return signs;
#elif HAS_AVX(BYTES)
    unsigned short set;
    __asm__("vptestmd %1, %1, %0" : "=k"(set) : "v"(mask));
    return set;
#else
    T set = 0;
    for (int lane = 0; lane < LANES; lane++) set |= mask[lane];
    return set != 0;
#endif
}
