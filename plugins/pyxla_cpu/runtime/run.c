/* What Python calls to run a compiled program. executable.py declares these functions for cffi. */
#include "pool.h"

/* A frame, and what its hooks need. */
typedef struct {
    pyxla_frame frame;
    pyxla_program *program;
    size_t argument_count;
    int (*host)(const pyxla_frame *frame, int number, void *const *arrays);
    pyxla_float_mode callers_mode;
} runner;

size_t pyxla_runner_bytes(void) { return sizeof(runner); }

static int call_host(const pyxla_frame *frame, int number, void *const *arrays) {
    const runner *self = (const runner *)frame;
    pyxla_float_mode own = pyxla_get_float_mode();
    pyxla_set_float_mode(self->callers_mode);
    int status = self->host(frame, number, arrays);
    pyxla_set_float_mode(own);
    return status;
}

/* `times` holds the time of the last mark, and then the seconds and the number of marks of each part. */
static void mark(const pyxla_frame *frame, int number) {
    double now = pyxla_seconds();
    frame->times[1 + 2 * number] += now - frame->times[0];
    frame->times[2 + 2 * number] += 1;
    frame->times[0] = now;
}

/* `arena` has `temp_bytes` for the arrays, and then the scratch. */
void pyxla_prepare(runner *self, pyxla_program *program, size_t argument_count, const void *const *constants,
                   char *arena, size_t temp_bytes, size_t scratch_bytes, int threads,
                   int (*host)(const pyxla_frame *, int, void *const *), void *context, double *times) {
    *self = (runner){.program = program, .argument_count = argument_count, .host = host};
    self->frame = (pyxla_frame){.arena = arena, .scratch = arena + temp_bytes, .scratch_bytes = scratch_bytes,
                                .constants = constants, .context = context, .parallel = pyxla_parallel,
                                .threads = threads, .host = call_host, .mark = mark, .times = times};
}

/* `arrays` has the arguments, and then the results. */
int pyxla_run(runner *self, void *const *arrays) {
    self->frame.arguments = (const void *const *)arrays;
    self->frame.results = arrays + self->argument_count;
    self->callers_mode = pyxla_get_float_mode();
    if (self->frame.times != NULL) self->frame.times[0] = pyxla_seconds();
    pyxla_set_float_mode(self->callers_mode | PYXLA_FLUSH_SUBNORMALS);
    int status = self->program(&self->frame);
    pyxla_set_float_mode(self->callers_mode);
    return status;
}
