/* The runtime's interface to a host: load a compiled program, call it with pointers, and get a status back.
 *
 * The runtime owns the program's code, a copy of its constants, the arenas and the threads. Any number of threads may
 * call one executable at once. The calls from NumPy and from JAX are both clients of this header. */
#include <stddef.h>

typedef struct pyxla_executable pyxla_executable;

/* A status above zero is one more than the number of the custom call that failed. */
enum { PYXLA_DONE = 0, PYXLA_DECLINED = -1, PYXLA_NO_MEMORY = -2 };

/* Runs the host call with that number on its operands and then its results. Returns 0 on success. */
typedef int pyxla_host(int number, void *const *arrays);

typedef struct {
    const char *library; /* the path of a shared library or an image (image.h), which may be deleted once it is loaded;
                            or null, for prebuilt.h */
    const char *entry;   /* the name of its `pyxla_program` */
    size_t temp_bytes;
    size_t scratch_bytes; /* for each thread */
    int threads; /* for one call */
    int teams;   /* how many calls at once may each have that many */
    int flush_subnormals;

    size_t constant_count;
    const void *const *constants;
    const size_t *constant_bytes;

    size_t failure_count;
    const char *const *failures; /* what each status above zero means */

    /* The three below may be null. They are not copied, and must outlive the calls. */
    pyxla_host *host;
    void *context; /* passed on to custom calls */
    double *times; /* for code built to be profiled: the last mark, then the seconds and the marks of each part */
} pyxla_description;

/* An executable with one reference; or null, and then `pyxla_error` says why. */
pyxla_executable *pyxla_load(const pyxla_description *description);

void pyxla_retain(pyxla_executable *executable);

/* The last release frees the code, the constants and the arenas that were made for it. */
void pyxla_release(pyxla_executable *executable);

/* Arrays are dense and row-major. A donated argument is passed again as its result; nothing else may overlap a result.
 * Returns a status. If that is not PYXLA_DONE, `pyxla_error` says why. */
int pyxla_execute(pyxla_executable *executable, const void *const *arguments, void *const *results);

/* The calling thread's latest failure. The text lasts until its next one. */
const char *pyxla_error(void);

/* A `pyxla_host` that is about to fail says why with this. */
void pyxla_set_error(const char *text);
