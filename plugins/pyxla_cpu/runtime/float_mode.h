/* The thread's floating-point control register. XLA flushes subnormal numbers to zero, which also keeps them fast. */
typedef unsigned long pyxla_float_mode;

#if defined(__SSE2__) || defined(__i386__)
enum { PYXLA_FLUSH_SUBNORMALS = 0x8040 };

static inline pyxla_float_mode pyxla_get_float_mode(void) {
    unsigned mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode;
}

static inline void pyxla_set_float_mode(pyxla_float_mode wanted) {
    unsigned mode = (unsigned)wanted;
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}
#elif defined(__aarch64__)
enum { PYXLA_FLUSH_SUBNORMALS = 1 << 24 };

static inline pyxla_float_mode pyxla_get_float_mode(void) {
    pyxla_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void pyxla_set_float_mode(pyxla_float_mode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#elif defined(__arm__) && defined(__ARM_FP)
enum { PYXLA_FLUSH_SUBNORMALS = 1 << 24 };

static inline pyxla_float_mode pyxla_get_float_mode(void) {
    pyxla_float_mode mode;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(mode));
    return mode;
}

static inline void pyxla_set_float_mode(pyxla_float_mode mode) { __asm__ volatile("vmsr fpscr, %0" : : "r"(mode) : "memory"); }
#else
enum { PYXLA_FLUSH_SUBNORMALS = 0 };

static inline pyxla_float_mode pyxla_get_float_mode(void) { return 0; }

static inline void pyxla_set_float_mode(pyxla_float_mode mode) { (void)mode; }
#endif
