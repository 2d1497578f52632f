/* Calls an executable on tuples of NumPy arrays. numpy_call.py declares these functions for cffi. */
#include <stdint.h>
#include <stdlib.h>

#include "executable.h"

/* Beside the statuses of `pyxla_execute`. */
enum { WRONG_ARGUMENT = -3, WRONG_RESULT = -4 };

/* The fields that follow an object's header, as far as NumPy promises never to move them. Reading them here takes
 * nanoseconds, where Python takes a microsecond an array; and it needs no header of either to build. */
typedef struct {
    char *data;
    int rank;
    const intptr_t *dimensions, *strides;
    const void *base;
    const char *dtype;
    int flags;
} numpy_array;

typedef struct {
    const void *scalar_type;
    char kind, code, byte_order;
} numpy_dtype;

enum { NUMPY_ROW_MAJOR = 0x1, NUMPY_ALIGNED = 0x100, NUMPY_WRITEABLE = 0x400 };

/* What one argument or result must be. A donated result has the number of its argument in `same_as`; others, -1. */
typedef struct {
    intptr_t scalar_type, bytes, is_written, same_as, rank, dimensions[];
} expectation;

/* Where an argument lies. */
typedef struct {
    uintptr_t begin, end;
    intptr_t is_written;
} span;

/* What one call at a time needs. `arrays` has room for the arguments and then the results; `spans` follow it. */
typedef struct {
    pyxla_executable *executable;
    uintptr_t ndarray_type;
    size_t header_bytes, tuple_header_bytes, argument_count, result_count;
    const intptr_t *expectations;
    span *spans;
    void *arrays[];
} runner;

size_t pyxla_runner_bytes(size_t arrays) { return sizeof(runner) + arrays * (sizeof(void *) + sizeof(span)); }

/* `expectations` has one for each array, end to end. */
void pyxla_expect(runner *self, pyxla_executable *executable, uintptr_t ndarray_type, size_t header_bytes,
                  size_t tuple_header_bytes, size_t argument_count, size_t result_count, const intptr_t *expectations) {
    self->executable = executable, self->ndarray_type = ndarray_type, self->expectations = expectations;
    self->header_bytes = header_bytes, self->tuple_header_bytes = tuple_header_bytes;
    self->argument_count = argument_count, self->result_count = result_count;
    self->spans = (span *)(self->arrays + argument_count + result_count);
}

/* The object's data if it is the array that is expected, or else null. An object's header ends in its type. */
static char *data_of(const runner *self, const char *object, const expectation *expected) {
    if (((const uintptr_t *)(object + self->header_bytes))[-1] != self->ndarray_type) return NULL;
    const numpy_array *array = (const numpy_array *)(object + self->header_bytes);
    const numpy_dtype *dtype = (const numpy_dtype *)(array->dtype + self->header_bytes);
    if ((intptr_t)dtype->scalar_type != expected->scalar_type || dtype->byte_order == '>') return NULL;
    int flags = NUMPY_ROW_MAJOR | (expected->is_written ? NUMPY_ALIGNED | NUMPY_WRITEABLE : 0);
    if (array->rank != expected->rank || (array->flags & flags) != flags) return NULL;
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->dimensions[axis] != expected->dimensions[axis]) return NULL;
    }
    return array->data;
}

static const char *item(const runner *self, uintptr_t tuple, size_t number) {
    return ((const char *const *)(tuple + self->tuple_header_bytes))[number];
}

static const expectation *next(const expectation *expected) {
    return (const expectation *)(expected->dimensions + expected->rank);
}

static int by_address(const void *left, const void *right) {
    uintptr_t a = ((const span *)left)->begin, b = ((const span *)right)->begin;
    return (a > b) - (a < b);
}

/* Whether a span that is written shares a byte with another. */
static int collide(span *spans, size_t count) {
    qsort(spans, count, sizeof(span), by_address);
    uintptr_t reach = 0, written_reach = 0;
    for (const span *each = spans; each < spans + count; each++) {
        if (each->begin == each->end) continue;
        if (each->begin < (each->is_written ? reach : written_reach)) return 1;
        if (each->end > reach) reach = each->end;
        if (each->is_written) written_reach = each->end;
    }
    return 0;
}

/* Finds the data of each array. Returns 0, or else which kind is not as expected. */
static int bind(runner *self, uintptr_t arguments, uintptr_t results) {
    const expectation *expected = (const expectation *)self->expectations;
    intptr_t donations = 0;
    for (size_t n = 0; n < self->argument_count; n++, expected = next(expected)) {
        if ((self->arrays[n] = data_of(self, item(self, arguments, n), expected)) == NULL) return WRONG_ARGUMENT;
        uintptr_t begin = (uintptr_t)self->arrays[n];
        self->spans[n] = (span){begin, begin + (uintptr_t)expected->bytes, expected->is_written};
        donations += expected->is_written;
    }
    if (donations > 0 && collide(self->spans, self->argument_count)) return WRONG_ARGUMENT;
    for (size_t n = 0; n < self->result_count; n++, expected = next(expected)) {
        void *data = expected->same_as >= 0 ? self->arrays[expected->same_as]
                                            : data_of(self, item(self, results, n), expected);
        if ((self->arrays[self->argument_count + n] = data) == NULL) return WRONG_RESULT;
    }
    return 0;
}

/* Takes the addresses of two tuples of arrays, which the caller keeps alive. */
int pyxla_run(runner *self, uintptr_t arguments, uintptr_t results) {
    int status = bind(self, arguments, results);
    if (status != 0) return status;
    return pyxla_execute(self->executable, (const void *const *)self->arrays, self->arrays + self->argument_count);
}
