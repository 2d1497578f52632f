/* The thread pool: one for the process, shared by all programs. A caller takes a team of workers for one kernel, and
 * works alone if it finds none. There is one team, but for a program whose callers split the cores between them.
 *
 * A kernel's steps are partitioned into equal shares, so that a thread meets the same data, still in its cache, from one
 * kernel to the next. Whoever finishes early takes chunks from the far end of the others' shares. The caller thus
 * never waits for a worker to wake, only for chunks that are under way. */
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif
#include "pool.h"

#include <stdatomic.h>

#include "system.h"

#ifndef PYXLA_MOST_TEAMS
#define PYXLA_MOST_TEAMS 1
#endif

enum { MOST_THREADS = 255, SPINS_BETWEEN_LOOKS = 128 };

/* Long enough to bridge serial kernels, and Python between two calls; too short to count as busy when idle. */
static const double SPIN_SECONDS = 300e-6;

/* The chunks front <= chunk < back are left. A byte each holds front, back, and how many threads may take part. */
typedef struct {
    _Alignas(128) atomic_uint left;
} share;

enum { ONE_FRONT = 1, ONE_BACK = 1 << 8, ONE_THREAD = 1 << 16 };

static int front(unsigned left) { return (int)(left / ONE_FRONT % 256); }
static int back(unsigned left) { return (int)(left / ONE_BACK % 256); }
static int taking_part(unsigned left) { return (int)(left / ONE_THREAD); }

typedef struct {
    /* The job. It is read only by a thread that holds one of its chunks, and so cannot change meanwhile. */
    _Alignas(128) const pyxla_frame *frame;
    pyxla_kernel *kernel;
    void *const *arrays;
    ptrdiff_t steps;
    int threads, chunks;
    pyxla_float_mode float_mode;

    _Alignas(128) atomic_int unfinished;
    atomic_int status;

    _Alignas(128) atomic_bool taken;
    atomic_int sleepers;
    int workers;
    share shares[MOST_THREADS];
} worker_team;

static worker_team teams[PYXLA_MOST_TEAMS];
static monitor idle = MONITOR_INITIALIZER;

double pyxla_seconds(void) { return monotonic_seconds(); }

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static int is_empty(unsigned left) { return front(left) == back(left); }

/* A chunk of `owner`'s share for the thread `self`, or -1. */
static int take(worker_team *team, int self, int owner) {
    atomic_uint *slot = &team->shares[owner].left;
    unsigned left = atomic_load_explicit(slot, memory_order_relaxed);
    while (!is_empty(left) && self < taking_part(left)) {
        if (atomic_compare_exchange_weak(slot, &left, self == owner ? left + ONE_FRONT : left - ONE_BACK)) {
            return self == owner ? front(left) : back(left) - 1;
        }
    }
    return -1;
}

static void work(worker_team *team, int self, int threads) {
    for (int distance = 0; distance < threads; distance++) {
        int owner = (self + distance) % threads, done = 0;
        for (int chunk; (chunk = take(team, self, owner)) >= 0; done++) {
            if (self != 0 && done == 0) pyxla_set_float_mode(team->float_mode);
            long long number = owner * team->chunks + chunk, count = team->threads * team->chunks;
            ptrdiff_t begin = (ptrdiff_t)(team->steps * number / count);
            ptrdiff_t end = (ptrdiff_t)(team->steps * (number + 1) / count);
            char *scratch = team->frame->scratch + (size_t)self * team->frame->scratch_bytes;
            int status = team->kernel(team->frame, team->arrays, begin, end, scratch);
            if (status != 0) atomic_store(&team->status, status);
        }
        /* Before the look at another's share, which would keep the caller waiting for one more cache line. */
        if (done != 0) atomic_fetch_sub(&team->unfinished, done);
    }
}

/* Gives the share once it has work, or 0 if none came soon. */
static unsigned spin(atomic_uint *slot) {
    double deadline = 0;
    for (int spins = 1;; spins++) {
        unsigned left = atomic_load_explicit(slot, memory_order_relaxed);
        if (!is_empty(left)) return left;
        relax();
        if (spins % SPINS_BETWEEN_LOOKS == 0) {
            double now = pyxla_seconds();
            if (deadline == 0) deadline = now + SPIN_SECONDS;
            if (now > deadline) return 0;
        }
    }
}

