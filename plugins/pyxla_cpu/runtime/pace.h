/* Finds out whether a program that is called again and again is faster on half of its threads. Between cores that share
 * no cache, or that are busy, handing over a short kernel and its data can take longer than the kernel. Where a virtual
 * machine's cores lie changes from one second to the next, so the slower choice is tried again now and then.
 * The results are the same either way. */
#include <stdatomic.h>
#include <stdbool.h>

static const double EPOCH_SECONDS = 2e-3;       /* with one choice; long enough for sleeping workers to get going */
static const double LONG_KERNEL_SECONDS = 5e-4; /* such kernels repay any threads */
static const double PATIENCE = 20;              /* so that trials lose about a twentieth of the time, at most */

typedef struct {
    atomic_bool is_halved, is_busy;
    bool is_trial;
    double scores[2]; /* of each choice's last epoch; 0 if it has had none */
    double score, seconds, until_trial;
} pace;

/* A score is the least time for each shared kernel, since the steps of a loop may differ from call to call. */
static inline void end_epoch(pace *self, bool is_halved) {
    double own = self->scores[is_halved] = self->score, other = self->scores[!is_halved];
    bool changes;
    if (self->is_trial) {
        double loss = own > other ? 1 - other / own : 1 - own / other;
        self->until_trial = PATIENCE * (loss > 0.2 ? loss : 0.2) * self->seconds;
        changes = own > other, self->is_trial = false;
    } else {
        bool is_due = (self->until_trial -= self->seconds) < -2 * self->seconds || (other > 0 && own > other);
        changes = self->is_trial = is_due && (is_halved || own < LONG_KERNEL_SECONDS);
    }
    atomic_store(&self->is_halved, is_halved != changes);
    self->seconds = 0;
}

/* Takes note of a call, unless another thread is doing so. */
static inline void note_call(pace *self, bool was_halved, double seconds, long kernels) {
    if (kernels == 0 || atomic_exchange(&self->is_busy, true)) return;
    if (was_halved == atomic_load(&self->is_halved)) {
        double score = seconds / (double)kernels;
        if (self->seconds == 0 || score < self->score) self->score = score;
        if ((self->seconds += seconds) >= EPOCH_SECONDS) end_epoch(self, was_halved);
    }
    atomic_store(&self->is_busy, false);
}
