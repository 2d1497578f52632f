/* How a program meets what runs it. */
typedef struct pyxla_frame pyxla_frame;

/* Runs the steps begin <= step < end of a kernel. `scratch` is the calling thread's own. Returns 0 on success. */
typedef int pyxla_kernel(const pyxla_frame *frame, void *const *arrays, ptrdiff_t begin, ptrdiff_t end, char *scratch);

/* Returns 0, or one more than the number of the call that failed; or -1, if it declines to start. */
typedef int pyxla_program(const pyxla_frame *frame);

struct pyxla_frame {
    char *arena;
    char *scratch; /* `scratch_bytes` for each thread */
    size_t scratch_bytes;
    const void *const *arguments;
    void *const *results;
    const void *const *constants;
    void *context; /* passed on to custom calls */

    /* Shares a kernel's steps among `threads` threads, in up to `chunks` runs each. Unused by single-threaded code. */
    int (*parallel)(const pyxla_frame *frame, pyxla_kernel *kernel, void *const *arrays, ptrdiff_t steps, int chunks);
    int threads;
    int teams; /* how many callers at once may each have that many threads; 0 is as 1 */

    /* Runs the host call with that number on its operands and then its results. If null, such a call fails. */
    int (*host)(const pyxla_frame *frame, int number, void *const *arrays);

    /* Charges the time since the last mark to the part with that number. Used only by code built to be profiled. */
    void (*mark)(const pyxla_frame *frame, int number);
    double *times;
};
