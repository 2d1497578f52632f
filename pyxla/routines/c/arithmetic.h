/* Arithmetic that reads the same for real and complex scalars. C's own product and quotient of two complex numbers
 * call the compiler's runtime, so they are spelled `times` and `over`; its other operators are used as they are. */

#include "call.h"

/* The distance from 1 to the next real; a power of two whose square is still far from underflow; and one that is so
 * close to underflow that differences of its size have few digits. */
CONSTANT real EPSILON = sizeof(real) == 4 ? (real)0x1p-23 : (real)0x1p-52;
CONSTANT real SMALL = sizeof(real) == 4 ? (real)0x1p-48 : (real)0x1p-480;
CONSTANT real TINY = sizeof(real) == 4 ? (real)0x1p-116 : (real)0x1p-1000;

INLINED real absolute(real x) { return sizeof(real) == 4 ? __builtin_fabsf((float)x) : (real)__builtin_fabs(x); }
INLINED real square_root(real x) { return sizeof(real) == 4 ? __builtin_sqrtf((float)x) : (real)__builtin_sqrt(x); }
INLINED real with_sign_of(real size, real sign) { return __builtin_signbit(sign) ? -size : size; }
INLINED real greater(real x, real y) { return y > x ? y : x; }

/* Whether a sum of squares is so far from underflow and overflow that its root is as good as any. */
INLINED int is_moderate(real squares) { return squares > SMALL * SMALL && squares < 1 / (SMALL * SMALL); }

INLINED real careful_hypotenuse(real x, real y) {
    return sizeof(real) == 4 ? __builtin_hypotf((float)x, (float)y) : (real)__builtin_hypot(x, y);
}

INLINED real hypotenuse(real x, real y) {
    const real squares = x * x + y * y;
    return is_moderate(squares) ? square_root(squares) : careful_hypotenuse(x, y);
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
