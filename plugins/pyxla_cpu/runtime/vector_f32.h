/* Templates for vectors of f32. The coefficients are minimax fits of the relative error, in the ranges stated.
 * Polynomials are summed in pairs, which shortens the chain of dependent operations. */

/* x - n log(2). The first part of the constant is short, so its product is exact. */
INLINE V less_logs_of_two_V(V x, V n) { return (x - n * 0.693115234375f) - n * 3.1946184945309415e-05f; }

/* (exp(r) - 1 - r) / r^2, for |r| <= log(2) / 2. */
INLINE V exp_tail_V(V r) {
    V square = r * r;
    return (0.4999999952f + r * 0.166665737f) + square * ((0.04166686354f + r * 0.008363739501f) + square * 0.001390132076f);
}

/* In that range exp(r) is also (even + r odd) / (even - r odd), for z = r^2. This is Pade's approximation. */
INLINE V exp_even_V(V z) { return 1 + z * (1.0f / 10); }

INLINE V exp_odd_V(V z) { return 0.5f + z * (1.0f / 120); }

/* (2 atanh(s) / s - 2) / z, for z = s^2 <= 0.0295. */
INLINE V log_tail_V(V z) { return 0.6666668522f + z * (0.3998871607f + z * 0.2958269445f); }

/* (2 atanh(t / 2) / t - 1) / z, for z = t^2 <= 4 / 9. */
INLINE V softplus_tail_V(V z) { return (0.0833333004f + z * 0.01250236365f) + z * z * (2.205978779e-3f + z * 5.244562425e-4f); }

INLINE V sine_limit_V(void) { return splat_V(HAS_FMA(BYTES) ? 1e6f : 8192); }

/* sin(x - n pi), for a difference within pi / 2. A fused multiply-add takes each product whole; else the parts of pi are
 * short, to be exact. The last part counts only where the sine is tiny, so the higher powers do not wait for it. */
INLINE V sine_less_pis_V(V x, V n) {
#if HAS_FMA(BYTES)
    V r = fma_V(n, splat_V(8.742277657347586e-08f), fma_V(n, splat_V(-3.1415927410125732f), x));
#else
    V r = (((x - n * 3.140625f) - n * 9.675025939941406e-4f) - n * 1.5099067240953445e-07f) - n * 5.126688303189038e-12f;
#endif
    V z = r * r, cube = r * z, square = z * z;
    V low = -0.1666666666f + z * 0.008333332736f, high = (-1.984107957e-4f + z * 2.753598323e-6f) + square * -2.406990927e-8f;
#if HAS_FMA(BYTES)
    return ((r + n * 3.4302490200117637e-15f) + cube * low) + cube * square * high;
#else
    return r + cube * (low + square * high);
#endif
}

/* Beyond the limit, n pi is taken off in f64. The first two parts of pi are short, so their products are exact. */
ROUTINE __attribute__((const)) V far_sine_V(V result, V x, int is_cosine) {
    typedef double wide __attribute__((vector_size(2 * BYTES)));
    V size = fabs_V(x);
    wide angle = __builtin_convertvector(size, wide), shift = (wide){0} + 0.5 * is_cosine;
    wide whole = (angle * 0.31830988618379067 + shift + 0x3p51) - 0x3p51, n = whole - shift;
    wide is_odd = whole - ((whole + 0x3p52) - 0x3p52);
    wide r = (((angle - n * 3.1415929794311523) + n * 3.2584136988589307e-07) - n * 1.0780605716316238e-14) * (1 - 2 * is_odd * is_odd);
    V sine = within_one_V(sine_less_pis_V(__builtin_convertvector(r, V), (V){0}));
    if (!is_cosine) sine = (V)((U)sine ^ (U)x ^ (U)size);
    result = choose_V((M)(size > sine_limit_V()), sine, result);
    M is_huge = ~(M)(size < 3e9f);
    return any_M(is_huge) ? odd_sine_V(result, x, is_cosine, is_huge) : result;
}

/* A rational function for |x| <= 9. The result is exactly 1 beyond that, and never more. */
static inline V tanh_V(V x) {
    V size = smaller_V(splat_V(10), fabs_V(x)), z = size * size, square = z * z;
    V above = (1 + z * 0.1337410198f) + square * ((3.487354032e-3f + z * 2.047310388e-5f) + square * 1.316524037e-8f);
    V below = (1 + z * 0.4670741618f) + square * ((0.02584568563f + z * 3.272148682e-4f) + square * 7.699249355e-7f);
    return with_sign_V(smaller_V(splat_V(1), size * above / below), x);
}

