#include <stddef.h>

#include "float_mode.h"
#include "frame.h"

/* A value for `pyxla_frame.parallel`. `chunks` is at most 255. */
int pyxla_parallel(const pyxla_frame *frame, pyxla_kernel *kernel, void *const *arrays, ptrdiff_t steps, int chunks);

/* A clock that never goes back. */
double pyxla_seconds(void);
