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

INLINE V sine_limit_V(void) { return splat_V(8192); }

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

/* By way of f64, so that a power which f32 can hold comes out exact. */
static inline V pow_V(V x, V y) {
    typedef T half __attribute__((vector_size(BYTES / 2)));
    union { V whole; half halves[2]; } base = {x}, exponent = {y}, power;
    D low = TO_F64(D, exponent.halves[0]) * log_D(TO_F64(D, base.halves[0]));
    D high = TO_F64(D, exponent.halves[1]) * log_D(TO_F64(D, base.halves[1]));
    power.halves[0] = __builtin_convertvector(exp_D(low), half);
    power.halves[1] = __builtin_convertvector(exp_D(high), half);
    M odd = (M)(power.whole != power.whole) | (M)((M)x < 0);
    return __builtin_expect(any_M(odd), 0) ? odd_pow_V(power.whole, x, y, odd) : power.whole;
}

/* (atan(t) / t - 1) / z, for z = t^2 and |t| <= tan(pi / 8). */
INLINE V atan_tail_V(V z) {
    V square = z * z;
    return (-0.3333333176f + z * 0.1999954022f) + square * ((-0.1426394636f + z * 0.1074363163f) + square * -0.06451597259f);
}
