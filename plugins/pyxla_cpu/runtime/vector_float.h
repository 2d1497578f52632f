/* Templates for vectors of f32 or f64. codegen/library.py explains the placeholders.
 * The functions are good to a few units in the last place, with or without fused multiply-add. */

INLINE V splat_V(T x) { return SPLAT(V, x); }

/* Without mask registers, gcc takes three instructions for this unless it is told the one. */
INLINE V choose_V(M mask, V a, V b) {
#if HAS_AVX(BYTES) && !HAS_MASKS(BYTES) && !defined(__clang__)
    if (!(__builtin_constant_p(a[0]) && a[0] == 0) && !(__builtin_constant_p(b[0]) && b[0] == 0)) {
        __asm__("vblendv" X86_T " %3, %2, %1, %0" : "=x"(a) : "x"(b), "x"(a), "x"(mask));
        return a;
    }
#endif
    return SELECT(mask, a, b);
}

INLINE V fabs_V(V x) { return (V)((U)x & (~(U){0} >> 1)); }

INLINE V with_sign_V(V magnitude, V sign) { return (V)((U)magnitude | ((U)sign & ~(~(U){0} >> 1))); }

/* a > b ? a : b, so a NaN in b comes through. */
INLINE V larger_V(V a, V b) {
#if HAS_AVX(BYTES)
    V result;
    __asm__("vmax" X86_T " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    return result;
#else
    return choose_V((M)(a > b), a, b);
#endif
}

/* a < b ? a : b, so a NaN in b comes through. */
INLINE V smaller_V(V a, V b) {
#if HAS_AVX(BYTES)
    V result;
    __asm__("vmin" X86_T " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    return result;
#else
    return choose_V((M)(a < b), a, b);
#endif
}

/* The two orders differ only for a NaN and for zeros of both signs. A sum gets those right, and a part of one order
 * that is too small to survive rounding changes nothing else. */
INLINE V maximum_V(V a, V b) {
#if HAS_MASKS(BYTES) && defined(__AVX512DQ__)
    /* This instruction orders the zeros, but passes over a NaN. */
    V result;
    unsigned short unordered;
    __asm__("vrange" X86_T " $5, %3, %2, %0; vcmpunord" X86_T " %3, %2, %1; vor" X86_T " %3, %2, %0%{%1%}"
            : "=&v"(result), "=&Yk"(unordered) : "v"(a), "v"(b));
    return result;
#else
    return larger_V(a, b) * (T)0x1p-70 + larger_V(b, a);
#endif
}

/* The bits of a NaN survive an or, and so does the sign of -0. */
INLINE V minimum_V(V a, V b) { return (V)((U)smaller_V(a, b) | (U)smaller_V(b, a)); }

INLINE V sqrt_V(V x) {
#if HAS_AVX(BYTES)
    __asm__("vsqrt" X86_T " %0, %0" : "+v"(x));
#elif defined(__SSE2__) && BYTES == 16
    __asm__("sqrt" X86_T " %0, %0" : "+x"(x));
#elif defined(__aarch64__) && BYTES == 16
    __asm__("fsqrt %0" ARM_T ", %0" ARM_T : "+w"(x));
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = BITS == 32 ? (T)__builtin_sqrtf((float)x[lane]) : (T)__builtin_sqrt(x[lane]);
#endif
    return x;
}

/* Programs use it to find the exact error of a product, so it must fuse even where that takes a call to libm. */
INLINE V fma_V(V a, V b, V c) {
#if HAS_AVX(BYTES) && defined(__FMA__)
    __asm__("vfmadd231" X86_T " %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
#elif defined(__aarch64__) && BYTES == 16
    __asm__("fmla %0" ARM_T ", %1" ARM_T ", %2" ARM_T : "+w"(c) : "w"(a), "w"(b));
#else
    for (int lane = 0; lane < LANES; lane++) {
        c[lane] = BITS == 32 ? (T)__builtin_fmaf((float)a[lane], (float)b[lane], (float)c[lane]) : (T)__builtin_fma(a[lane], b[lane], c[lane]);
    }
#endif
    return c;
}

/* Adding this rounds a smaller number to an integer, and leaves that integer in the low bits. */
INLINE V rounder_V(void) { return splat_V((T)(3ull << (MANTISSA - 1))); }

INLINE V rint_V(V x) {
    V large = splat_V((T)(1ull << MANTISSA)), size = fabs_V(x);
    return choose_V((M)(size < large), with_sign_V((size + large) - large, x), x);
}

INLINE V floor_V(V x) {
    V nearest = rint_V(x);
    return choose_V((M)(nearest > x), nearest - 1, nearest);
}

INLINE V ceil_V(V x) { return -floor_V(-x); }

/* Gives the least r with exp(x) = 2^n exp(r), and sets *shifted to n plus the rounder. */
INLINE V exp_rest_V(V x, V *shifted) {
    *shifted = x * (T)1.4426950408889634 + rounder_V();
    return less_logs_of_two_V(x, *shifted - rounder_V());
}

/* Likewise, the p with exp(x) = 2^n (1 + p). */
INLINE V exp_parts_V(V x, V *shifted) {
    V r = exp_rest_V(x, shifted);
    return r + r * r * exp_tail_V(r);
}

/* 2^n, from the least normal number up to infinity. */
INLINE V power_of_two_V(V shifted) { return (V)(((U)shifted << MANTISSA) + (U)splat_V(1)); }

/* Two factors of 2^n. Taken one at a time, they overflow and underflow just when the result does. */
INLINE V half_power_V(V shifted) { return (V)(((U)shifted >> 1 << MANTISSA) + (U)splat_V(1)); }

INLINE V other_half_power_V(V shifted) { return (V)((((U)shifted << MANTISSA) + 2 * (U)splat_V(1)) - (U)half_power_V(shifted)); }

static inline V exp_V(V x) {
    V shifted, limit = splat_V(BITS == 32 ? 150 : 1000);
    x = smaller_V(limit, larger_V(-limit, x));
#if HAS_MASKS(BYTES)
    V p = exp_parts_V(x, &shifted);
    __asm__("vscalef" X86_T " %2, %1, %0" : "=v"(p) : "v"(p + 1), "v"(shifted - rounder_V()));
    return p;
#else
    /* As in expm1, but the rounder brings the biases of both factors' exponents with it. */
    V rounder = rounder_V() + (BITS == 32 ? 254 : 2046);
    shifted = x * (T)1.4426950408889634 + rounder;
    V r = less_logs_of_two_V(x, shifted - rounder), half = (V)((U)shifted >> 1 << MANTISSA);
    return ((r + r * r * exp_tail_V(r)) * half + half) * (V)(((U)shifted << MANTISSA) - (U)half);
#endif
}

static inline V expm1_V(V x) {
    V shifted, p = exp_parts_V(smaller_V(splat_V(BITS == 32 ? 150 : 1000), larger_V(splat_V(-50), x)), &shifted);
    V half = half_power_V(shifted), other = other_half_power_V(shifted), inverse = (V)(2 * (U)splat_V(1) - (U)other);
    return choose_V((M)(x == 0), x, (p * half + (half - inverse)) * other);
}

/* 1 / (1 + exp(-x)), with the exponential's own quotient multiplied out. */
static inline V logistic_V(V x) {
    V limited = smaller_V(splat_V(50), larger_V(splat_V(BITS == 32 ? -89 : -710), x));
    V shifted, r = exp_rest_V(-limited, &shifted), even = exp_even_V(r * r), odd = exp_odd_V(r * r);
    V below = even - r * odd;
    return below / (below + power_of_two_V(shifted) * (even + r * odd));
}

INLINE V least_normal_V(void) { return (V)(((U){0} + 1) << MANTISSA); }

/* Gives the f with x = 2^n (1 + f) and 1 + f within a factor of sqrt(2) from 1, and sets *n. For a normal x > 0. */
INLINE V log_parts_V(V x, V *n) {
    U one = (U)splat_V(1), biased = ((U)x + (one - (U)splat_V((T)0.70710678118654752))) >> MANTISSA;
    *n = (V)(biased + (U)rounder_V()) - (V)((one >> MANTISSA) + (U)rounder_V());
    return (V)((U)x + one - (biased << MANTISSA)) - 1;
}

/* Likewise for a subnormal x, which is scaled up first. */
INLINE V any_log_parts_V(V x, V *n) {
    M is_subnormal = (M)(x < least_normal_V());
    V f = log_parts_V(choose_V(is_subnormal, x * (T)(1ull << MANTISSA), x), n);
    *n -= (V)(is_subnormal & (M)splat_V(MANTISSA));
    return f;
}

/* The logarithm of x from its parts. With s = f / (2 + f), log(1 + f) is an odd series in s. */
INLINE V log_of_parts_V(V x, V f, V n) {
    V s = f / (f + 2), z = s * s, half_square = f * f * (T)0.5;
    V result = less_logs_of_two_V(f - (half_square - s * (half_square + z * log_tail_V(z))), -n);
#if HAS_MASKS(BYTES)
    /* A digit for each class of x, from the last: NaN (twice), 0, 1, -inf, inf, negative, positive. */
    __asm__("vfixupimm" X86_T " $0, %2, %1, %0" : "+v"(result) : "v"(x), "v"(SPLAT(M, 0x03530422)));
    return result;
#else
    V infinity = splat_V(__builtin_inff());
    return (V)((M)choose_V((M)(x == 0), -infinity, choose_V((M)(x < infinity), result, x)) | (M)(x < 0));
#endif
}

static inline V log_V(V x) {
    V n, f = any_log_parts_V(x, &n);
    return log_of_parts_V(x, f, n);
}

/* log(1 + exp(-|x|)), which is all that is inexact in softplus and logaddexp. It is an odd series in
 * t = 1 / (1 / 2 + exp(|x|)). This gives t, with the exponential's own quotient multiplied out. */
static inline V softplus_quotient_V(V x) {
    V shifted, r = exp_rest_V(smaller_V(splat_V(BITS == 32 ? 89 : 710), fabs_V(x)), &shifted);
    V even = exp_even_V(r * r), odd = exp_odd_V(r * r), below = even - r * odd;
    return below / ((T)0.5 * below + power_of_two_V(shifted) * (even + r * odd));
}

INLINE V softplus_series_V(V t) { return t + t * (t * t) * softplus_tail_V(t * t); }

/* The rounded sum only chooses n. Then f = x / 2^n + (1 / 2^n - 1) loses nothing of x. The power is taken twice as large,
 * so that the largest n leaves its exponent at 0. */
static inline V log1p_V(V x) {
    V sum = x + 1, n;
    log_parts_V(sum, &n);
    U shift = (U)(n + rounder_V()) << MANTISSA;
    V f = (V)((U)x - shift) + ((V)((U)splat_V(2) - shift) * (T)0.5 - 1);
    return with_sign_V(log_of_parts_V(sum, f, n), x);
}

/* For angles so large that n pi is not exact enough. */
static __attribute__((noinline, cold)) V odd_sine_V(V result, V x, int is_cosine, M odd) {
    for (int lane = 0; lane < LANES; lane++) {
        if (odd[lane]) result[lane] = (T)(is_cosine ? __builtin_cos(x[lane]) : __builtin_sin(x[lane]));
    }
    return result;
}

/* Rounding could take a sine just past 1, where an arc cosine or a square root after it would give NaN.
 * Compared as integers, which is quicker, the bits of positive numbers are in order, and so are those of negative ones. */
INLINE V within_one_V(V x) {
#if HAS_AVX(BYTES) && defined(__AVX2__) && BITS == 32
    __asm__("vpminsd %1, %0, %0; vpminud %2, %0, %0" : "+&v"(x) : "v"(splat_V(1)), "v"(splat_V(-1)));
    return x;
#else
    return smaller_V(splat_V(1), larger_V(splat_V(-1), x));
#endif
}

/* sin(x) = (-1)^n sin(x - n pi), and cos(x) = (-1)^n sin(x - (n - 1/2) pi). */
INLINE V sine_or_cosine_V(V x, int is_cosine) {
    V size = fabs_V(x), turns = size * (T)0.31830988618379067;
    V shifted = (is_cosine ? turns + (T)0.5 : turns) + rounder_V(), n = shifted - rounder_V();
    U sign = (U)shifted << (BITS - 1);
    if (!is_cosine) sign ^= (U)x ^ (U)size;
    V result = (V)((U)within_one_V(sine_less_pis_V(size, is_cosine ? n - (T)0.5 : n)) ^ sign);
    M is_far = (M)size > (M)sine_limit_V(); /* or NaN */
    return __builtin_expect(any_M(is_far), 0) ? far_sine_V(result, x, is_cosine) : result;
}

static inline V sin_V(V x) { return sine_or_cosine_V(x, 0); }

static inline V cos_V(V x) { return sine_or_cosine_V(x, 1); }

/* Whether `divide_by_V` may multiply by the reciprocal of d. */
INLINE int is_moderate_V(V d) { return !any_M(~((M)(fabs_V(d) > (T)1e-30) & (M)(fabs_V(d) < (T)1e30))); }

/* x / d, for a d that many vectors share. One step on the exact remainder rounds the product as the quotient would be.
 * That step would lose a zero's sign, and make an infinity a NaN. */
INLINE V divide_by_V(V x, V d, V reciprocal, int is_moderate) {
#if HAS_MASKS(BYTES)
    if (__builtin_expect(is_moderate, 1)) {
        V rough = x * reciprocal, exact = fma_V(fma_V(rough, -d, x), reciprocal, rough);
        unsigned short usable;
        __asm__("vcmpneq_oq" X86_T " %3, %2, %1; vmova" X86_T " %2, %0%{%1%}" : "+v"(rough), "=&Yk"(usable) : "v"(exact), "v"((V){0}));
        return rough;
    }
#endif
    return x / d;
}

/* libm knows the rules for negative bases and for the indeterminate forms. */
ROUTINE __attribute__((const)) V odd_pow_V(V result, V x, V y, M odd) {
    for (int lane = 0; lane < LANES; lane++) {
        if (odd[lane]) result[lane] = BITS == 32 ? (T)__builtin_powf((float)x[lane], (float)y[lane]) : (T)__builtin_pow(x[lane], y[lane]);
    }
    return result;
}

/* For a constant |y| <= 2.5: x^y = 2^k exp((y n - k) log(2) + y log(1 + f)), where a rough logarithm chooses k.
 * The first part of y is short, so its product with n is exact. */
static inline V modest_pow_V(V x, V y) {
    V short_y = (y + rounder_V() / 4096) - rounder_V() / 4096, log_2 = splat_V((T)0.6931471805599453);
    V n, f = log_parts_V(x, &n), s = f / (f + 2), z = s * s;
    V rough = y * n + y * f * ((T)1.485 - f * (T)0.7), shifted = rough + rounder_V();
    V fraction = (short_y * n - (shifted - rounder_V())) + (y - short_y) * n;
    V r = (fraction * log_2 + 2 * y * s) + y * s * z * log_tail_V(z);
    V power = (r + r * r * exp_tail_V(r)) * power_of_two_V(shifted) + power_of_two_V(shifted);
    M is_usual = (M)(x >= least_normal_V()) & (M)(x < __builtin_inff()) & (M)(fabs_V(rough) < (BITS == 32 ? 100 : 950));
    M is_zero = (M)(x == 0), odd = ~(is_usual | is_zero);
    power = choose_V(is_zero, splat_V(y[0] > 0 ? 0 : __builtin_inff()), power);
    return __builtin_expect(any_M(odd), 0) ? odd_pow_V(power, x, y, odd) : power;
}

/* With |x| = m 8^k, a polynomial gives the root of m to 10 bits, and each step of Halley's method triples them. */
static inline V cbrt_V(V x) {
    V size = fabs_V(x), n, f = any_log_parts_V(size, &n), shifted = n * (T)(1.0 / 3) + rounder_V();
    V rest = n - 3 * (shifted - rounder_V()), m = (f + 1) * power_of_two_V(rest + rounder_V());
    V root = (1 + f * ((T)0.3335 + f * ((T)-0.1166 + f * (T)0.0587))) * (1 + rest * ((T)0.23311 + rest * (T)0.02681));
    for (int step = 0; step < BITS / 32; step++) {
        V cube = root * root * root;
        root += root * (m - cube) / (m + 2 * cube);
    }
    V result = with_sign_V(root * power_of_two_V(shifted), x);
    return choose_V((M)(size > 0) & (M)(size < __builtin_inff()), result, x + x);
}

static inline V tan_V(V x) { return sin_V(x) / cos_V(x); }

ROUTINE __attribute__((const)) V odd_atan2_V(V result, V y, V x, M odd) {
    for (int lane = 0; lane < LANES; lane++) {
        if (odd[lane]) result[lane] = (T)__builtin_atan2(y[lane], x[lane]);
    }
    return result;
}

/* The angle in the first octant, as seen from the nearer of its two edges; and then its reflections. */
static inline V atan2_V(V y, V x) {
    V low = smaller_V(fabs_V(x), fabs_V(y)), high = larger_V(fabs_V(y), fabs_V(x));
    M is_diagonal = (M)(low > high * (T)0.41421356237309503);
    V t = choose_V(is_diagonal, low - high, low) / choose_V(is_diagonal, low + high, high), z = t * t;
    V angle = (t + t * z * atan_tail_V(z)) + choose_V(is_diagonal, splat_V((T)0.78539816339744831), (V){0});
    angle = choose_V((M)(fabs_V(y) > fabs_V(x)), (T)1.5707963267948966 - angle, angle);
    angle = with_sign_V(choose_V((M)(x < 0), (T)3.1415926535897932 - angle, angle), y);
    M odd = ~((M)(high > (T)1e-30) & (M)(high < (T)1e30) & (M)(low <= high));
    return __builtin_expect(any_M(odd), 0) ? odd_atan2_V(angle, y, x, odd) : angle;
}

ROUTINE __attribute__((const)) V odd_fmod_V(V result, V x, V y, M odd) {
    for (int lane = 0; lane < LANES; lane++) {
        if (odd[lane]) result[lane] = (T)__builtin_fmod(x[lane], y[lane]);
    }
    return result;
}

/* Exact, as libm's is: the nearest whole quotient is at most one too large, and a fused multiply-add rounds nothing. */
static inline V fmod_V(V x, V y) {
#if HAS_FMA(BYTES)
    V size = fabs_V(x), period = fabs_V(y), quotient = size / period;
    V rest = fma_V(rounder_V() - (quotient + rounder_V()), period, size);
    V result = with_sign_V(fabs_V(choose_V((M)(rest < 0), rest + period, rest)), x);
    M odd = ~((M)(quotient < (T)(1ull << (MANTISSA - 2))) & (M)(period > (T)1e-20) & (M)(period < (T)1e30));
#else
    V result = x;
    M odd = ~(M){0};
#endif
    return any_M(odd) ? odd_fmod_V(result, x, y, odd) : result;
}
