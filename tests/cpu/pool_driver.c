/* Has several callers share kernels among changing numbers of threads. Every step must run exactly once. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "pool.h"

enum { CALLERS = 3, ROUNDS = 300, MOST_THREADS = 5, MOST_STEPS = 97, FAILING_STEP = 90, FAILURE = 7 };

/* Nothing here is atomic, so a sanitizer sees two threads that share a step or a block of scratch. */
static int count(const pyxla_frame *frame, void *const *arrays, ptrdiff_t begin, ptrdiff_t end, char *scratch) {
    (void)frame;
    for (ptrdiff_t step = begin; step < end; step++) {
        for (volatile int delay = 0; delay < 200; delay++) scratch[0]++;
        ((int *)arrays[0])[step]++;
    }
    return begin <= FAILING_STEP && FAILING_STEP < end ? FAILURE : 0;
}

static void *call(void *number) {
    unsigned seed = (unsigned)(size_t)number;
    for (int round = 0; round < ROUNDS; round++) {
        int threads = 1 + rand_r(&seed) % MOST_THREADS, steps = 1 + rand_r(&seed) % MOST_STEPS;
        int *runs = calloc((size_t)steps, sizeof *runs);
        pyxla_frame frame = {.scratch = calloc((size_t)threads, 64), .scratch_bytes = 64, .threads = threads,
                             .teams = round % 4};
        int status = pyxla_parallel(&frame, count, (void *[]){runs}, steps, 1 + rand_r(&seed) % 4);
        for (int step = 0; step < steps; step++) {
            if (runs[step] != 1 || status != (steps > FAILING_STEP ? FAILURE : 0)) {
                fprintf(stderr, "step %d of %d ran %d times, with status %d\n", step, steps, runs[step], status);
                exit(1);
            }
        }
        free(frame.scratch);
        free(runs);
        if (round % 50 == 0) nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL); /* so the workers go to sleep */
    }
    return NULL;
}

int main(void) {
    pthread_t callers[CALLERS];
    for (size_t number = 0; number < CALLERS; number++) pthread_create(&callers[number], NULL, call, (void *)number);
    for (size_t number = 0; number < CALLERS; number++) pthread_join(callers[number], NULL);
    return 0;
}
