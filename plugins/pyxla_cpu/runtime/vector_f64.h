/* Templates for vectors of f64: the counterparts of those in vector_f32.h. */

INLINE V less_logs_of_two_V(V x, V n) { return (x - n * 0.6931471806019545) + n * 4.2009150726810846e-11; }

INLINE V exp_tail_V(V r) {
    V r2 = r * r, r4 = r2 * r2;
    V low = (0.5 + r * 0.166666666666666714) + r2 * (0.0416666666666666124 + r * 0.00833333333332557511);
    V middle = (1.38888888889208871e-3 + r * 1.98412698767766499e-4) + r2 * (2.48015872411518023e-5 + r * 2.75572529292686638e-6);
    V high = (2.75573519344148926e-7 + r * 2.510623998761142e-8) + r2 * 2.08892748627134242e-9;
    return low + r4 * (middle + r4 * high);
}

INLINE V exp_even_V(V z) { return 1 + z * ((5.0 / 44 + z * (1.0 / 792)) + z * z * (1.0 / 665280)); }

INLINE V exp_odd_V(V z) { return 0.5 + z * (1.0 / 66 + z * (1.0 / 15840)); }

INLINE V log_tail_V(V z) {
    V z2 = z * z;
    V low = (0.666666666666666974 + z * 0.399999999998979186) + z2 * (0.285714286266815998 + z * 0.222222110215664843);
    return low + z2 * z2 * ((0.181828972485567195 + z * 0.15331455110719598) + z2 * 0.146197067468795018);
}

INLINE V softplus_tail_V(V z) {
    V z2 = z * z, z4 = z2 * z2;
    V low = (0.08333333333333372 + z * 0.012499999999862394) + z2 * (2.2321428653718435e-3 + z * 4.3402758886896013e-4);
    V high = (8.878057329950004e-5 + z * 1.8766196960982734e-5) + z2 * (4.120610076465342e-6 + z * 7.875242189747974e-7);
    return low + z4 * (high + z4 * 3.2180313e-7);
}

INLINE V sine_limit_V(void) { return splat_V(HAS_FMA(BYTES) ? 1e12 : 1e6); }

INLINE V sine_less_pis_V(V x, V n) {
#if HAS_FMA(BYTES)
    V r = fma_V(n, splat_V(2.9947698097183397e-33), fma_V(n, splat_V(-1.2246467991473532e-16), fma_V(n, splat_V(-3.141592653589793), x)));
#else
    V r = ((x - n * 3.1415926534682512) - n * 1.2154201012607932e-10) - n * 4.044532497591901e-21;
#endif
    V z = r * r, z2 = z * z, z4 = z2 * z2;
    V low = (-0.166666666666666667 + z * 8.3333333333333333e-3) + z2 * (-1.98412698412698035e-4 + z * 2.7557319223970369e-6);
    V middle = (-2.50521083822433295e-8 + z * 1.60590434661198451e-10) + z2 * (-7.64713846120206637e-13 + z * 2.8104517045083183e-15);
    return r + r * z * (low + z4 * (middle + z4 * -8.00428002742558212e-18));
}

ROUTINE __attribute__((const)) V far_sine_V(V result, V x, int is_cosine) {
    return odd_sine_V(result, x, is_cosine, ~(M)(fabs_V(x) <= sine_limit_V()));
}

/* (exp(2 x) - 1) / (exp(2 x) + 1), with the exponential's own quotient multiplied out. */
static inline V tanh_V(V x) {
    V shifted, r = exp_rest_V(2 * smaller_V(splat_V(20), fabs_V(x)), &shifted), power = power_of_two_V(shifted);
    V even = exp_even_V(r * r), odd = r * exp_odd_V(r * r), less = power - 1, more = power + 1;
    return with_sign_V(smaller_V(splat_V(1), (less * even + more * odd) / (more * even + less * odd)), x);
}

/* exp(y log(x)), with the logarithm in two parts. Whole powers beyond squares go to libm, which gets them exact
 * where they can be. */
static inline V pow_V(V x, V y) {
    M is_plain = (M)(y == 0) | (M)(y == 1) | (M)(y == 2);
    V plain = choose_V((M)(y == 0), splat_V(1), choose_V((M)(y == 1), x, x * x));
    if (!any_M(~is_plain)) return plain;
    M odd = ~((M)(x > 1e-300) & (M)(x < 1e300) & (M)(fabs_V(y) < 64) & (M)(y != rint_V(y)));
#if HAS_FMA(BYTES)
    V n, f = log_parts_V(x, &n);
    V t = f + 2, inverse = 1 / t, s = f * inverse, z = s * s;
    V rest = 2 * (fma_V(-s, t, f) - s * (f - (t - 2))) * inverse * (1 + z) + s * z * log_tail_V(z) - n * 4.2009150726810846e-11;
    V whole = n * 0.6931471806019545, high = whole + 2 * s, low = ((whole - high) + 2 * s) + rest;
    V product = fma_V(y, high, (V){0}), error = fma_V(y, high, -product) + y * low, sum = product + error;
    V power = exp_V(sum) * (1 + (error - (sum - product)));
#else
    V power = x;
    odd = ~(M){0};
#endif
    power = choose_V(is_plain, plain, power), odd &= ~is_plain;
    return any_M(odd) ? odd_pow_V(power, x, y, odd) : power;
}

INLINE V atan_tail_V(V z) {
    V z2 = z * z, z4 = z2 * z2;
    V low = (-0.3333333333333333 + z * 0.19999999999995513) + z2 * (-0.1428571428466518 + z * 0.11111111015146714);
    V middle = (-0.0909090457366906 + z * 0.07692183087342026) + z2 * (-0.06664509989818045 + z * 0.058581362519061465);
    V high = (-0.05085383488842832 + z * 0.03922974453661223) + z2 * -0.019174543572021332;
    return low + z4 * (middle + z4 * high);
}
