#include <string.h>

#include "pyxla.h"

size_t pyxla_type_size(pyxla_type type) {
    enum { PRED = 1, S8, S16, S32, S64, U8, U16, U32, U64, F16, F32, F64, C64 = 15, BF16, C128 = 18 };
    enum { FIRST_SMALL = 19, BUFFER = 34, LAST_SMALL = 36 }; /* The types of 8 bits and fewer take one byte. */
    switch (type) {
    case PRED: case S8: case U8: return 1;
    case S16: case U16: case F16: case BF16: return 2;
    case S32: case U32: case F32: return 4;
    case S64: case U64: case F64: case C64: return 8;
    case C128: return 16;
    default: return type >= FIRST_SMALL && type <= LAST_SMALL && type != BUFFER ? 1 : 0;
    }
}

static pyxla_status locate(const pyxla_array *array, pyxla_type type, int64_t index, char **element) {
    size_t size = pyxla_type_size(type);
    if (size == 0 || type != array->type) return PYXLA_BAD_TYPE;
    if (index < 0 || (uint64_t)index >= array->count) return PYXLA_OUT_OF_BOUNDS;
    *element = (char *)array->data + (size_t)index * size;
    return PYXLA_OK;
}

pyxla_status pyxla_array_get(const pyxla_array *array, pyxla_type type, int64_t index, void *value) {
    char *element;
    pyxla_status status = locate(array, type, index, &element);
    if (status == PYXLA_OK) memcpy(value, element, pyxla_type_size(type));
    return status;
}

pyxla_status pyxla_array_set(const pyxla_array *array, pyxla_type type, int64_t index, const void *value) {
    char *element;
    pyxla_status status = locate(array, type, index, &element);
    if (status == PYXLA_OK) memcpy(element, value, pyxla_type_size(type));
    return status;
}

pyxla_status pyxla_flat_index(size_t rank, const int64_t *dimensions, const int64_t *index, int64_t *flat) {
    int64_t position = 0;
    for (size_t d = 0; d < rank; d++) {
        if (index[d] < 0 || index[d] >= dimensions[d]) return PYXLA_OUT_OF_BOUNDS;
        if (position > (INT64_MAX - index[d]) / dimensions[d]) return PYXLA_OVERFLOW;
        position = position * dimensions[d] + index[d];
    }
    *flat = position;
    return PYXLA_OK;
}