static THREAD_FUNCTION(worker, own) {
    worker_team *team = teams + (size_t)((char *)own - (char *)teams) / sizeof *teams;
    int self = (int)((share *)own - team->shares);
    atomic_uint *slot = &team->shares[self].left;
    for (;;) {
        unsigned left = spin(slot);
        if (left != 0) {
            __builtin_prefetch(&team->frame); /* the job arrives while a chunk is taken */
            work(team, self, taking_part(left));
            continue;
        }
        lock(&idle);
        atomic_fetch_add(&team->sleepers, 1);
        if (is_empty(atomic_load(slot))) wait_for_wake(&idle);
        unlock(&idle);
    }
    return 0;
}

#ifdef _WIN32
static void watch_forks(void) {}
#else
/* Only the thread that forked goes on in the child. */
static void forget_workers(void) {
    for (worker_team *team = teams; team < teams + PYXLA_MOST_TEAMS; team++) {
        if (team->workers == 0 && !atomic_load(&team->taken)) continue; /* its pages have never been touched */
        team->workers = 0;
        atomic_store(&team->sleepers, 0);
        atomic_store(&team->taken, 0);
        for (int thread = 0; thread < MOST_THREADS; thread++) atomic_store(&team->shares[thread].left, 0);
    }
    pthread_mutex_init(&idle.lock, NULL);
    pthread_cond_init(&idle.condition, NULL);
}

static void register_fork_handler(void) { pthread_atfork(NULL, NULL, forget_workers); }

static void watch_forks(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
}
#endif

/* If a thread cannot be had, the others do its share. */
static void spawn_workers(worker_team *team, int workers) {
    while (team->workers < workers && start_thread(worker, &team->shares[team->workers + 1])) team->workers++;
}

static worker_team *take_team(int allowed) {
    for (int number = 0; number == 0 || (number < allowed && number < PYXLA_MOST_TEAMS); number++) {
        if (!atomic_exchange(&teams[number].taken, 1)) return teams + number;
    }
    return NULL;
}

int pyxla_parallel(const pyxla_frame *frame, pyxla_kernel *kernel, void *const *arrays, ptrdiff_t steps, int chunks) {
    watch_forks();
    int threads = frame->threads < MOST_THREADS ? frame->threads : MOST_THREADS;
    if (steps < threads) threads = (int)steps;
    worker_team *team = threads > 1 ? take_team(frame->teams) : NULL;
    if (team == NULL) return kernel(frame, arrays, 0, steps, frame->scratch);
    if (team->workers < threads - 1) spawn_workers(team, threads - 1);
    if (steps / threads < chunks) chunks = (int)(steps / threads);

    team->frame = frame, team->kernel = kernel, team->arrays = arrays;
    team->steps = steps, team->threads = threads, team->chunks = chunks;
    team->float_mode = pyxla_get_float_mode();
    atomic_store_explicit(&team->status, 0, memory_order_relaxed);
    atomic_store_explicit(&team->unfinished, threads * chunks, memory_order_relaxed);
    unsigned whole = (unsigned)(threads * ONE_THREAD + chunks * ONE_BACK);
    for (int thread = 0; thread < threads; thread++) {
        atomic_store_explicit(&team->shares[thread].left, whole, memory_order_release);
    }
    /* A wake-up that is missed here costs this one kernel its help, and no more. */
    if (atomic_load(&team->sleepers) != 0) {
        lock(&idle);
        atomic_store(&team->sleepers, 0);
        unlock(&idle);
        wake_all(&idle);
    }

    work(team, 0, threads);
    for (long spins = 1; atomic_load(&team->unfinished) != 0; spins++) {
        relax();
        if (spins % (64 * SPINS_BETWEEN_LOOKS) == 0) yield_core(); /* the worker may be waiting for this core */
    }
    int status = atomic_load_explicit(&team->status, memory_order_relaxed);
    atomic_store_explicit(&team->taken, 0, memory_order_release);
    return status;
}
