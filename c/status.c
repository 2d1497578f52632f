#include "pyxla.h"

const char *pyxla_status_message(pyxla_status status) {
    switch (status) {
    case PYXLA_OK: return "no error";
    case PYXLA_OUT_OF_MEMORY: return "out of memory";
    case PYXLA_BAD_ALIGNMENT: return "the alignment is not a power of two";
    case PYXLA_BAD_TYPE: return "the element type is not the array's";
    case PYXLA_OUT_OF_BOUNDS: return "out of bounds";
    case PYXLA_BAD_LAYOUT: return "the layout does not fit the array";
    case PYXLA_OVERFLOW: return "the size does not fit in 64 bits";
    }
    return "unknown status";
}
