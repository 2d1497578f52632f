/* Sharing one task's work among the threads of the pool. No result may depend on how many there are. */

#include "call.h"

/* Handing work to another thread takes about as long as a few thousand instructions, and moves its data too. */
enum { WORTH_SHARING = 20000 };

/* `scratch` is the running thread's own, and has the bytes that the routine's `Job` asks for as `pack_bytes`. */
typedef struct {
    void (*body)(const void *state, idx step, void *scratch);
    const void *state;
} closure;

#ifdef IS_SMALL
INLINED void parallel_for(const pyxla_call *call, closure loop, idx steps, int64_t cost) {
    for (idx step = 0; step < steps; step++) loop.body(loop.state, step, call->scratch);
    (void)cost;
}
#else
/* For work of about so many vector instructions. */
INLINED idx threads_for(const pyxla_call *call, int64_t cost) {
    return call->frame && cost >= WORTH_SHARING ? call->frame->threads : 1;
}

HELPER int run_steps(const pyxla_frame *frame, void *const *arrays, idx begin, idx end, char *scratch) {
    const closure *const loop = arrays[0];
    for (idx step = begin; step < end; step++) loop->body(loop->state, step, scratch);
    return (void)frame, 0;
}

HELPER void parallel_for(const pyxla_call *call, closure loop, idx steps, int64_t cost) {
    void *const arrays[] = {&loop};
    if (threads_for(call, cost) > 1) call->frame->parallel(call->frame, run_steps, arrays, steps, 8);
    else run_steps(NULL, arrays, 0, steps, call->scratch);
}
#endif
