/* Kernels that take their sizes and strides at run time, and the program that runs a list of them. prebuilt.py writes
 * that list. Every operation here is exact or correctly rounded, so it gives the bits that generated code would. */
#include "prebuilt.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

enum { MOST_ARRAYS = 4 };

typedef uint8_t pred, u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t s32;
typedef int64_t s64;
typedef float f32;
typedef double f64;

/* Does one row of `n` elements. Array 0 is the result; strides are in bytes. */
typedef void kernel(s64 n, char *const *p, const s64 *stride);

#define AT(T, k, step) (*(T *)(p[k] + i * (step)))
#define DENSE(T) ((s64)sizeof(T))
#define EACH for (s64 i = 0; i < n; i++)
#define KERNEL(name) static void name(s64 n, char *const *given, const s64 *stride)
/* Copies, so that the compiler knows that no store changes them. */
#define LOCALS                                                  \
    char *const p[] = {given[0], given[1], given[2], given[3]}; \
    const s64 s[] = {stride[0], stride[1], stride[2], stride[3]}

/* Each loop is written out for the common strides, which the compiler then vectorizes. */
#define UNARY_LOOP(R, T, value, out, left) EACH { T x = AT(T, 1, left); AT(R, 0, out) = (R)(value); }
#define UNARY(name, R, T, value)                                                              \
    KERNEL(name) {                                                                            \
        LOCALS;                                                                               \
        if (s[0] == DENSE(R) && s[1] == DENSE(T)) UNARY_LOOP(R, T, value, DENSE(R), DENSE(T)) \
        else if (s[0] == DENSE(R) && s[1] == 0) UNARY_LOOP(R, T, value, DENSE(R), 0)          \
        else UNARY_LOOP(R, T, value, s[0], s[1])                                              \
    }

#define BINARY_LOOP(R, T, value, out, left, right) \
    EACH { T x = AT(T, 1, left), y = AT(T, 2, right); AT(R, 0, out) = (R)(value); }
#define BINARY(name, R, T, value)                                                                             \
    KERNEL(name) {                                                                                            \
        LOCALS;                                                                                               \
        int is_dense = s[0] == DENSE(R), left = s[1] == DENSE(T), right = s[2] == DENSE(T);                   \
        if (is_dense && left && right) BINARY_LOOP(R, T, value, DENSE(R), DENSE(T), DENSE(T))                 \
        else if (is_dense && left && s[2] == 0) BINARY_LOOP(R, T, value, DENSE(R), DENSE(T), 0)               \
        else if (is_dense && right && s[1] == 0) BINARY_LOOP(R, T, value, DENSE(R), 0, DENSE(T))              \
        else if (s[0] == 0 && p[0] == p[1]) { /* a reduction along the row */                                 \
            T x = *(T *)p[1];                                                                                 \
            EACH { T y = AT(T, 2, s[2]); x = (T)(value); }                                                    \
            *(R *)p[0] = (R)x;                                                                                \
        } else BINARY_LOOP(R, T, value, s[0], s[1], s[2])                                                     \
    }

