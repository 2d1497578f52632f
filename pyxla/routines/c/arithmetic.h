/* Arithmetic that reads the same for real and complex scalars. C's own product and quotient of two complex numbers
 * call the compiler's runtime, so they are spelled `times` and `over`; its other operators are used as they are. */

#include "call.h"

/* The distance from 1 to the next real; and a power of two whose square is still far from underflow. */
HELPER const real EPSILON = sizeof(real) == 4 ? (real)0x1p-23 : (real)0x1p-52;
HELPER const real SMALL = sizeof(real) == 4 ? (real)0x1p-48 : (real)0x1p-480;

INLINED real absolute(real x) { return sizeof(real) == 4 ? fabsf((float)x) : (real)fabs(x); }
INLINED real square_root(real x) { return sizeof(real) == 4 ? sqrtf((float)x) : (real)sqrt(x); }
INLINED real with_sign_of(real size, real sign) { return signbit(sign) ? -size : size; }
INLINED real greater(real x, real y) { return y > x ? y : x; }

/* Whether a sum of squares is so far from underflow and overflow that its root is as good as any. */
INLINED int is_moderate(real squares) { return squares > SMALL * SMALL && squares < 1 / (SMALL * SMALL); }

INLINED real hypotenuse(real x, real y) {
    const real squares = x * x + y * y;
    if (is_moderate(squares)) return square_root(squares);
    return sizeof(real) == 4 ? hypotf((float)x, (float)y) : (real)hypot(x, y);
}

#ifdef IS_COMPLEX
INLINED real re(scalar x) { return __real__ x; }
INLINED real im(scalar x) { return __imag__ x; }
INLINED real magnitude(scalar x) { return hypotenuse(re(x), im(x)); }
INLINED real rough_magnitude(scalar x) { return absolute(re(x)) + absolute(im(x)); }

INLINED scalar from_parts(real x, real y) {
    scalar z = x;
    __imag__ z = y;
    return z;
}

INLINED scalar conjugate(scalar x) { return from_parts(re(x), -im(x)); }
INLINED scalar over_real(scalar x, real y) { return from_parts(re(x) / y, im(x) / y); }

INLINED scalar times(scalar x, scalar y) {
    return from_parts(re(x) * re(y) - im(x) * im(y), re(x) * im(y) + im(x) * re(y));
}

INLINED scalar over(scalar x, scalar y) {
    const real size = rough_magnitude(y);
    const scalar unit = over_real(y, size);
    return over_real(times(x, conjugate(unit)), size * (re(unit) * re(unit) + im(unit) * im(unit)));
}
#else
INLINED real re(scalar x) { return x; }
INLINED real im(scalar x) { return (void)x, 0; }
INLINED real magnitude(scalar x) { return absolute(x); }
INLINED real rough_magnitude(scalar x) { return absolute(x); }
INLINED scalar from_parts(real x, real y) { return (void)y, x; }
INLINED scalar conjugate(scalar x) { return x; }
INLINED scalar over_real(scalar x, real y) { return x / y; }
INLINED scalar times(scalar x, scalar y) { return x * y; }
INLINED scalar over(scalar x, scalar y) { return x / y; }
#endif
