#include "pool.h"

/* The number of the prebuilt kernel with this name, such as "add_f32"; or -1. */
int pyxla_find_kernel(const char *name);

/* A `pyxla_program` that runs the steps in its first constant. */
int pyxla_run_steps(const pyxla_frame *frame);
