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

/* The quotients of the low halves of 64-bit lanes, in the same places. A number joins the bits of 2^52 to become an f64.
 * Nearly half of the divisor is taken off first, so that rounding to the nearest whole number rounds down. */
INLINE V half_of_quotients_V(V x, V y) {
    typedef u64 pairs __attribute__((vector_size(BYTES)));
    pairs large = (pairs)SPLAT(D, 0x1p52), low = (pairs){0} + 0xffffffff;
    D a = (D)(((pairs)x & low) | large) - 0x1p52, b = (D)(((pairs)y & low) | large) - 0x1p52;
    return (V)((pairs)((a + (0.25 - 0.5 * b)) / b + 0x3p51) & low);
}

static __attribute__((noinline, unused)) V quotient_by_lanes_V(V x, V y) { return x / y; }

/* No instruction divides vectors of integers. A constant divisor is left to the C compiler, which multiplies. */
INLINE V quotient_V(V x, V y) {
#if HAS_FMA(BYTES) && BITS == 64
    if (!__builtin_constant_p(y[0])) {
        /* Below 2^51, rounding never takes the quotient of two f64 up to a whole number. */
        U x_sign = (U)(x < 0), y_sign = (U)(y < 0), sign = x_sign ^ y_sign, large = (U)SPLAT(D, 0x1p52);
        U a = ((U)x ^ x_sign) - x_sign, b = ((U)y ^ y_sign) - y_sign;
        if (any_M((M)((a | b) >> 51 != 0))) return quotient_by_lanes_V(x, y);
        D ratio = ((D)(a | large) - 0x1p52) / ((D)(b | large) - 0x1p52), nearest = ratio + 0x1p52;
        return (V)((((U)nearest - large + (U)(nearest - 0x1p52 > ratio)) ^ sign) - sign);
    }
#elif HAS_FMA(BYTES)
    typedef u64 pairs __attribute__((vector_size(BYTES)));
    if (!__builtin_constant_p(y[0])) {
        U x_sign = (U)(x < 0), y_sign = (U)(y < 0), sign = x_sign ^ y_sign;
        pairs a = (pairs)(((U)x ^ x_sign) - x_sign), b = (pairs)(((U)y ^ y_sign) - y_sign);
        pairs even = (pairs)half_of_quotients_V((V)a, (V)b), odd = (pairs)half_of_quotients_V((V)(a >> 32), (V)(b >> 32));
        return (V)(((U)(even | odd << 32) ^ sign) - sign);
    }
#endif
    return x / y;
}

INLINE V rest_V(V x, V y) { return __builtin_constant_p(y[0]) ? x % y : x - quotient_V(x, y) * y; }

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
