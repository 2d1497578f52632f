/* gpt2 WEIGHTS COUNT ID ... prints the COUNT token ids that follow the given ones. to_c.py defines VOCABULARY. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "gpt2.h"

enum { LONGEST = GPT2_TOKENS_SIZE };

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

int main(int argc, char **argv) {
    const int32_t given = argc - 3;
    require(given >= 1, "usage: gpt2 WEIGHTS COUNT ID ...");
    const int32_t wanted = given + number_below(LONGEST - given + 1, argv[2], "COUNT is not a number that fits");
    int32_t prompt[LONGEST] = {0}, tokens[LONGEST];
    for (int i = 0; i < given; i++) prompt[i] = number_below(VOCABULARY, argv[3 + i], "an ID is not in the vocabulary");

    float *weights = malloc(GPT2_PACKED_BYTES);
    void *arena = aligned_alloc(GPT2_ARENA_ALIGNMENT, GPT2_ARENA_BYTES);
    require(weights && arena, "out of memory");
    FILE *file = fopen(argv[1], "rb");
    require(file && fread(weights, GPT2_PACKED_BYTES, 1, file) == 1, "cannot read the weights");
    fclose(file);

    const clock_t start = clock();
    require(gpt2_run(arena, weights, prompt, &given, &wanted, tokens) == GPT2_OK, "the model failed");
    fprintf(stderr, "%.1f tokens a second\n", (wanted - 1) * (double)CLOCKS_PER_SEC / (double)(clock() - start));
    for (int i = given; i < wanted; i++) printf("%d%c", (int)tokens[i], i + 1 < wanted ? ' ' : '\n');
    free(arena);
    free(weights);
    return 0;
}
