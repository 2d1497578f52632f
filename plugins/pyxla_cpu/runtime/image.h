/* Loads an image: a program that build/linker.py has linked. Its code needs no change, wherever it lands. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Offsets are from its start. */
typedef struct {
    char magic[8];
    uint64_t bytes, code, entry; /* the code starts at a page */
    uint64_t import_count;
    union {
        uint64_t name;
        void *address;
    } imports[];
} image;

static inline void unload_image(image *loaded) { munmap(loaded, (size_t)loaded->bytes); }

static inline void *c_function(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name); /* first, since the process may have replaced it */
    void *libm = found == NULL ? dlopen("libm.so.6", RTLD_NOW) : NULL;
    return libm != NULL ? dlsym(libm, name) : found;
}

/* Null if the file is no image. Null too if it cannot be loaded, and then `problem` is set. */
static inline image *load_image(const char *path, const char **problem) {
    image head;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return NULL;
    int is_image = read(file, &head, sizeof head) == sizeof head && memcmp(head.magic, "pyxlaimg", 8) == 0;
    void *block = is_image ? mmap(NULL, (size_t)head.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0) : MAP_FAILED;
    if (is_image && block == MAP_FAILED) *problem = strerror(errno);
    close(file);
    if (block == MAP_FAILED) return NULL;

    image *loaded = block;
    char *start = block;
    if (mprotect(start + head.code, (size_t)(head.bytes - head.code), PROT_READ | PROT_EXEC) != 0) *problem = strerror(errno);
    for (uint64_t n = 0; n < head.import_count && *problem == NULL; n++) {
        loaded->imports[n].address = c_function(start + loaded->imports[n].name);
        if (loaded->imports[n].address == NULL) *problem = "it calls a function that the C library lacks";
    }
    if (*problem == NULL) return loaded;
    unload_image(loaded);
    return NULL;
}
