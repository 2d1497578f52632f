/* gpt2 WEIGHTS COUNT ID ... prints the COUNT token ids that follow the given ones. to_c.py defines VOCABULARY. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "gpt2.h"

/* Both entry points take the cache's arrays, then the tokens, their position and their count. They give the cache's
 * arrays and the next token. */
enum { CACHES = GPT2_DECODE_RESULT_COUNT - 1, LONGEST = GPT2_DECODE_CACHE_0_0_DIM1, CHUNK = GPT2_PREFILL_TOKENS_SIZE };

static _Alignas(GPT2_ARENA_ALIGNMENT) unsigned char arena[GPT2_ARENA_BYTES];
static _Alignas(64) float cache[CACHES][GPT2_DECODE_CACHE_0_0_SIZE];

static void require(int holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "gpt2: %s\n", complaint);
    exit(1);
}

static int32_t number_below(long limit, const char *text, const char *complaint) {
    char *end;
    const long number = strtol(text, &end, 10);
    require(end != text && *end == '\0' && 0 <= number && number < limit, complaint);
    return (int32_t)number;
}

static void map_weights(const char *path) {
    struct stat about;
    const int file = open(path, O_RDONLY);
    require(file >= 0 && fstat(file, &about) == 0, "cannot open the weights");
    const void *weights = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    require(weights != MAP_FAILED, "cannot map the weights");
    require(gpt2_bind_weights(arena, weights, (size_t)about.st_size) == GPT2_OK, "those are not this model's weights");
    close(file);
}

/* Reads `count` tokens into the cache, which was donated and so is updated in place. Gives the likeliest next one. */
static int32_t predict(__typeof__(gpt2_decode_call) *entry_point, const int32_t *tokens, int32_t start, int32_t count) {
    int32_t next;
    const void *args[] = {[CACHES] = tokens + start, &start, &count};
    void *results[] = {[CACHES] = &next};
    for (int i = 0; i < CACHES; i++) args[i] = results[i] = cache[i];
    require(entry_point(arena, args, results) == GPT2_OK, "the model failed");
    return next;
}

int main(int argc, char **argv) {
    const int32_t given = argc - 3;
    require(given >= 1, "usage: gpt2 WEIGHTS COUNT ID ...");
    const int32_t wanted = given + number_below(LONGEST - given + 1, argv[2], "COUNT is not a number that fits");
    int32_t tokens[LONGEST + 1] = {0}, next = 0;
    for (int i = 0; i < given; i++) tokens[i] = number_below(VOCABULARY, argv[3 + i], "an ID is not in the vocabulary");
    map_weights(argv[1]);

    const clock_t start = clock();
    for (int32_t at = 0; at < given; at += CHUNK) {
        next = predict(gpt2_prefill_call, tokens, at, given - at < CHUNK ? given - at : CHUNK);
    }
    const clock_t prefilled = clock();
    for (int32_t at = given; at < wanted; at++) {
        tokens[at] = next;
        printf("%d%c", (int)next, at + 1 < wanted ? ' ' : '\n');
        if (at + 1 < wanted) next = predict(gpt2_decode_call, tokens, at, 1);
    }
    const double millisecond = CLOCKS_PER_SEC / 1e3;
    fprintf(stderr, "%.0f ms for the prompt, and %.0f ms for the rest\n", (double)(prefilled - start) / millisecond,
            (double)(clock() - prefilled) / millisecond);
    return 0;
}
