/* The layout of the few structs of XLA's foreign function interface that handler.c reads, as far as it reads them.
 * XLA only ever appends to them. Declaring them here lets pyxla build without jaxlib. */
#include <stddef.h>
#include <stdint.h>

enum { XLA_METADATA_QUERY = 1, XLA_INSTANTIATE = 0 };
enum { XLA_NOT_FOUND = 5, XLA_RESOURCE_EXHAUSTED = 8, XLA_INTERNAL = 13 };

typedef struct { size_t bytes; void *extension; } xla_header;
typedef struct { xla_header header; int major, minor; } xla_version;
typedef struct { const char *start; size_t bytes; } xla_text;

typedef struct { size_t bytes; xla_version version; uint32_t traits; int64_t state_type_id; } xla_metadata;
typedef struct { size_t bytes; int type; void *next; xla_metadata *answer; } xla_query;
typedef struct { xla_header header; void (*free)(void *state); } xla_type_info;

typedef struct { xla_header header; const char *message; int code; } xla_error;
typedef struct { xla_header header; void *context; int stage; int64_t *type_id; void *value; } xla_state;

/* Each function gives an error, or null. */
typedef struct {
    xla_header header;
    xla_version version;
    const void *internal;
    void *(*create_error)(xla_error *error);
    void (*unused[6])(void);
    void *(*set_state)(xla_state *state);
    void *(*get_state)(xla_state *state);
} xla_api;

typedef struct { xla_header header; int dtype; void *data; } xla_buffer;
typedef struct { xla_header header; int64_t count; int *kinds; xla_buffer **buffers; } xla_buffers;
typedef struct { xla_header header; int64_t count; int *kinds; xla_text **names; void **values; } xla_attributes;

typedef struct {
    xla_header header;
    const xla_api *api;
    void *context;
    int stage;
    xla_buffers arguments, results;
    xla_attributes attributes;
} xla_call;