/* Likewise, for |x| <= 3.9. */
static inline V erf_V(V x) {
    V size = smaller_V(splat_V(4), fabs_V(x)), z = size * size, square = z * z;
    V above = (1.128379146f + z * 0.1908994944f) +
              square * ((0.05279761268f + z * 3.782547929e-3f) + square * (2.845185047e-4f + z * 2.036264586e-6f));
    V below = (1 + z * 0.5025130098f) +
              square * ((0.1142981235f + z * 0.01500340829f) + square * (1.165275278e-3f + z * 3.793014993e-5f));
    return with_sign_V(choose_V((M)(size > 3.9f), splat_V(1), smaller_V(splat_V(1), size * above / below)), x);
}

/* By way of f64, so that a power which f32 can hold comes out exact. The series need only 34 bits. */
static inline V pow_V(V x, V y) {
    typedef T half __attribute__((vector_size(BYTES / 2)));
    V n, f = log_parts_V(x, &n);
    union { V whole; half halves[2]; } fractions = {f}, twos = {n}, exponents = {y}, power;
    TWO_AT_A_TIME
    for (int i = 0; i < 2; i++) {
        D s = TO_F64(D, fractions.halves[i]);
        s /= s + 2;
        D z = s * s, z2 = z * z;
        D series = (2 + z * (2.0 / 3)) + z2 * ((2.0 / 5 + z * (2.0 / 7)) + z2 * ((2.0 / 9 + z * (2.0 / 11)) + z2 * 0.1578));
        D t = TO_F64(D, exponents.halves[i]) * (TO_F64(D, twos.halves[i]) * 0.6931471805599453 + s * series);
        t = smaller_D(splat_D(200), larger_D(splat_D(-200), t));
        D shifted = t * 1.4426950408889634 + rounder_D(), r = t - (shifted - rounder_D()) * 0.6931471805599453, r2 = r * r;
        D high = (1.0 / 24 + r * (1.0 / 120)) + r2 * ((1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320));
        D sum = (1 + r) + r2 * ((0.5 + r * (1.0 / 6)) + r2 * high);
        power.halves[i] = __builtin_convertvector(sum * power_of_two_D(shifted), half);
    }
    M is_finite = (M)(x < __builtin_inff()) & (M)(fabs_V(y) < __builtin_inff());
    M is_zero = (M)((M)x == 0) & (M)(y > 0), odd = ~((is_finite & (M)(x >= least_normal_V())) | is_zero);
    V result = (V)((M)power.whole & ~is_zero);
    return __builtin_expect(any_M(odd), 0) ? odd_pow_V(result, x, y, odd) : result;
}

/* (atan(t) / t - 1) / z, for z = t^2 and |t| <= tan(pi / 8). */
INLINE V atan_tail_V(V z) {
    V square = z * z;
    return (-0.3333333176f + z * 0.1999954022f) + square * ((-0.1426394636f + z * 0.1074363163f) + square * -0.06451597259f);
}

/* From the bits of f16. Both ways quieten a NaN and keep its payload. Eight bytes reach a register as an f64. */
INLINE V from_f16_V(H x) {
    V wide;
#if defined(__F16C__) && HAS_AVX(BYTES) && BYTES > 16
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "v"(x));
#elif defined(__F16C__) && defined(__x86_64__) && BYTES == 16
    __asm__("vcvtph2ps %1, %0" : "=x"(wide) : "x"(BITCAST(f64, H, x)));
#elif defined(__aarch64__) && BYTES == 16
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(wide) : "w"(x));
#else
    M bits = __builtin_convertvector(x, M), size = bits & 0x7fff;
    M normal = ((size << 13) + 0x38000000) | ((size >= 0x7c00) & 0x7f800000) | ((size > 0x7c00) & 0x400000);
    M subnormal = (M)(__builtin_convertvector(size, V) * 0x1p-24f);
    wide = (V)((U)SELECT(size < 0x400, subnormal, normal) | (U)(bits ^ size) << 16);
#endif
    return wide;
}

/* To the nearest f16, ties to even. */
INLINE H to_f16_V(V x) {
    H narrow;
#if defined(__F16C__) && HAS_AVX(BYTES) && BYTES > 16
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(narrow) : "v"(x));
#elif defined(__F16C__) && defined(__x86_64__) && BYTES == 16
    f64 bits;
    __asm__("vcvtps2ph $0, %1, %0" : "=x"(bits) : "x"(x));
    narrow = BITCAST(H, f64, bits);
#elif defined(__aarch64__) && BYTES == 16
    __asm__("fcvtn %0.4h, %1.4s" : "=w"(narrow) : "w"(x));
#else
    M size = (M)x & 0x7fffffff, subnormal = (M)((V)size + 0.5f) - 0x3f000000;
    M normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    M beyond = ((size > 0x7f800000) & ((size >> 13 & 0x3ff) | 0x200)) | 0x7c00;
    M code = SELECT(size < 0x38800000, subnormal, SELECT(normal < 0x7c00, normal, beyond));
    narrow = __builtin_convertvector(code | ((M)x >> 16 & 0x8000), H);
#endif
    return narrow;
}
