/* What all generated code starts with. It is C11 with GNU vectors, and needs no special flag. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This code relies on NaN, infinity and the order of its arithmetic: build it without -ffast-math."
#endif

#ifdef __clang__
#pragma clang fp contract(fast)
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wtautological-compare"
#else
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#endif
/* Vectors never cross the boundary of a file, so how they would be passed does not matter. */
#pragma GCC diagnostic ignored "-Wpsabi"
/* Every kernel has the same parameters, and a loop's state is declared whole. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"

typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __SIZE_TYPE__ size_t;

/* The same bytes of the arena hold different types at different times, so pointers are to the second name. */
#define SCALAR_TYPE(name, T) \
    typedef T name;          \
    typedef T __attribute__((may_alias)) any_##name
SCALAR_TYPE(pred, __UINT8_TYPE__);
SCALAR_TYPE(s8, __INT8_TYPE__);
SCALAR_TYPE(s16, __INT16_TYPE__);
SCALAR_TYPE(s32, __INT32_TYPE__);
SCALAR_TYPE(s64, __INT64_TYPE__);
SCALAR_TYPE(u8, __UINT8_TYPE__);
SCALAR_TYPE(u16, __UINT16_TYPE__);
SCALAR_TYPE(u32, __UINT32_TYPE__);
SCALAR_TYPE(u64, __UINT64_TYPE__);
SCALAR_TYPE(f32, float);
SCALAR_TYPE(f64, double);

#define VECTOR_TYPE(V, T, LANES)                                \
    typedef T V __attribute__((vector_size(LANES * sizeof(T)))); \
    typedef T V##_in_memory __attribute__((vector_size(LANES * sizeof(T)), aligned(1), may_alias))

#define INLINE static inline __attribute__((always_inline, unused))
#ifndef ROUTINE /* a function that is the same for all programs, and so may have been compiled beforehand */
#define ROUTINE static __attribute__((noinline))
#endif
#define TWO_AT_A_TIME _Pragma("GCC unroll 2")
#define ARRAYS(...) ((void *const[]){__VA_ARGS__})
#define RUN(kernel, steps, ...) kernel(frame, ARRAYS(__VA_ARGS__), 0, steps, frame->scratch)
#define PARALLEL_FOR(kernel, steps, chunks, ...) frame->parallel(frame, kernel, ARRAYS(__VA_ARGS__), steps, chunks)
#define HOST(number, ...) (!frame->host || frame->host(frame, number, ARRAYS(__VA_ARGS__)))
#define AT(V, array, offset) (*(V##_in_memory *)&(array)[offset])
/* The address need not lie in the array, so it is not formed as a pointer into it. */
#define PREFETCH(array, offset) __builtin_prefetch((void *)((size_t)(array) + (size_t)(offset) * sizeof *(array)), 0, 2)
#define SPLAT(V, x) ((x) - (V){0})
#define SELECT(mask, a, b) ((__typeof__(a))(((__typeof__(mask))(a) & (mask)) | ((__typeof__(mask))(b) & ~(mask))))
#define BITCAST(To, From, x) ((union { From from; To to; }){x}.to)
#define AT_LEAST(low, x) ((x) < (low) ? (low) : (x))
#define AT_MOST(high, x) ((x) > (high) ? (high) : (x))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define MAXIMUM(a, b) ((a) != (a) || ((a) == (b) && __builtin_signbit(b)) ? (a) : LARGER(a, b))
#define MINIMUM(a, b) ((a) != (a) || ((a) == (b) && __builtin_signbit(a)) ? (a) : SMALLER(a, b))
#define POPCNT(x, bits) __builtin_popcountll(x)
#define CLZ(x, bits) ((x) ? __builtin_clzll(x) - (64 - (bits)) : (bits))

#ifdef __clang__
#define SHUFFLE(M, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(M, a, b, ...) __builtin_shuffle(a, b, (M){__VA_ARGS__})
#endif

/* A few instructions have no portable spelling. <immintrin.h> would take longer to compile than most programs. */
#if defined(__AVX512VL__) && defined(__AVX512BW__)
#define HAS_AVX(bytes) ((bytes) >= 16 && (bytes) <= 64)
#define HAS_MASKS(bytes) HAS_AVX(bytes)
#elif defined(__AVX__)
#define HAS_AVX(bytes) ((bytes) >= 16 && (bytes) <= 32)
#define HAS_MASKS(bytes) 0
#else
#define HAS_AVX(bytes) 0
#define HAS_MASKS(bytes) 0
#endif

