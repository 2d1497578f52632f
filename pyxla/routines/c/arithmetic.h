/* Arithmetic that reads the same for real and complex scalars. C's own product and quotient of two complex numbers
 * call the compiler's runtime, so they are spelled `times` and `over`; its other operators are used as they are. */

#include "call.h"

/* The distance from 1 to the next real; and a power of two whose square is still far from underflow. */
HELPER const real EPSILON = sizeof(real) == 4 ? (real)0x1p-23 : (real)0x1p-52;
HELPER const real SMALL = sizeof(real) == 4 ? (real)0x1p-48 : (real)0x1p-480;

HELPER inline real absolute(real x) { return sizeof(real) == 4 ? fabsf((float)x) : (real)fabs(x); }
HELPER inline real square_root(real x) { return sizeof(real) == 4 ? sqrtf((float)x) : (real)sqrt(x); }
HELPER inline real hypotenuse(real x, real y) { return sizeof(real) == 4 ? hypotf((float)x, (float)y) : (real)hypot(x, y); }
HELPER inline real with_sign_of(real size, real sign) { return signbit(sign) ? -size : size; }

#ifdef COMPLEX
HELPER inline real re(scalar x) { return __real__ x; }
HELPER inline real im(scalar x) { return __imag__ x; }
HELPER inline real magnitude(scalar x) { return hypotenuse(re(x), im(x)); }
HELPER inline real rough_magnitude(scalar x) { return absolute(re(x)) + absolute(im(x)); }

HELPER inline scalar from_parts(real x, real y) {
    scalar z = x;
    __imag__ z = y;
    return z;
}

HELPER inline scalar conjugate(scalar x) { return from_parts(re(x), -im(x)); }
HELPER inline scalar over_real(scalar x, real y) { return from_parts(re(x) / y, im(x) / y); }

HELPER inline scalar times(scalar x, scalar y) {
    return from_parts(re(x) * re(y) - im(x) * im(y), re(x) * im(y) + im(x) * re(y));
}

HELPER scalar over(scalar x, scalar y) {
    const real size = rough_magnitude(y);
    const scalar unit = over_real(y, size);
    return over_real(times(x, conjugate(unit)), size * (re(unit) * re(unit) + im(unit) * im(unit)));
}
#else
HELPER inline real re(scalar x) { return x; }
HELPER inline real im(scalar x) { return (void)x, 0; }
HELPER inline real magnitude(scalar x) { return absolute(x); }
HELPER inline real rough_magnitude(scalar x) { return absolute(x); }
HELPER inline scalar conjugate(scalar x) { return x; }
HELPER inline scalar over_real(scalar x, real y) { return x / y; }
HELPER inline scalar times(scalar x, scalar y) { return x * y; }
HELPER inline scalar over(scalar x, scalar y) { return x / y; }
#endif
