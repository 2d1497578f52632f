/* Templates for the instructions that add a few products to each 32-bit lane of `total`. The same lane of `a` and of
 * `b` holds their factors: two of 16 bits, or four of 8. Integers wrap. A target's table names them. */

INLINE V field_V(V words, int number, int bits, int is_signed) {
    U top = (U)words << (32 - bits * (number + 1));
    return is_signed ? (V)top >> (32 - bits) : (V)(top >> (32 - bits));
}

/* What they all mean, for a compiler that is not told to use the instruction set. */
INLINE V add_products_V(V total, V a, V b, int bits, int a_is_signed, int b_is_signed) {
    U sum = (U)total;
    for (int n = 0; n < 32 / bits; n++) sum += (U)field_V(a, n, bits, a_is_signed) * (U)field_V(b, n, bits, b_is_signed);
    return (V)sum;
}
/* Arm's assemblers refuse an extension that the flags do not name, and older compilers refuse those flags. */
#define ARM_ENCODED(opcode) \
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" \
    ".set .Lnumber_v\\n, \\n\n.endr\n.inst " opcode " + .Lnumber_%0 + (.Lnumber_%1 << 5) + (.Lnumber_%2 << 16)"

INLINE V add_products_of_bf16_V(V total, V a, V b) {
    typedef f32 floats __attribute__((vector_size(BYTES)));
    floats sum = (floats)total + (floats)((U)a >> 16 << 16) * (floats)((U)b >> 16 << 16);
    return (V)(sum + (floats)((U)a << 16) * (floats)((U)b << 16));
}

/* The add is in the same statement, or gcc would hold so many products that the accumulators leave their registers. */
INLINE V pmaddwd_V(V total, V a, V b) {
#if defined(__AVX2__) && HAS_AVX(BYTES)
    V products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(total), "=&v"(products) : "v"(a), "v"(b));
    return total;
#elif defined(__SSE2__) && !defined(__AVX__) && BYTES == 16
    __asm__("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(total), "+&x"(a) : "x"(b));
    return total;
#else
    return add_products_V(total, a, b, 16, 1, 1);
#endif
}

/* Only for bytes of `b` from -64 to 64: the sums of two products saturate at 16 bits. */
INLINE V vpmaddubsw_V(V total, V a, V b) {
#if defined(__AVX2__) && HAS_AVX(BYTES)
    V sums, ones = SPLAT(V, 0x10001);
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(total), "=&v"(sums) : "v"(a), "v"(b), "v"(ones));
    return total;
#else
    return add_products_V(total, a, b, 8, 0, 1);
#endif
}

INLINE V vpdpbusd_V(V total, V a, V b) {
#if HAS_MASKS(BYTES)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
#else
    return add_products_V(total, a, b, 8, 0, 1);
#endif
}

INLINE V vpdpwssd_V(V total, V a, V b) {
#if HAS_MASKS(BYTES)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
#else
    return add_products_V(total, a, b, 16, 1, 1);
#endif
}

/* AVX-VNNI has the same two in another encoding. Compilers from before 2021 come with assemblers that lack it. */
INLINE V vex_vpdpbusd_V(V total, V a, V b) {
#if defined(__AVX2__) && (__GNUC__ >= 11 || __clang_major__ >= 13)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(a), "x"(b));
    return total;
#else
    return add_products_V(total, a, b, 8, 0, 1);
#endif
}

INLINE V vex_vpdpwssd_V(V total, V a, V b) {
#if defined(__AVX2__) && (__GNUC__ >= 11 || __clang_major__ >= 13)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(total) : "x"(a), "x"(b));
    return total;
#else
    return pmaddwd_V(total, a, b);
#endif
}

/* The lanes of `total` are the bits of f32 sums, and the factors are bf16. Subnormals count as zero. */
INLINE V vdpbf16ps_V(V total, V a, V b) {
#if HAS_MASKS(BYTES)
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
#else
    return add_products_of_bf16_V(total, a, b);
#endif
}

INLINE V sdot_V(V total, V a, V b) {
#ifdef __aarch64__
    __asm__(ARM_ENCODED("0x4e809400") : "+w"(total) : "w"(a), "w"(b));
    return total;
#else
    return add_products_V(total, a, b, 8, 1, 1);
#endif
}

INLINE V udot_V(V total, V a, V b) {
#ifdef __aarch64__
    __asm__(ARM_ENCODED("0x6e809400") : "+w"(total) : "w"(a), "w"(b));
    return total;
#else
    return add_products_V(total, a, b, 8, 0, 0);
#endif
}

INLINE V usdot_V(V total, V a, V b) {
#ifdef __aarch64__
    __asm__(ARM_ENCODED("0x4e809c00") : "+w"(total) : "w"(a), "w"(b));
    return total;
#else
    return add_products_V(total, a, b, 8, 0, 1);
#endif
}