/* The mask of the first `count` lanes. */
#define FIRST_OF(lanes, count) __builtin_choose_expr((lanes) > 16, (1ull << (count)) - 1, (u16)((1ull << (count)) - 1))

#if defined(__FMA__)
#define HAS_FMA(bytes) HAS_AVX(bytes)
#elif defined(__aarch64__)
#define HAS_FMA(bytes) ((bytes) == 16)
#else
#define HAS_FMA(bytes) 0
#endif

/* gcc takes many instructions to change the size of a vector's integers, where one will do. */
#define RESIZE(V, instruction, x) __extension__({ V resized; __asm__(instruction " %1, %0" : "=v"(resized) : "v"(x)); resized; })
#if defined(__AVX2__) && defined(__x86_64__) && !defined(__clang__)
#define RESIZE_AVX2(V, instruction, x, portably) RESIZE(V, instruction, x)
/* Straight from memory, an extension takes no shuffle. */
#define EXTEND_AVX2(V, instruction, x, portably) __extension__({ V wide; __asm__(instruction " %1, %0" : "=v"(wide) : "vm"(x)); wide; })
#define LOW_BYTES_AVX2(V, x, portably) __extension__({                                                        \
    V bytes; __typeof__(x) places = SPLAT(__typeof__(x), 0x0c080400), halves = {0, 4};                        \
    __asm__("vpshufb %2, %1, %t0; vpermd %t0, %3, %t0" : "=&x"(bytes) : "x"(x), "x"(places), "x"(halves)); bytes; })
#else
#define LOW_BYTES_AVX2(V, x, portably) (portably)
#define EXTEND_AVX2(V, instruction, x, portably) (portably)
#define RESIZE_AVX2(V, instruction, x, portably) (portably)
#endif
#if HAS_MASKS(64)
#define RESIZE_AVX512 RESIZE_AVX2
#else
#define RESIZE_AVX512(V, instruction, x, portably) (portably)
#endif

/* gcc 12 crashes on a selection from a vector that is longer than the machine's, if it sees that one converted to f64. */
#define OPAQUE(x) __extension__({ volatile __typeof__(x) held = (x); held; })
#define TO_F64(V, x) (sizeof(V) <= 16 || HAS_AVX(sizeof(V)) ? __builtin_convertvector(x, V) : OPAQUE(__builtin_convertvector(x, V)))

/* The value as it is, but out of the compiler's sight, so that its last multiply fuses with no add. */
#if defined(__aarch64__) || defined(__FMA__)
#ifdef __aarch64__
#define IN_REGISTER(x) __asm__("" : "+w"(x))
#else
#define IN_REGISTER(x) __asm__("" : "+v"(x))
#endif
#define ROUNDED(x, lanes) __extension__({                                                    \
    __typeof__(x) value = (x); float none = 0;                                               \
    IN_REGISTER(__builtin_choose_expr(lanes == 1 || HAS_FMA(sizeof value), value, none));    \
    __builtin_choose_expr(lanes == 1 || HAS_FMA(sizeof value), value, OPAQUE(value)); })
#elif defined(__wasm__) || (defined(__x86_64__) && !defined(__FMA4__) && !defined(__AVX512F__))
#define ROUNDED(x, lanes) (x)
#else
#define ROUNDED(x, lanes) OPAQUE(x)
#endif

/* gcc would also fill a short vector anew, where the low lanes of a longer one hold the same. */
#if defined(__AVX2__) && !defined(__clang__)
#define LOW_LANES(V, wide) __extension__({ V low; __asm__("" : "=v"(low) : "0"(wide)); low; })
#define NARROW_SPLAT(V, wide) (HAS_AVX(sizeof(wide)) ? LOW_LANES(V, wide) : SPLAT(V, (wide)[0]))
#else
#define NARROW_SPLAT(V, wide) SPLAT(V, (wide)[0])
#endif

/* gcc does not see a maximum or a minimum in a selection by mask. */
#if defined(__AVX2__) && !defined(__clang__)
#define HAS_INTEGER_EXTREMES(bytes, bits) ((bits) < 64 ? HAS_AVX(bytes) : HAS_MASKS(bytes))
#else
#define HAS_INTEGER_EXTREMES(bytes, bits) 0
#endif

/* How the names of instructions end, for each type. */
#define X86_s8 "sb"
#define X86_s16 "sw"
#define X86_s32 "sd"
#define X86_s64 "sq"
#define X86_u8 "ub"
#define X86_u16 "uw"
#define X86_u32 "ud"
#define X86_u64 "uq"
#define X86_f32 "ps"
#define X86_f64 "pd"
#define ARM_f32 ".4s"
#define ARM_f64 ".2d"
