/* What the pool needs of the system, from Win32 or POSIX: threads, a lock with a condition variable, and a clock. */
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define THREAD_FUNCTION(name, argument) DWORD WINAPI name(void *argument)
#define MONITOR_INITIALIZER {SRWLOCK_INIT, CONDITION_VARIABLE_INIT}

typedef struct {
    SRWLOCK lock;
    CONDITION_VARIABLE condition;
} monitor;

static void lock(monitor *m) { AcquireSRWLockExclusive(&m->lock); }
static void unlock(monitor *m) { ReleaseSRWLockExclusive(&m->lock); }
static void wait_for_wake(monitor *m) { SleepConditionVariableSRW(&m->condition, &m->lock, INFINITE, 0); }
static void wake_all(monitor *m) { WakeAllConditionVariable(&m->condition); }
static void yield_core(void) { SwitchToThread(); }

static double monotonic_seconds(void) {
    LARGE_INTEGER now, frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    return (double)now.QuadPart / (double)frequency.QuadPart;
}

/* The thread never ends, so the DLL that holds its code must stay loaded. */
static int start_thread(LPTHREAD_START_ROUTINE function, void *argument) {
    static const char in_this_module;
    HMODULE module;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, &in_this_module, &module);
    HANDLE thread = CreateThread(NULL, 0, function, argument, 0, NULL);
    return thread != NULL && CloseHandle(thread);
}

#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#define THREAD_FUNCTION(name, argument) void *name(void *argument)
#define MONITOR_INITIALIZER {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t condition;
} monitor;

static void lock(monitor *m) { pthread_mutex_lock(&m->lock); }
static void unlock(monitor *m) { pthread_mutex_unlock(&m->lock); }
static void wait_for_wake(monitor *m) { pthread_cond_wait(&m->condition, &m->lock); }
static void wake_all(monitor *m) { pthread_cond_broadcast(&m->condition); }
static void yield_core(void) { sched_yield(); }

static double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The thread leaves signals to the program's own threads. */
static int start_thread(void *(*function)(void *), void *argument) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int is_started = pthread_create(&thread, NULL, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (is_started) pthread_detach(thread);
    return is_started;
}
#endif
