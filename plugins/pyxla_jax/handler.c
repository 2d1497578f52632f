/* What a stub calls: a handler for XLA's foreign function interface, and a client of the runtime's executable.h.
 *
 * A stub names its program by a random key. XLA loads the stub, and from then on holds a reference to the binding of
 * that key, so the program is freed when XLA frees the stub. stub.py declares the public functions for cffi. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "executable.h"
#include "xla_ffi.h"

enum { KEY_BYTES = 32, ARRAYS_ON_STACK = 256 };

typedef struct binding {
    char key[KEY_BYTES];
    pyxla_executable *executable; /* null until the program is compiled, which happens while XLA compiles the stub */
    _Atomic(int64_t) *usage;      /* null, or the number of calls and then their nanoseconds */
    int references;
    struct binding *newer, *older;
} binding;

static binding *newest;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of the list, and of the references */

/* A new binding with one reference, or null. */
binding *pyxla_jax_bind(const char *key) {
    binding *self = calloc(1, sizeof *self);
    if (self == NULL) return NULL;
    memcpy(self->key, key, KEY_BYTES);
    self->references = 1;
    pthread_mutex_lock(&lock);
    if ((self->older = newest) != NULL) newest->newer = self;
    newest = self;
    pthread_mutex_unlock(&lock);
    return self;
}

void pyxla_jax_fill(binding *self, pyxla_executable *executable, _Atomic(int64_t) *usage) {
    pyxla_retain(executable);
    self->executable = executable, self->usage = usage;
}

void pyxla_jax_release(void *state) {
    binding *self = state;
    pthread_mutex_lock(&lock);
    int is_last = --self->references == 0;
    if (is_last) {
        *(self->newer != NULL ? &self->newer->older : &newest) = self->older;
        if (self->older != NULL) self->older->newer = self->newer;
    }
    pthread_mutex_unlock(&lock);
    if (!is_last) return;
    if (self->executable != NULL) pyxla_release(self->executable);
    free(self);
}

static binding *find(const xla_text *key) {
    pthread_mutex_lock(&lock);
    binding *found = key->bytes == KEY_BYTES ? newest : NULL;
    while (found != NULL && memcmp(found->key, key->start, KEY_BYTES) != 0) found = found->older;
    if (found != NULL) found->references++;
    pthread_mutex_unlock(&lock);
    return found;
}

/* XLA gives the binding's type its number when these two are registered. */
int64_t pyxla_jax_type_id;
xla_type_info pyxla_jax_type_info = {{sizeof(xla_type_info), NULL}, pyxla_jax_release};

static void *fail(const xla_call *call, int code, const char *message) {
    return call->api->create_error(&(xla_error){{sizeof(xla_error), NULL}, message, code});
}

/* XLA asks each handler about itself once, as it is registered. */
static int answer_query(const xla_call *call) {
    const xla_query *query = call->header.extension;
    if (query == NULL || query->type != XLA_METADATA_QUERY) return 0;
    *query->answer = (xla_metadata){query->answer->bytes, {{sizeof(xla_version), NULL}, 0, 1}, 0, pyxla_jax_type_id};
    return 1;
}

static xla_state state_of(const xla_call *call, binding *value) {
    return (xla_state){{sizeof(xla_state), NULL}, call->context, XLA_INSTANTIATE, &pyxla_jax_type_id, value};
}

void *pyxla_jax_instantiate(const xla_call *call) {
    if (answer_query(call)) return NULL;
    binding *found = call->attributes.count == 1 ? find(call->attributes.values[0]) : NULL;
    if (found == NULL) {
        return fail(call, XLA_NOT_FOUND, "pyxla compiled this program in another process, or has freed it; compile it again");
    }
    xla_state state = state_of(call, found);
    return call->api->set_state(&state);
}

static int64_t nanoseconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void *pyxla_jax_execute(const xla_call *call) {
    if (answer_query(call)) return NULL;
    xla_state state = state_of(call, NULL);
    void *error = call->api->get_state(&state);
    if (error != NULL) return error;
    const binding *self = state.value;

    size_t arguments = (size_t)call->arguments.count, results = (size_t)call->results.count;
    void *few[ARRAYS_ON_STACK];
    void **arrays = arguments + results <= ARRAYS_ON_STACK ? few : malloc((arguments + results) * sizeof *arrays);
    if (arrays == NULL) return fail(call, XLA_RESOURCE_EXHAUSTED, "there is no memory for the program's arguments");
    for (size_t n = 0; n < arguments; n++) arrays[n] = call->arguments.buffers[n]->data;
    for (size_t n = 0; n < results; n++) arrays[arguments + n] = call->results.buffers[n]->data;

    int64_t start = self->usage != NULL ? nanoseconds() : 0;
    int status = pyxla_execute(self->executable, (const void *const *)arrays, arrays + arguments);
    if (self->usage != NULL) {
        self->usage[0] += 1;
        self->usage[1] += nanoseconds() - start;
    }
    if (arrays != few) free(arrays);
    if (status == PYXLA_DONE) return NULL;
    return fail(call, status == PYXLA_NO_MEMORY ? XLA_RESOURCE_EXHAUSTED : XLA_INTERNAL, pyxla_error());
}
