/* A C host of the runtime's executable.h and, with -DPROGRAM, the program that it loads. */
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "executable.h"
#include "prebuilt.h"

enum { CALLERS = 4, COUNT = 100 };

#ifdef PROGRAM
/* The sum of x times each constant, by way of the arena. It fails for a negative x. */
int scaled_sum(const pyxla_frame *frame) {
    int x = *(const int *)frame->arguments[0], *products = (int *)frame->arena, sum = 0;
    if (x < 0) return 1;
    for (int n = 0; n < COUNT; n++) products[n] = x * ((const int *)frame->constants[0])[n];
    for (int n = 0; n < COUNT; n++) sum += products[n];
    *(int *)frame->results[0] = sum;
    return 0;
}
#else
static void *call(void *executable) {
    for (int x = -1, sum; x < 500; x++) {
        int status = pyxla_execute(executable, (const void *[]){&x}, (void *[]){&sum});
        assert(x < 0 ? status == 1 && strcmp(pyxla_error(), "negative") == 0 : status == PYXLA_DONE && sum == x * 4950);
    }
    pyxla_release(executable);
    return NULL;
}

static void run_prebuilt_kernel(void) {
    /* result[2, 3] = argument[2, 3] + argument[0, :], in the words that prebuilt.py writes. */
    int64_t steps[] = {pyxla_find_kernel("add_f32"), 2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 2, 12, 12, 0, 12, 3, 4, 4, 4, 4, 0, 0};
    pyxla_executable *tiny = pyxla_load(&(pyxla_description){
        .constant_count = 1, .constants = (const void *[]){steps}, .constant_bytes = (size_t[]){sizeof steps}});
    float x[] = {1, 2, 3, 4, 5, 6}, y[6];
    assert(pyxla_execute(tiny, (const void *[]){x}, (void *[]){y}) == PYXLA_DONE);
    assert(memcmp(y, (float[]){2, 4, 6, 5, 7, 9}, sizeof y) == 0 && pyxla_find_kernel("add_f33") == -1);
    pyxla_release(tiny);
}

int main(int count, char **words) {
    int ramp[COUNT];
    for (int n = 0; n < COUNT; n++) ramp[n] = n;
    pyxla_description description = {
        .library = words[count - 1], .entry = "scaled_sum", .temp_bytes = sizeof ramp, .threads = 1,
        .constant_count = 1, .constants = (const void *[]){ramp}, .constant_bytes = (size_t[]){sizeof ramp},
        .failure_count = 1, .failures = (const char *[]){"negative"},
    };
    pyxla_executable *executable = pyxla_load(&description);
    memset(ramp, 0, sizeof ramp); /* the runtime has its own copy */
    pthread_t callers[CALLERS];
    for (int n = 0; n < CALLERS; n++) pyxla_retain(executable), pthread_create(&callers[n], NULL, call, executable);
    pyxla_release(executable);
    for (int n = 0; n < CALLERS; n++) pthread_join(callers[n], NULL);

    description.temp_bytes = SIZE_MAX / 4;
    executable = pyxla_load(&description);
    assert(pyxla_execute(executable, NULL, NULL) == PYXLA_NO_MEMORY);
    pyxla_release(executable);
    description.entry = "missing";
    assert(pyxla_load(&description) == NULL && strstr(pyxla_error(), "missing"));
    run_prebuilt_kernel();
    return 0;
}
#endif
