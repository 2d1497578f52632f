/* What all generated code starts with. It is C11 with GNU vectors, and needs no special flag. */
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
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

typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __SIZE_TYPE__ size_t;

/* The same bytes of the arena hold different types at different times. */
#define ANY __attribute__((may_alias))
typedef __UINT8_TYPE__ ANY pred;
typedef __INT8_TYPE__ ANY s8;
typedef __INT16_TYPE__ ANY s16;
typedef __INT32_TYPE__ ANY s32;
typedef __INT64_TYPE__ ANY s64;
typedef __UINT8_TYPE__ ANY u8;
typedef __UINT16_TYPE__ ANY u16;
typedef __UINT32_TYPE__ ANY u32;
typedef __UINT64_TYPE__ ANY u64;
typedef float ANY f32;
typedef double ANY f64;

#define VECTOR_TYPE(V, T, LANES)                                \
    typedef T V __attribute__((vector_size(LANES * sizeof(T)))); \
    typedef T V##_in_memory __attribute__((vector_size(LANES * sizeof(T)), aligned(1), may_alias))

#define INLINE static inline __attribute__((always_inline, unused))
#define AT(V, array, offset) (*(V##_in_memory *)&(array)[offset])
#define SPLAT(V, x) ((x) - (V){0})
#define SELECT(mask, a, b) ((__typeof__(a))(((__typeof__(mask))(a) & (mask)) | ((__typeof__(mask))(b) & ~(mask))))
#define BITCAST(To, From, x) ((union { From from; To to; }){x}.to)
#define AT_LEAST(low, x) ((x) < (low) ? (low) : (x))
#define AT_MOST(high, x) ((x) > (high) ? (high) : (x))
#define MAXIMUM(a, b) ((a) != (a) ? (a) : (a) > (b) ? (a) : (b))
#define MINIMUM(a, b) ((a) != (a) ? (a) : (a) < (b) ? (a) : (b))
#define POPCNT(x, bits) __builtin_popcountll(x)
#define CLZ(x, bits) ((x) ? __builtin_clzll(x) - (64 - (bits)) : (bits))

#ifdef __clang__
#define SHUFFLE(M, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(M, a, b, ...) __builtin_shuffle(a, b, (M){__VA_ARGS__})
#endif

/* A few instructions have no portable spelling. <immintrin.h> would take longer to compile than most programs. */
#if defined(__AVX512F__) && defined(__AVX512VL__)
#define HAS_AVX(bytes) ((bytes) >= 16 && (bytes) <= 64)
#elif defined(__AVX__)
#define HAS_AVX(bytes) ((bytes) >= 16 && (bytes) <= 32)
#else
#define HAS_AVX(bytes) 0
#endif
#define X86_f32 "ps"
#define X86_f64 "pd"
#define ARM_f32 ".4s"
#define ARM_f64 ".2d"
