/* The runtime behind executable.h. */
#define _GNU_SOURCE /* for RTLD_DEFAULT */
#include "executable.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "prebuilt.h"
#include "enter.h"
#include "image.h"
#include "pace.h"
#include "pyxla.h"

enum { ALIGNMENT = 128 }; /* two cache lines, which processors fetch as a pair */
enum { MOST_IDLE_ARENAS = 64, BYTES_ON_STACK = 256 };

struct pyxla_executable {
    atomic_long references;
    image *image; /* or else */
    void *library;
    pyxla_program *program;
    pyxla_description description; /* with `constants` and `failures` in `block` */
    void *block;
    pace pace;
};

static size_t aligned(size_t bytes) { return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

/* Errors */

static pthread_key_t error_key;

__attribute__((constructor)) static void make_error_key(void) { pthread_key_create(&error_key, free); }

void pyxla_set_error(const char *text) {
    void *old = pthread_getspecific(error_key);
    pthread_setspecific(error_key, strdup(text));
    free(old);
}

const char *pyxla_error(void) {
    const char *text = pthread_getspecific(error_key);
    return text != NULL ? text : "";
}

/* Arenas. All programs share the idle ones, so that a script with hundreds of programs keeps about one a thread.
 * They are swapped in and out of their slots, since a lock could be held by a thread that a fork leaves behind. */

typedef struct {
    size_t bytes;
    const pyxla_executable *maker;
    _Alignas(ALIGNMENT) char start[];
} arena;

static _Atomic(arena *) idle[MOST_IDLE_ARENAS];

static arena *take_idle(int slot) {
    return atomic_load_explicit(&idle[slot], memory_order_relaxed) ? atomic_exchange(&idle[slot], NULL) : NULL;
}

static arena *take_arena(const pyxla_executable *maker, size_t bytes) {
    arena *found = NULL;
    for (int slot = 0; slot < MOST_IDLE_ARENAS && found == NULL; slot++) found = take_idle(slot);
    if (found != NULL && found->bytes >= bytes) return found;
    pyxla_free(found);
    void *block;
    if (pyxla_allocate(sizeof(arena) + bytes, ALIGNMENT, &block) != PYXLA_OK) return NULL;
    found = block;
    found->bytes = bytes, found->maker = maker;
    return found;
}

static void return_arena(arena *used) {
    for (int slot = 0; slot < MOST_IDLE_ARENAS; slot++) {
        arena *none = NULL;
        if (atomic_compare_exchange_strong(&idle[slot], &none, used)) return;
    }
    pyxla_free(used);
}

static void free_arenas(const pyxla_executable *maker) {
    for (int slot = 0; slot < MOST_IDLE_ARENAS; slot++) {
        arena *found = take_idle(slot);
        if (found == NULL || found->maker == maker) pyxla_free(found);
        else return_arena(found);
    }
}

/* Loading */

/* Copies the constants and the texts into one block, behind a table of their addresses. */
static int copy_data(pyxla_executable *self) {
    pyxla_description *own = &self->description;
    size_t table_bytes = aligned((own->constant_count + own->failure_count) * sizeof(void *)), bytes = table_bytes;
    for (size_t n = 0; n < own->constant_count; n++) bytes += aligned(own->constant_bytes[n]);
    for (size_t n = 0; n < own->failure_count; n++) bytes += strlen(own->failures[n]) + 1;
    if (pyxla_allocate(bytes, ALIGNMENT, &self->block) != PYXLA_OK) return 0;

    const void **constants = self->block;
    const char **failures = (const char **)(constants + own->constant_count);
    char *next = (char *)self->block + table_bytes;
    for (size_t n = 0; n < own->constant_count; next += aligned(own->constant_bytes[n++])) {
        constants[n] = own->constant_bytes[n] ? memcpy(next, own->constants[n], own->constant_bytes[n]) : next;
    }
    for (size_t n = 0; n < own->failure_count; next += strlen(failures[n++]) + 1) {
        failures[n] = strcpy(next, own->failures[n]);
    }
    own->constants = constants, own->failures = failures;
    return 1;
}

static pyxla_executable *give_up(pyxla_executable *self, const char *why) {
    pyxla_set_error(why != NULL ? why : "the library has no such entry");
    if (self != NULL) pyxla_release(self);
    return NULL;
}

pyxla_executable *pyxla_load(const pyxla_description *description) {
    pyxla_executable *self = calloc(1, sizeof *self);
    if (self == NULL) return give_up(self, "there is no memory for the program");
    atomic_init(&self->references, 1);
    self->description = *description;
    if (!copy_data(self)) return give_up(self, "there is no memory for the program's constants");
    if (description->library == NULL) {
        self->program = pyxla_run_steps;
        return self;
    }
    const char *problem = NULL;
    self->image = load_image(description->library, &problem);
    if (problem != NULL) return give_up(self, problem);
    if (self->image == NULL) self->library = dlopen(description->library, RTLD_NOW | RTLD_LOCAL);
    void *entry = self->library != NULL ? dlsym(self->library, description->entry) : NULL;
    if (self->image != NULL) entry = (char *)self->image + self->image->entry;
    if (entry == NULL) return give_up(self, dlerror());
    memcpy(&self->program, &entry, sizeof entry); /* ISO C has no cast from data to code */
    return self;
}

void pyxla_retain(pyxla_executable *self) { atomic_fetch_add(&self->references, 1); }

void pyxla_release(pyxla_executable *self) {
    if (atomic_fetch_sub(&self->references, 1) != 1) return;
    free_arenas(self);
    if (self->image != NULL) unload_image(self->image);
    if (self->library != NULL) dlclose(self->library);
    pyxla_free(self->block);
    free(self);
}

/* Calling */

typedef struct {
    pyxla_frame frame; /* first, so that the frame's hooks can find the rest */
    pyxla_host *host;
    pyxla_float_mode callers_mode;
    int host_failed;
    bool is_halved;
    long shared_kernels;
} call;

static int share_kernel(const pyxla_frame *frame, pyxla_kernel *kernel, void *const *arrays, ptrdiff_t steps, int chunks) {
    call *self = (call *)frame;
    self->shared_kernels++;
    if (!self->is_halved) return pyxla_parallel(frame, kernel, arrays, steps, chunks);
    pyxla_frame halved = *frame;
    halved.threads /= 2, halved.parallel = pyxla_parallel;
    return pyxla_parallel(&halved, kernel, arrays, steps, chunks);
}

static int call_host(const pyxla_frame *frame, int number, void *const *arrays) {
    call *self = (call *)frame;
    pyxla_float_mode own = pyxla_get_float_mode();
    pyxla_set_float_mode(self->callers_mode);
    self->host_failed = self->host(number, arrays);
    pyxla_set_float_mode(own);
    return self->host_failed;
}

static void mark(const pyxla_frame *frame, int number) {
    double now = pyxla_seconds();
    frame->times[1 + 2 * number] += now - frame->times[0];
    frame->times[2 + 2 * number] += 1;
    frame->times[0] = now;
}

int pyxla_execute(pyxla_executable *self, const void *const *arguments, void *const *results) {
    const pyxla_description *own = &self->description;
    size_t temp_bytes = aligned(own->temp_bytes), bytes = temp_bytes + own->scratch_bytes * (size_t)own->threads;
    _Alignas(ALIGNMENT) char few[BYTES_ON_STACK];
    arena *memory = bytes > sizeof few ? take_arena(self, bytes) : NULL;
    if (memory == NULL && bytes > sizeof few) {
        pyxla_set_error("there is no memory for the program's temporary arrays");
        return PYXLA_NO_MEMORY;
    }
    char *start = memory != NULL ? memory->start : few;
    call this = {
        .frame = {.arena = start, .scratch = start + temp_bytes, .scratch_bytes = own->scratch_bytes,
                  .arguments = arguments, .results = results, .constants = own->constants, .context = own->context,
                  .parallel = share_kernel, .threads = own->threads, .teams = own->teams,
                  .host = own->host != NULL ? call_host : NULL, .mark = mark, .times = own->times},
        .host = own->host,
        .callers_mode = pyxla_get_float_mode(),
        .is_halved = atomic_load(&self->pace.is_halved),
    };
    bool is_paced = own->threads > 1 && own->teams <= 1 && own->times == NULL;
    double started = is_paced ? pyxla_seconds() : 0;
    if (own->times != NULL) own->times[0] = pyxla_seconds();
    int status = pyxla_run_program(self->program, &this.frame, own->flush_subnormals);
    if (is_paced) note_call(&self->pace, this.is_halved, pyxla_seconds() - started, this.shared_kernels);
    if (memory != NULL) return_arena(memory);
    if (status != PYXLA_DONE && !this.host_failed) {
        pyxla_set_error(status > 0 ? own->failures[status - 1] : "the program declined to start");
    }
    return status;
}
