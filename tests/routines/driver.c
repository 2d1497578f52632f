/* Runs one custom call, whose function is ROUTINE and whose sources are in routine.h, from standard input to standard
 * output. Every array has a block of its own, of exactly its size, so that the sanitizers see any stray access. */
#include "custom_call.h"
#include "frame.h"
#include "routine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *block(int64_t bytes, int is_read) {
    void *data;
    if (posix_memalign(&data, 64, (size_t)bytes)) exit(2);
    memset(data, 0xff, (size_t)bytes); /* NaN, so that it shows if it is used */
    if (is_read && fread(data, 1, (size_t)bytes, stdin) != (size_t)bytes) exit(2);
    return data;
}

/* Stands for a pool of three threads, and takes the steps backwards. Only the first has the caller's scratch. */
static int parallel(const pyxla_frame *frame, pyxla_kernel *kernel, void *const *arrays, ptrdiff_t steps, int chunks) {
    char *const other = block((int64_t)frame->scratch_bytes, 0);
    while (steps-- > 0) kernel(frame, arrays, steps, steps + 1, steps ? other : frame->scratch);
    free(other);
    return (void)chunks, 0;
}

int main(void) {
    const int64_t *const header = block(5 * 8, 1);
    const int64_t tasks = header[0], scratch_bytes = header[1], operands = header[3], arrays = operands + header[4];
    const int64_t *const sizes = block(header[2] * 8, 1), *const bytes = block(arrays * 8, 1);
    void **const data = block(arrays * 8, 0);
    for (int64_t i = 0; i < arrays; i++) data[i] = block(bytes[i], i < operands);
    for (int64_t task = tasks; task-- > 0;) { /* backwards, since no task may count on another */
        void *const scratch = block(scratch_bytes, 0);
        const pyxla_frame frame = {.scratch = scratch, .scratch_bytes = (size_t)scratch_bytes, .parallel = parallel, .threads = 3};
        const pyxla_call call = {(const void *const *)data, data + operands, sizes, task, scratch, NULL, task % 2 ? NULL : &frame};
        if (ROUTINE(&call)) return 1;
        free(scratch);
    }
    for (int64_t i = operands; i < arrays; i++) fwrite(data[i], 1, (size_t)bytes[i], stdout);
    return 0;
}