/* Array 2 of `take` and `put` holds further offsets, in bytes, into the array that is read or written. */
#define MOVEMENT(T)                                                                                          \
    UNARY(copy_##T, T, T, x)                                                                                 \
    KERNEL(take_##T) { LOCALS; EACH AT(T, 0, s[0]) = *(T *)(p[1] + i * s[1] + AT(s64, 2, s[2])); }           \
    KERNEL(put_##T) { LOCALS; EACH *(T *)(p[0] + i * s[0] + AT(s64, 2, s[2])) = AT(T, 1, s[1]); }            \
    KERNEL(select_##T) { LOCALS; EACH { T x = AT(T, 2, s[2]), y = AT(T, 3, s[3]); AT(T, 0, s[0]) = AT(pred, 1, s[1]) ? x : y; } }

/* The lists below are read twice: to define the kernels, and to fill the table. */
#define OF_NUMBERS(one, two, T)                                                           \
    two(add_##T, T, T, x + y) two(subtract_##T, T, T, x - y) two(multiply_##T, T, T, x * y) \
    two(EQ_##T, pred, T, x == y) two(NE_##T, pred, T, x != y) two(LT_##T, pred, T, x < y) two(LE_##T, pred, T, x <= y) \
    one(negate_##T, T, T, -x) one(T##_to_pred, pred, T, x != 0) one(T##_to_f32, f32, T, x) one(T##_to_f64, f64, T, x)

#define BITS(T) (8 * sizeof(T))
#define OF_INTEGERS(one, two, T, S, U)                                                                           \
    OF_NUMBERS(one, two, T)                                                                                      \
    two(maximum_##T, T, T, x > y ? x : y) two(minimum_##T, T, T, x < y ? x : y)                                  \
    two(and_##T, T, T, x & y) two(or_##T, T, T, x | y) two(xor_##T, T, T, x ^ y) one(not_##T, T, T, ~x)          \
    two(shift_left_##T, T, T, (U)y < BITS(T) ? (U)x << y : 0)                                                    \
    two(shift_right_logical_##T, T, T, (U)y < BITS(T) ? (U)x >> y : 0)                                           \
    two(shift_right_arithmetic_##T, T, T, (S)x >> ((U)y < BITS(T) ? (U)y : BITS(T) - 1))                         \
    one(T##_to_u8, u8, T, x) one(T##_to_s32, s32, T, x) one(T##_to_u32, u32, T, x)                               \
    one(T##_to_s64, s64, T, x) one(T##_to_u64, u64, T, x)

/* As in XLA, x / 0 has all bits set, x % 0 is x, and the least integer over -1 wraps. */
#define OF_UNSIGNED(one, two, T, S) \
    OF_INTEGERS(one, two, T, S, T) two(divide_##T, T, T, y ? x / y : (T)-1) two(remainder_##T, T, T, y ? x % y : x)
#define OF_SIGNED(one, two, T, U)                                     \
    OF_INTEGERS(one, two, T, T, U) one(abs_##T, T, T, x < 0 ? -x : x) \
    two(divide_##T, T, T, y == 0 ? -1 : y == -1 ? -x : x / y) two(remainder_##T, T, T, y == 0 ? x : y == -1 ? 0 : x % y)

/* NaN wins a maximum or minimum, and -0 is below 0. Conversions to integers saturate, and take NaN for 0. */
#define SATURATED(R, least, most) (x != x ? 0 : x <= (f64)least ? least : x >= (f64)most ? most : (R)x)
#define OF_FLOATS(one, two, T, f)                                                                   \
    OF_NUMBERS(one, two, T) two(divide_##T, T, T, x / y)                                            \
    two(maximum_##T, T, T, (x == 0) & (y == 0) ? x + y : (x != x) | (x > y) ? x : y)                \
    two(minimum_##T, T, T, (x == 0) & (y == 0) ? -(-x - y) : (x != x) | (x < y) ? x : y)            \
    one(abs_##T, T, T, fabs##f(x)) one(sqrt_##T, T, T, sqrt##f(x)) one(floor_##T, T, T, floor##f(x)) \
    one(ceil_##T, T, T, ceil##f(x)) one(round_nearest_even_##T, T, T, rint##f(x))                   \
    one(T##_to_s32, s32, T, SATURATED(s32, INT32_MIN, INT32_MAX))                                   \
    one(T##_to_s64, s64, T, SATURATED(s64, INT64_MIN, INT64_MAX))

#define ARITHMETIC(one, two)                                                                            \
    OF_UNSIGNED(one, two, u8, int8_t) OF_UNSIGNED(one, two, u32, s32) OF_UNSIGNED(one, two, u64, s64)   \
    OF_SIGNED(one, two, s32, u32) OF_SIGNED(one, two, s64, u64) OF_FLOATS(one, two, f32, f) OF_FLOATS(one, two, f64, )

MOVEMENT(u8) MOVEMENT(u16) MOVEMENT(u32) MOVEMENT(u64) ARITHMETIC(UNARY, BINARY)

#define ROW(name, ...) {#name, name},
#define MOVEMENT_ROWS(T) ROW(copy_##T, ) ROW(take_##T, ) ROW(put_##T, ) ROW(select_##T, )

static const struct {
    const char *name;
    kernel *run;
} kernels[] = {MOVEMENT_ROWS(u8) MOVEMENT_ROWS(u16) MOVEMENT_ROWS(u32) MOVEMENT_ROWS(u64) ARITHMETIC(ROW, ROW)};

int pyxla_find_kernel(const char *name) {
    for (size_t number = 0; number < sizeof kernels / sizeof *kernels; number++) {
        if (strcmp(kernels[number].name, name) == 0) return (int)number;
    }
    return -1;
}

enum { ARGUMENT, RESULT, CONSTANT, ARENA };

typedef struct {
    s64 extent, strides[MOST_ARRAYS];
} loop;

typedef struct {
    s64 kernel, depth; /* the last step has a depth of 0 */
    struct {
        s64 space, index, offset;
    } arrays[MOST_ARRAYS];
    loop loops[]; /* the outermost first; the kernel runs the last */
} step;

static void run_loops(kernel *run, const loop *outer, s64 depth, char *const *starts) {
    if (depth == 1) {
        run(outer->extent, starts, outer->strides);
        return;
    }
    for (s64 i = 0; i < outer->extent; i++) {
        char *row[MOST_ARRAYS];
        for (int k = 0; k < MOST_ARRAYS; k++) row[k] = starts[k] + i * outer->strides[k];
        run_loops(run, outer + 1, depth - 1, row);
    }
}

int pyxla_run_steps(const pyxla_frame *frame) {
    const void *const arena[] = {frame->arena};
    const void *const *spaces[] = {[ARGUMENT] = frame->arguments, [RESULT] = (const void *const *)frame->results,
                                   [CONSTANT] = frame->constants, [ARENA] = arena};
    for (const step *each = frame->constants[0]; each->depth != 0; each = (const step *)(each->loops + each->depth)) {
        char *starts[MOST_ARRAYS];
        for (int k = 0; k < MOST_ARRAYS; k++) {
            starts[k] = (char *)spaces[each->arrays[k].space][each->arrays[k].index] + each->arrays[k].offset;
        }
        run_loops(kernels[each->kernel].run, each->loops, each->depth, starts);
    }
    return 0;
}
