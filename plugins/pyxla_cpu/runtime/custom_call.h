/* What the C of a custom call can count on. pyxla.plugin.CFunction describes it. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const void *const *operands;
    void *const *results;
    const int64_t *sizes;
    int64_t task;
    void *scratch;
    void *context;
} pyxla_call;
